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


def rearranged(sequence: np.ndarray, cuts: np.ndarray, rng: np.random.Generator, n_draws: int) -> np.ndarray:
    """As a ring, with one long stretch turned round, opened anywhere and read in either direction.

    Every cut parts two neighbours, and biases the test if they are alike. These three are the fewest that give far more
    draws than there are stimuli. Each comes before one of the places in ``cuts``.
    """
    n, n_cuts, each = len(sequence), len(cuts), (n_draws, 1)
    if n < 5:
        return rng.permuted(np.tile(sequence, each), axis=1)
    first = rng.integers(n_cuts, size=each)
    start, stop = cuts[first], cuts[(first + rng.integers(n_cuts // 4, n_cuts // 2 + 1, each)) % n_cuts]
    # From here on, places count from the start of the stretch.
    length, opening = (stop - start) % n, (rng.choice(cuts, each) - start) % n
    opening = np.where(opening < length, length - opening, opening * (opening != length))
    places = (opening + np.where(rng.random(each) < 0.5, np.arange(n), -1 - np.arange(n))) % n
    return sequence[(start + np.where(places < length, length - 1 - places, places)) % n]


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
