"""Joining the stimuli that were shown to the rows of a table."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from pathlib import PurePosixPath

import numpy as np

from nipype_rsa.core.errors import InputError, count, first_few, repeated

_WHOLE = re.compile(r"-?\d{1,20}(\.0*|,0)?")
# Without a point or a sign, 12e3 is more likely a code than a number.
_SCIENTIFIC = re.compile(r"-?\d([.,]\d+[eE][-+]?|[eE][-+])\d{1,2}")


def spelling(identifier: str) -> str:
    """One form for IDs that surely mean the same: 521.0, 5.21e+02 and 521, 'pop' and pop, a\\b and a/b."""
    text = unicodedata.normalize("NFC", identifier.strip("'\"") or identifier).replace("\\", "/")
    if _WHOLE.fullmatch(text):
        return _plain_number(text)
    # Any part of a joined ID may have been through a float.
    return "_".join(_plain_number(part) if _was_float(part) else part for part in text.split("_"))


def id_text(value: object) -> str:
    """An ID that was stored as a number, as bytes or as text. Empty if it is missing."""
    if isinstance(value, float | np.floating):
        if np.isfinite(value) and np.spacing(np.abs(value)) > 1:
            raise InputError(f"the ID {value} has too many digits for a float, and may be rounded; save IDs as text")
        return "" if np.isnan(value) else str(int(value)) if value.is_integer() else str(value)
    return (value.decode() if isinstance(value, bytes) else str(value)).strip()


def joined_id(parts: Sequence[str]) -> str:
    """The ID of a stimulus that several columns name."""
    return parts[0] if len(parts) == 1 else "_".join(part.strip("'\"") for part in parts)


def match_ids(shown: Sequence[str], listed: Sequence[str]) -> np.ndarray:
    """The row of each distinct shown ID: the same text, or else the one row that spells it another way."""
    if twice := repeated(listed):
        raise InputError(f"{count(len(twice), 'ID is', 'IDs are')} in it twice: {first_few(twice)}")
    exact = {name: row for row, name in enumerate(listed)}
    by_file_name = defaultdict(list)
    for row, name in enumerate(listed if any(name not in exact for name in shown) else ()):
        by_file_name[_file_name(name)].append(row)
    rows, missing = [], []
    for name in shown:
        alike = [row for row in by_file_name[_file_name(name)] if _same_file(name, listed[row])]
        if name not in exact and len(alike) > 1:
            raise InputError(f"the stimulus {name} could be any of its IDs {first_few(listed[row] for row in alike)}")
        if name in exact or alike:
            rows.append(exact[name] if name in exact else alike[0])
        else:
            missing.append(name)
    if missing:
        raise InputError(_missing_message(missing, len(shown), listed, set(rows)))
    if shared := repeated(rows):
        rivals = first_few(name for name, own in zip(shown, rows, strict=True) if own == shared[0])
        raise InputError(f"the stimuli {rivals} all match its one ID {listed[shared[0]]}; spell each in one way")
    return np.array(rows, dtype=np.int64)


def _was_float(text: str) -> bool:
    return bool(_SCIENTIFIC.fullmatch(text) or ("." in text and _WHOLE.fullmatch(text)))


def _plain_number(text: str) -> str:
    number = Decimal(text.replace(",", "."))
    return format(number.normalize(), "f") if number == int(number) else str(float(number))


def _file_name(identifier: str) -> str:
    return spelling(identifier).rsplit("/", 1)[-1]


def _same_file(first: str, second: str) -> bool:
    """Whether one is the other with more or fewer leading folders."""
    first, second = "/" + spelling(first), "/" + spelling(second)
    return first.endswith(second) or second.endswith(first)


def _missing_message(missing: list[str], n_shown: int, listed: Sequence[str], used: set[int]) -> str:
    def loose(name: str) -> str:
        return PurePosixPath(spelling(name)).stem.casefold()

    near = {loose(name): name for row, name in enumerate(listed) if row not in used}
    if guesses := difflib.get_close_matches(loose(missing[0]), near, 1, 0.85):
        hint = f"It has {near[guesses[0]]} where the trials have {missing[0]}"
    else:
        hint = f"Its IDs are {first_few(listed, 3)}. Leave out events that are not stimuli with --select, or write n/a"
    return f"it lacks {len(missing):,} of the {n_shown:,} stimuli shown: {first_few(missing)}. {hint}"
