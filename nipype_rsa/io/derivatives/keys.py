"""What an analysis is, apart from its numbers."""

from typing import Any, NamedTuple, Protocol

import pandas as pd

from nipype_rsa.io.images.places import Places

_NATIVE_SPACES = ("T1w", "T2w", "anat", "individual", "fsnative")
_KEY_FIELDS = ("TaskName", "Space", "Kind", "Atlas", "Model", "Run")


class Key(NamedTuple):
    """What makes analyses of different participants the same one. ``atlas`` is "" for a searchlight."""

    task: str
    space: str
    kind: str
    atlas: str
    model: str
    run: str

    @classmethod
    def of(cls, metadata: dict[str, Any]) -> "Key":
        return cls(*(metadata.get(field) or "" for field in _KEY_FIELDS))

    def metadata(self) -> dict[str, Any]:
        """The same as a sidecar has it."""
        return {field: value or None for field, value in zip(_KEY_FIELDS, self, strict=True) if field != "Run"}

    def same_but_for_model(self, other: "Key") -> bool:
        return self._replace(model=other.model) == other

    @property
    def scope(self) -> tuple[str, str]:
        return self.task, self.space

    @property
    def is_native(self) -> bool:
        """Whether each participant is in a space of their own."""
        return self.space.split(":")[0] in _NATIVE_SPACES

    @property
    def models(self) -> list[str]:
        """The feature set, or the two that a comparison is of."""
        return self.model.split(" minus ")

    @property
    def title(self) -> str:
        what = f"{self.kind.capitalize()} RSA"
        if self.model:
            what = f"Comparison: {self.model}" if self.kind == "comparison" else f"{what} of {self.model}"
        return f"{what} in {self.atlas}" if self.atlas else f"{what} by searchlight"


class Described(Protocol):
    """An analysis with what its sidecar says, whether it is in memory or on disk."""

    @property
    def key(self) -> Key: ...

    @property
    def metadata(self) -> dict[str, Any]: ...

    @property
    def settings(self) -> dict[str, Any]: ...

    @property
    def places(self) -> Places: ...

    @property
    def scores(self) -> pd.DataFrame: ...

    @property
    def columns(self) -> list[str]:
        """Those of the scores, without reading any map."""

    @property
    def measures(self) -> list[str]:
        """The columns that are scores."""

    @property
    def subject(self) -> str:
        """The participant's label, if the files' names have it."""

    @property
    def owner(self) -> str:
        """What messages call the participant."""
