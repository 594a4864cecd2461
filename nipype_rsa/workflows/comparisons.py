"""The nodes that compare models, at either level."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nipype import Node, Workflow

from nipype_rsa.core.options.pairs import Pair, pairs_with_results
from nipype_rsa.interfaces.comparison import CompareModels
from nipype_rsa.interfaces.publish import Publish
from nipype_rsa.io.derivatives.keys import Key
from nipype_rsa.io.derivatives.likeness import comparable_sets, why_not_comparable
from nipype_rsa.io.derivatives.stored import Stored, in_given_order
from nipype_rsa.workflows.nodes import CheckedNode, local_node

_ENDINGS = ("contrast-*", "desc-comparisons_*", "desc-profile_*")


class Field(NamedTuple):
    """Models that a group's participants were analysed with in the same way."""

    #: For each feature set, or for classical RSA as a whole, each participant's analysis.
    analyses: list[list[Stored]]
    #: What tells its files from those of the atlas's first field, or "".
    label: str

    @property
    def first(self) -> Stored:
        return self.analyses[0][0]

    @property
    def models(self) -> list[str]:
        return self.first.settings.get("models") or [own[0].key.model for own in self.analyses]

    def pairs_among(self, asked: Sequence[Pair]) -> list[Pair]:
        return [pair for pair in asked if set(pair) <= set(self.models)]

    def keys(self, asked: Sequence[Pair]) -> list[Key]:
        """Of all that its comparison writes."""
        key, pairs = self.first.key, pairs_with_results(self.models, self.pairs_among(asked))
        return [key.of_contest("profile"), *(key.of_contest("comparison", " minus ".join(pair)) for pair in pairs)]

    def files(self) -> dict[str, list[Any]]:
        """By participant."""
        files: dict[str, list[Any]] = {}
        for one in (one for own in self.analyses for one in own):
            files.setdefault(one.subject, []).extend(one.files)
        return dict(sorted(files.items()))


def fields_of(cohorts: Mapping[Key, Mapping[str, Stored]], notes: Mapping[Key, list[str]]) -> Iterator[Field]:
    """Where a feature set is left out of its atlas's largest field, the cause goes into the notes."""
    by_place: dict[Key, list[Stored]] = {}
    for key, members in cohorts.items():
        first = next(iter(members.values()))
        if key.kind == "feature":
            by_place.setdefault(key._replace(model=""), []).append(first)
        elif len(first.settings["models"]) > 1:
            yield Field([list(members.values())], f"{key.kind}rsa")
    for firsts in by_place.values():
        sets = [list(cohorts[one.key].values()) for one in in_given_order(firsts)]
        largest, *others = sorted(comparable_sets(sets), key=len, reverse=True)
        for left_out in (one for other in others for one in other):
            rival, cause = next((own, cause) for own in largest if (cause := why_not_comparable(own, left_out)))
            for noted, named in ((left_out[0], rival[0]), (rival[0], left_out[0])):
                notes[noted.key].append(f"It is not compared with {named.key.model}, as {cause}.")
        labelled = [Field(largest, ""), *(Field(other, other[0][0].key.model) for other in others)]
        yield from (field for field in labelled if len(field.analyses) > 1)


def add_comparison(
    workflow: Workflow, name: str, interface: CompareModels, publish: Publish, within: str, memory_gb: float
) -> Node:
    """``within`` is a pattern for how the paths of its files begin. Returns the node that compares."""
    interface.inputs.save_atlas = False
    publish.inputs.family = [f"{within}_{ending}" for ending in _ENDINGS]
    node = CheckedNode(interface, name, mem_gb=memory_gb)
    workflow.connect(node, "out_files", local_node(publish, f"publish_{name}"), "in_files")
    return node
