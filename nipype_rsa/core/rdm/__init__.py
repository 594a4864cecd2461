"""RDMs, and classical RSA on them."""
