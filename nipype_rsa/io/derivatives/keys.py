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

    def of_contest(self, what: str, model: str = "") -> "Key":
        """Of the ``comparison`` of two of its kind's models, or of the ``profile`` of them all."""
        return self._replace(kind=what if self.kind == "feature" else f"{self.kind} {what}", model=model)

    @property
    def is_comparison(self) -> bool:
        return self.kind.endswith("comparison")

    @property
    def is_profile(self) -> bool:
        return self.kind.endswith("profile")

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
        kind, _, contest = self.kind.partition(" ")
        if self.is_profile:
            what = f"Models of {kind} RSA side by side" if contest else "Feature sets side by side"
        elif self.is_comparison:
            what = f"Comparison{f' by {kind} RSA' if contest else ''}: {self.model}"
        else:
            what = f"{kind.capitalize()} RSA{f' of {self.model}' if self.model else ''}"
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
