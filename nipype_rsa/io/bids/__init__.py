"""Finding a study's runs, and pairing their files."""
