"""Features, similarity matrices and model RDMs."""
