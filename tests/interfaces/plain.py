"""What the `data` fixture writes: 3D images, a trial table, features and labels."""

from pathlib import Path

import numpy as np

import nipype_rsa as nr

SHAPE, AFFINE = (4, 3, 3), np.diag([2, 2, 2, 1.0])
LABELS = np.repeat([3, 0, 17], [15, 6, 15])
IDS = np.array([f"img{number}" for number in range(1, 49)])
RIDGE = nr.FeatureModel.for_study({})


def files(**more):
    return {"patterns": sorted(Path.cwd().glob("beta_*.nii")), "trials": Path("trials.csv").absolute()} | more
