"""The two matrices of feature similarity that patterns are compared with."""

import numpy as np

# The weight of a direction of the features, from its share of their variance. One matrix finds a code for the leading
# directions, and the other for the weak ones; a code for all alike shows in both.
_LEADING_POWER = 1.5
_WEAK_SHRINKAGE = 0.3
N_SIMILARITIES = 2


class FeatureSimilarities:
    """From U and the singular values of the stimuli's standardised features."""

    def __init__(self, directions: np.ndarray, singular: np.ndarray) -> None:
        variances = singular**2 / np.mean(singular**2)
        weights = np.array([variances**_LEADING_POWER, variances / (variances + _WEAK_SHRINKAGE)])
        self._directions = directions.astype(np.float32)
        self._weights = (weights * len(directions) / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    @property
    def rank(self) -> int:
        return self._directions.shape[1]

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(2, len(first), len(second)), for these stimuli."""
        return (self._directions[first] * self._weights[:, None]) @ self._directions[second].T
