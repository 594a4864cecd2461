"""Trial patterns from any source, each paired with its trial."""
