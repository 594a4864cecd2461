"""One titled part of a report."""

import base64
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from nipype_rsa.reports.style import Figure


class Picture(NamedTuple):
    source: str
    caption: str


@dataclass
class Card:
    title: str
    lines: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    table: pd.DataFrame | None = None
    #: Whether each row of the table is significant.
    marked: list[bool] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not self.lines and not self.pictures and self.table is None

    def draw(self, figure: Figure, caption: str) -> None:
        encoded = base64.b64encode(figure._repr_png_()).decode()
        self.pictures.append(Picture(f"data:image/png;base64,{encoded}", caption))
