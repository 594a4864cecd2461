"""The look that all figures share."""

import io
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import matplotlib.figure

Arguments = ParamSpec("Arguments")

ACCENT, TEAL, MUTED, INK = "#c2410c", "#0f766e", "#64748b", "#1e293b"
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


class Figure(matplotlib.figure.Figure):
    """Shows in a notebook, even one that has not imported pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=150, metadata={"Software": None})
        return buffer.getvalue()


def styled(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    @wraps(draw)
    def with_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        with matplotlib.rc_context(_STYLE):
            return draw(*args, **kwargs)

    return with_style


def plain(name: object, most: int = 32) -> str:
    """A user's name as a short label that is not read as mathematics. Atlas names differ at their ends."""
    text = str(name)
    return (text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}").replace("$", r"\$")


def words(column: str) -> str:
    return plain(column.replace("rdm_", "RDM_").replace("_", " "), 48)
