"""Text with spaces between its numbers and no header, as GloVe, word2vec, fastText and `numpy.savetxt` write it."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.limits import check_limit
from nipype_rsa.io.stimuli.arrays import Variable
from nipype_rsa.io.tables.cells import open_text
from nipype_rsa.io.tables.numbers import NumberReader, is_number

# word2vec starts with its numbers of words and of dimensions.
_COUNTS = re.compile(r"(\d+) (\d+)")


def holds_vectors(path: Path) -> bool:
    _, first = next(_lines(path), (0, ""))
    if "\t" in first:
        return False
    check_limit("features", first.count(" "))
    numbers = first.split(" ")[1:]
    return bool(_COUNTS.fullmatch(first)) or (len(numbers) > 1 and all(map(_is_plain_number, numbers)))


@lru_cache(maxsize=2)
def read_vectors(file_state: tuple[str, int, int, int], may_be_bare: bool) -> tuple[list[str] | None, Variable]:
    """The word that starts each line, and the vectors. With ``may_be_bare``, lines of numbers alone have no words."""
    path = Path(file_state[0])
    _, first = next(_lines(path))
    counts = _COUNTS.fullmatch(first)
    is_bare = may_be_bare and not counts and is_number(first.split(" ", 1)[0])
    width = int(counts[2]) if counts else first.count(" ") + is_bare
    check_limit("features", width)
    words, skip = [], int(bool(counts))
    for number, line in islice(_lines(path), skip, None):
        # A few of GloVe's words have spaces in them.
        n_parts = line.count(" ") + 1 - width
        parts = line.split(" ", max(n_parts, 0))[:n_parts]
        if n_parts < (not is_bare) or (is_bare and parts) or (n_parts > 1 and is_number(parts[-1])):
            raise InputError(f"line {number} does not have {width:,} numbers, as the first line calls for")
        words.append(" ".join(parts))
    if counts and int(counts[1]) != len(words):
        raise InputError(f"its first line counts {int(counts[1]):,} words, but it has {len(words):,}")
    return None if is_bare else words, Variable((len(words), width), partial(_read_rows, path, skip, width))


def _read_rows(path: Path, skip: int, width: int, rows: np.ndarray) -> np.ndarray:
    values, reader = np.empty((len(rows), width)), NumberReader()
    targets, columns = {row: at for at, row in enumerate(rows.tolist())}, [str(place + 1) for place in range(width)]
    for row, (number, line) in enumerate(islice(_lines(path), skip, skip + rows[-1] + 1)):
        if row in targets:
            values[targets[row]] = reader.read(line.split(" ")[-width:], [number] * width, columns)
    reader.check_marks()
    return values


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if text := line.rstrip(" \r\n"):
                yield number, text


def _is_plain_number(cell: str) -> bool:
    """In a header such as ``id, 1, 2``, the commas are between cells."""
    return "," not in cell and is_number(cell)
