"""The BIDS app."""
