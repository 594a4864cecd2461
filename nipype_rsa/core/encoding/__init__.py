"""Feature RSA: the engine, its estimators, and what is kept of each fold."""
