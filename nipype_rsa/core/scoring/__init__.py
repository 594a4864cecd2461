"""How well predictions match observed patterns."""
