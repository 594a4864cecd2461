"""Each option, declared once. It imports no NumPy, so that the command's help is instant."""
