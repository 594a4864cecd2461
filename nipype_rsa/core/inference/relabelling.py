"""The draws of a permutation test: which stimulus's features each stimulus gets."""

import hashlib
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln

from nipype_rsa.core.design.schedule import part_codes
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.inference.matched import MatchedDraws
from nipype_rsa.core.inference.moves import exchanged_blocks, exchanged_clips, rearranged, rotated, shuffle_within
from nipype_rsa.core.labels import Labels, in_order_seen

# `Relabelling.table` gives each run at least this many rotations, and more if the runs together would have too few.
_FEW_ROTATIONS = 8
_ENOUGH_DRAWS = 1e7


class Exchange(NamedTuple):
    """A scheme, and the parts that it works on. Each stimulus is in one part.

    ``free`` and ``within`` shuffle each part, ``circular`` rotates it, and ``stretches`` also turns a stretch of it
    round. ``blocks`` exchanges whole parts of one size and family. ``clips`` exchanges those of one family,
    whatever their lengths, and rotates a part that is alone in its family. ``matched`` shuffles each part
    but keeps the similarity of neighbours.
    """

    scheme: str
    parts: list[np.ndarray]
    #: Each part's family, and whether a part is always shown in one order, which draws then keep.
    families: np.ndarray | None = None
    ordered: bool = False
    #: For ``circular`` and ``stretches``: the places in each part before which it may be cut, from 0. None is all.
    cuts: list[np.ndarray] | None = None
    #: For ``matched``: each model's similarities, and the stimuli's closeness in time.
    kept: tuple[np.ndarray, csr_array] | None = None

    @property
    def follows_order(self) -> bool:
        return self.scheme in ("circular", "stretches")


def log_arrangements(strata: np.ndarray, kinds: np.ndarray) -> float:
    """The log of the number of ways to order items within strata, where items of one kind are alike."""
    alike = np.unique(strata * (kinds.max() + 1) + kinds, return_counts=True)[1]
    return float(gammaln(np.bincount(strata) + 1).sum() - gammaln(alike + 1).sum())


