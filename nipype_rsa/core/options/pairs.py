"""Which pairs of models are compared: the option ``compare``."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from nipype_rsa.core.errors import InputError, first_few

#: Up to this many models, each pair gets a result of its own.
FEW_MODELS = 4
Pair = tuple[str, str]


def default_pairs(models: Sequence[str]) -> list[Pair]:
    """All pairs. Those that get files are in alphabetical order, so that their names do not depend on the call."""
    return list(combinations(sorted(models) if len(models) <= FEW_MODELS else models, 2))


def pairs_with_results(models: Sequence[str], asked: Sequence[Pair]) -> list[Pair]:
    return list(asked) or (default_pairs(models) if len(models) <= FEW_MODELS else [])


def parsed_pairs(compare: Any) -> list[Pair]:
    """From pairs of names, or texts of the form A:B. A pair that is given twice, either way round, counts once."""
    pairs: dict[frozenset[str], Pair] = {}
    for item in [compare] if isinstance(compare, str) else compare or ():
        names = [str(name) for name in (item.split(":") if isinstance(item, str) else item)]
        if len(names) != 2 or not all(names) or names[0] == names[1]:
            raise InputError(f"compare takes pairs of two different models, as in A:B; got {item!r}")
        pairs.setdefault(frozenset(names), (names[0], names[1]))
    return list(pairs.values())


def checked_pairs(compare: Any, models: Sequence[str]) -> list[Pair]:
    pairs = parsed_pairs(compare)
    if unknown := sorted({name for pair in pairs for name in pair} - set(models)):
        raise InputError(f"compare names {first_few(unknown)}, but the models are {first_few(models, 12) or 'none'}")
    return pairs
