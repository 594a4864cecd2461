import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import nipype_rsa as nr
from tests.core.slow import simulate
from tests.interfaces.plain import AFFINE, IDS, LABELS, SHAPE


@pytest.fixture
def data(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, f, runs = simulate(rng, n_voxels=36, signal=1)
    x = x.astype(np.float32).astype(float)
    for number, pattern in enumerate(x):
        nib.Nifti1Image(pattern.reshape(SHAPE).astype(np.float32), AFFINE).to_filename(f"beta_{number:04d}.nii")
    nib.Nifti1Image(LABELS.reshape(SHAPE).astype(np.int16), AFFINE).to_filename("labels.nii.gz")
    pd.DataFrame({"stimulus": IDS, "run": runs}).to_csv("trials.csv", index=False)
    features = pd.DataFrame(f, IDS)
    features.sample(frac=1, random_state=0).to_csv("features.tsv", sep="\t")
    nr.model_rdm(features).iloc[::-1].to_csv("model.tsv", sep="\t")
    (features @ features.T).to_csv("similarity.tsv", sep="\t")
    return x, features, runs
