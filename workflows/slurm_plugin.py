"""Run a study on SLURM from Python, with each heavy node as a job of its own.

python slurm_plugin.py BIDS_DIR OUTPUT_DIR FEATURES ATLAS [SBATCH_ARGUMENT ...]
"""

import shlex
import sys

from nipype_rsa.plugins import SLURMPlugin
from nipype_rsa.workflows import init_feature_rsa_wf

if __name__ == "__main__":
    bids_dir, output_dir, features, atlas, *sbatch_args = sys.argv[1:]
    workflow = init_feature_rsa_wf(
        bids_dir,
        output_dir,
        features={"features": features},
        atlases={"atlas": atlas},
        options={"n_permutations": 199},
        queued=True,
    )
    # The compute nodes must see this folder.
    workflow.base_dir = f"{output_dir}/.work"
    workflow.run(SLURMPlugin({"sbatch_args": shlex.join(sbatch_args), "max_jobs": 50}))
