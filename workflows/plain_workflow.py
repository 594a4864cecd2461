"""Add our nodes to an ordinary Nipype workflow: a list of 3D images, a trial table and a label image are enough.

    python plain_workflow.py trials.tsv labels.nii.gz features.tsv results beta_*.nii

The trial table has a row for each image, in the same order, with the columns ``stimulus`` and ``run``. The betas of
motion regressors and constants have n/a as their stimulus.
"""

import sys
from pathlib import Path

from nipype_rsa.interfaces import BuildRDM, FitFeatureRSA, PermutationTest
from nipype_rsa.plugins import MultiProcPlugin

from nipype import DataSink, IdentityInterface, Node, Workflow  # isort: skip (after ours, which turns off its version ping)

if __name__ == "__main__":
    trials, labels, features, results, *images = (str(Path(path).absolute()) for path in sys.argv[1:])

    # In your own workflow, this is the node that gives the beta images: SPM's EstimateModel, or FSL's FILMGLS.
    betas = Node(IdentityInterface(["images"]), "betas")
    betas.inputs.images = images
    rdms = Node(BuildRDM(trials=trials, atlas=labels), "rdms")
    fit = Node(FitFeatureRSA(trials=trials, atlas=labels, features=features, method="pls"), "fit")
    test = Node(PermutationTest(trials=trials, atlas=labels, features=features, n_permutations=199), "test")
    sink = Node(DataSink(base_directory=results), "sink")

    workflow = Workflow("plain", base_dir=f"{results}/work")
    for node in (rdms, fit, test):
        workflow.connect(betas, "images", node, "patterns")
        workflow.connect(node, "out_files", sink, node.name)
    workflow.run(MultiProcPlugin())
