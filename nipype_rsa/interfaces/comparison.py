"""The nodes that compare models."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, TraitedSpec, traits

from nipype_rsa.api.comparison import Comparison, by_model
from nipype_rsa.api.contest import Contest
from nipype_rsa.core.options.steps import GroupOptions
from nipype_rsa.interfaces.base import Files, Interface, log_warnings
from nipype_rsa.interfaces.group_test import TestingInputs
from nipype_rsa.interfaces.inputs import InFile, Inputs, text_list
from nipype_rsa.io.derivatives.keys import Key
from nipype_rsa.io.derivatives.likeness import comparable_sets
from nipype_rsa.io.derivatives.publishing import unfinished_mark
from nipype_rsa.io.derivatives.stored import collect, grouped, in_given_order, scored


class CompareModelsInputs(TestingInputs):
    participants = traits.List(
        traits.List(InFile()), mandatory=True, desc="each participant's out_files of FitFeatureSets or CompareRDM"
    )
    compare = text_list("the pairs to test, each as A:B; by default all")


class CompareModelsOutputs(Files):
    differences = File(exists=True, desc="a row for each pair and region of an atlas")
    profile = File(exists=True, desc="a row for each region of an atlas, with its best model")
    maps = traits.List(File(exists=True), desc="the profile of a searchlight")


class CompareModels(Interface):
    """Test feature sets, or the models of classical RSA, against each other: in one participant, or in a group."""

    input_spec = CompareModelsInputs
    output_spec = CompareModelsOutputs

    def work(self, folder: Path) -> dict[str, Any]:
        if not self.inputs.participants:
            return {"out_files": []}
        analyses = [in_given_order(scored(grouped(map(Path, files)))) for files in self.inputs.participants]
        for one in (one for own in analyses for one in own):
            one.check_single()
        options, with_atlas = GroupOptions.of(self.options), self.inputs.save_atlas
        contest = Contest(list(map(by_model, analyses)), options, self.path("mesh"), with_atlas)
        comparison = Comparison.of(contest, self.get("compare"))
        comparison.warnings[:0] = notes = self.get("notes", [])
        for result in comparison.pairs.values():
            result.notes[:0] = notes
        log_warnings(comparison.warnings)
        return comparison.write(folder, with_atlas)


class ListRivalsInputs(Inputs):
    output_dir = traits.Str(mandatory=True, hash_files=False)
    subject = traits.Str(mandatory=True, hash_files=False)
    keys = traits.List(traits.List(traits.Str()), mandatory=True, hash_files=False, desc="of this call's feature sets")
    published = traits.List(hash_files=False, desc="their files, which are waited for")


class ListRivalsOutputs(TraitedSpec):
    participants = traits.List(traits.List(traits.Str()), desc="as CompareModels takes them")


class ListRivals(Interface):
    """A participant's feature sets that can be compared with those of this call, those of earlier calls included."""

    input_spec = ListRivalsInputs
    output_spec = ListRivalsOutputs
    _always_run = True

    def work(self, folder: Path) -> dict[str, Any]:
        output_dir, subject = Path(self.inputs.output_dir), self.inputs.subject
        keys = [Key(*fields) for fields in self.inputs.keys]
        sets = [
            [one]
            for one in collect(output_dir / f"sub-{subject}")
            if one.key.same_but_for_model(keys[0]) and one.influence
            if not unfinished_mark(output_dir, subject, one.key).exists()
        ]
        classes = [[one for (one,) in own] for own in comparable_sets(sets) if len(own) > 1]
        rivals = max(classes, key=lambda own: sum(one.key in keys for one in own), default=[])
        return {"participants": [[str(path) for one in rivals for path in one.files]] if rivals else []}
