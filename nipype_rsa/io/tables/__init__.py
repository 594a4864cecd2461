"""Tables as people save them, and the IDs in them."""
