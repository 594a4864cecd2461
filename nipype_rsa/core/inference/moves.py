"""The moves that draws are made of. Each gives a row for each draw, with the stimulus that takes each one's place."""

import numpy as np


def shuffle_within(strata: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Permutations that stay within strata, one for each row of random keys in [0, 1)."""
    shuffled = np.empty(keys.shape, dtype=np.int64)
    shuffled[..., np.argsort(strata, kind="stable")] = np.argsort(strata + keys, axis=-1)
    return shuffled


def rotated(sequence: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """By each of (n_draws, 1) shifts."""
    return sequence[(np.arange(len(sequence)) + shifts) % len(sequence)]


def rearranged(sequence: np.ndarray, rng: np.random.Generator, n_draws: int) -> np.ndarray:
    """As a ring, with one long stretch turned round, read from anywhere in either direction.

    Every cut parts two neighbours, and biases the test if they are alike. These are the fewest cuts that give far more
    draws than there are stimuli.
    """
    n, each = len(sequence), (n_draws, 1)
    if n < 5:
        return rng.permuted(np.tile(sequence, each), axis=1)
    places = (rng.choice([-1, 1], each) * np.arange(n) + rng.integers(n, size=each)) % n
    lengths = rng.integers(n // 4, n // 2 + 1, each)
    turned = np.where(places < lengths, lengths - 1 - places, places)
    return sequence[(turned + rng.integers(n, size=each)) % n]


def exchanged_blocks(blocks: np.ndarray, ordered: bool, rng: np.random.Generator, n_draws: int) -> np.ndarray:
    """(n_draws, n_blocks, size). Each block is shuffled, or if it is ``ordered`` may be turned round."""
    moved = blocks[rng.random((n_draws, len(blocks))).argsort(axis=1)]
    if ordered:
        return np.where(rng.random((n_draws, len(blocks), 1)) < 0.5, moved, moved[..., ::-1])
    return rng.permuted(moved, axis=2)


def exchanged_clips(clips: list[np.ndarray], rng: np.random.Generator, n_draws: int) -> np.ndarray:
    """Each clip's place is filled by another, from its start, which plays backwards if it runs out.

    A single clip is rotated.
    """
    moments, lengths = np.concatenate(clips), np.array([len(clip) for clip in clips])
    if len(clips) == 1:
        return rotated(moments, rng.integers(len(moments), size=(n_draws, 1)))
    steps = np.concatenate([np.arange(length) for length in lengths])
    others = rng.random((n_draws, len(clips))).argsort(axis=1).repeat(lengths, axis=1)
    return moments[(np.cumsum(lengths) - lengths)[others] + np.minimum(steps, 2 * lengths[others] - 1 - steps)]