class Relabelling:
    """Draw ``i`` depends only on the seed, ``i``, the stimulus IDs, and the order as far as the scheme follows it.

    ``rows`` gives the stimulus of each row of the analysis. ``kinds`` is equal for stimuli that the model
    cannot tell apart.
    """

    def __init__(self, exchange: Exchange, seed: int, rows: Labels, kinds: np.ndarray) -> None:
        self.exchange, self.scheme, self.seed = exchange, exchange.scheme, seed
        self._rows, self._kinds = rows, kinds
        # In the order of their text, so that the ID 7 and the ID "7" get the same draws.
        self._by_name = np.argsort(rows.names.astype(str), kind="stable")
        self._part_of = part_codes(exchange.parts)
        self._cuts = exchange.cuts or [np.arange(len(part)) for part in exchange.parts]
        self._matched = exchange.kept and MatchedDraws(*exchange.kept, self._part_of, seed)

    def check(self) -> None:
        """Refuse a design that has nothing to draw."""
        if self.scheme != "predictions" and self._n_distinct == 1:
            raise InputError(
                f"under the {self.scheme} scheme this design has too few distinct relabellings for a test: only its "
                "own. Stimuli that may be exchanged must differ in their features"
            )

    def generator(self, draw: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, draw])

    def draw(self, draw: int) -> np.ndarray:
        """For each row, the stimulus whose features it gets."""
        return self._sources(self.generator(draw), 1)[0, self._rows.codes].astype(np.int64)

    def table(self, n_draws: int) -> np.ndarray:
        """(n_draws, n_stimuli): for each stimulus, the one whose features it gets.

        Under ``circular``, each of many runs keeps to a few random rotations, among them that by 0. The test stays
        exact, and what a pair of runs adds to a statistic need be computed only for each pair of their rotations.
        """
        rng = np.random.default_rng([self.seed, 0, 1])
        if self.scheme != "circular":
            return self._sources(rng, n_draws)
        table = np.empty((n_draws, len(self._kinds)), dtype=np.int32)
        for part, cuts in zip(self.exchange.parts, self._cuts, strict=True):
            shifts = np.append(0, rng.permutation(cuts[1:])[: int(self.n_rotations) - 1])
            table[:, part] = rotated(part, rng.choice(shifts, (n_draws, 1)))
        return table

    @property
    def n_rotations(self) -> float:
        """The most ways in which `table` relabels one part."""
        if self.scheme != "circular":
            return np.inf
        return max(_FEW_ROTATIONS, int(np.ceil(_ENOUGH_DRAWS ** (1 / len(self.exchange.parts)))))

    @cached_property
    def pools(self) -> list[np.ndarray]:
        """Sets of stimuli that no draw takes features out of."""
        if self.scheme in ("blocks", "clips"):
            return [np.concatenate(members) for members in self._classes]
        return self.exchange.parts

    def settings(self) -> dict[str, object]:
        """What a result records. Participants with the same ``draws_id`` got the same draws."""
        names = self._rows.names.astype(str)
        groups: list[Any]
        if self._matched:
            groups = [names.tolist(), self._matched.digest()]
        elif self.scheme in ("blocks", "clips"):
            groups = [[names[part].tolist() for part in members] for members in self._classes]
        elif self.exchange.follows_order:
            groups = [names[part].tolist() for part in self.exchange.parts]
            groups += [cuts.tolist() for cuts in self.exchange.cuts or ()]
        else:
            groups = sorted(sorted(names[part].tolist()) for part in self.exchange.parts)
        how = self.scheme if self.scheme in ("stretches", "blocks", "clips") else self.scheme == "circular"
        return {
            "permutation_scheme": self.scheme,
            "random_seed": self.seed,
            "draws_id": hashlib.sha256(repr((how, self.seed, groups)).encode()).hexdigest()[:16],
        }

    def warnings(self, n_draws: int) -> list[str]:
        if self.scheme == "predictions":
            return ["Shuffling predictions gives too many false positives. Use it only to reproduce rMVPA."]
        # Most short designs have fewer relabellings than the default draws. It matters once p cannot reach 0.01.
        if (n_distinct := self._n_distinct) > min(n_draws, 100):
            return []
        return [
            f"Under the {self.scheme} scheme this design has only {n_distinct:,} distinct relabellings, so p cannot "
            f"fall much below {1 / n_distinct:.2g}."
        ]

    def _sources(self, rng: np.random.Generator, n: int) -> np.ndarray:
        """(n, n_stimuli)."""
        if self._matched:
            return np.array([self._matched.draw(rng) for _ in range(n)])
        sources = np.empty((n, len(self._kinds)), dtype=np.int32)
        if self.scheme == "circular":
            for part, cuts in zip(self.exchange.parts, self._cuts, strict=True):
                sources[:, part] = rotated(part, cuts[rng.integers(len(cuts), size=(n, 1))])
        elif self.scheme == "stretches":
            for part, cuts in zip(self.exchange.parts, self._cuts, strict=True):
                sources[:, part] = rearranged(part, cuts, rng, n)
        elif self.scheme == "blocks":
            for blocks in map(np.array, self._classes):
                sources[:, blocks] = exchanged_blocks(blocks, self.exchange.ordered, rng, n)
        elif self.scheme == "clips":
            for clips in self._classes:
                sources[:, np.concatenate(clips)] = exchanged_clips(clips, rng, n)
        else:
            order = self._by_name
            sources[:, order] = order[shuffle_within(self._part_of[order], rng.random((n, len(order))))]
        return sources

    @cached_property
    def _classes(self) -> list[list[np.ndarray]]:
        """Each set of parts that are exchanged, in the order of the IDs as far as that is free."""
        exchange, ranks = self.exchange, np.argsort(self._by_name)
        assert exchange.families is not None
        classes: dict[tuple[int, int], list[np.ndarray]] = {}
        for number in sorted(range(len(exchange.parts)), key=lambda number: ranks[exchange.parts[number]].min()):
            part = exchange.parts[number]
            key = exchange.families[number], len(part) if self.scheme == "blocks" else 0
            classes.setdefault(key, []).append(part if exchange.ordered else part[np.argsort(ranks[part])])
        return list(classes.values())

    @cached_property
    def _n_distinct(self) -> int:
        kinds = self._kinds
        sizes = np.array(
            [len(cuts) for part, cuts in zip(self.exchange.parts, self._cuts, strict=True) if np.ptp(kinds[part])]
        )
        if self.scheme in ("circular", "clips"):
            log_count = np.log(sizes).sum()
        elif self.scheme == "stretches":
            log_count = np.minimum(3 * np.log(sizes) - np.log(2), gammaln(sizes + 1)).sum()
        else:
            log_count = len(sizes) * np.log(2) if self.exchange.ordered else log_arrangements(self._part_of, kinds)
        for members in self._classes if self.scheme in ("blocks", "clips") else ():
            contents = in_order_seen([np.sort(kinds[part]).tobytes().hex() for part in members]).codes
            log_count += log_arrangements(np.zeros_like(contents), contents)
        return round(np.exp(min(log_count, 40)))
