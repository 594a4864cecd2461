"""Which of a lookup table's columns of whole numbers holds an atlas's labels."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from nipype_rsa.core.errors import InputError

#: Headings as `bare` gives them, in order of preference.
LABEL_HEADINGS = (
    *("index", "id", "labelid", "roiid", "roilabel", "value", "key", "number", "no"),
    *(part + word for part in ("label", "roi", "region", "parcel") for word in ("id", "index", "number", "no")),
    *("label", "roi", "code"),
)
_ROW_HEADINGS = ("", "unnamed", "index", "level", "x", "v", "var", "column", "row")
# How surely a column holds labels, by its heading and its first number.
_ROW_NUMBERS, _UNKNOWN, _LABELS = range(3)


class _Candidate(NamedTuple):
    n_named: int
    standing: int
    heading: str
    #: The row of each of the atlas's labels that it has.
    rows: dict[int, int]


def bare(heading: str) -> str:
    """Without its case, spaces, digits and punctuation."""
    return re.sub(r"[^a-z]", "", heading.lower())


def label_column(columns: Mapping[str, Sequence[int]], is_region: Sequence[bool], labels: Collection[int]) -> str:
    """The heading of the column that names most of the labels. The first column stands if no other does better.

    ``is_region`` is false for the rows of the background.
    """
    atlas = set(labels)
    candidates: list[_Candidate] = []
    for heading, numbers in columns.items():
        holds_labels = atlas.issuperset(compress(numbers, is_region))
        could_be_labels = holds_labels or bare(heading) in (*LABEL_HEADINGS, *_ROW_HEADINGS)
        if not candidates or (could_be_labels and len(set(numbers)) == len(numbers)):
            candidates.append(_candidate(heading, numbers, is_region, atlas))
    best = max(candidates, key=lambda candidate: (candidate.n_named, candidate.standing))
    for other in candidates:
        is_as_good = (other.n_named, other.standing) == (best.n_named, best.standing)
        # Row numbers fit any atlas that counts from 1, so fitting a little better says nothing.
        is_surer = other.standing == _LABELS > best.standing and other.n_named > len(atlas) / 2
        if (is_as_good or is_surer) and any(best.rows.get(label, row) != row for label, row in other.rows.items()):
            first, second = (candidate.heading or "its unnamed first column" for candidate in (best, other))
            raise InputError(
                f"either {first} or {second} could hold the atlas's labels, and they name its regions differently. "
                "Call the right column index, and remove the other"
            )
    return best.heading


def _candidate(heading: str, numbers: Sequence[int], is_region: Sequence[bool], atlas: set[int]) -> _Candidate:
    counts_from_zero = 0 in numbers and is_region[numbers.index(0)]
    if counts_from_zero and bare(heading) in _ROW_HEADINGS:
        standing = _ROW_NUMBERS
    else:
        standing = _LABELS if bare(heading) in LABEL_HEADINGS else _UNKNOWN
    # A table that counts its regions from 0 is read with each number raised by one, if that fits the atlas better.
    readings = [
        {number + shift: row for row, number in enumerate(numbers) if number + shift in atlas}
        for shift in ((0, 1) if counts_from_zero else (0,))
    ]
    rows = max(readings, key=len)
    return _Candidate(len(rows), standing, heading, rows)
