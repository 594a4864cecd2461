"""The same jobs done with other libraries, each in the ways that might be its fastest.

A feature-RSA peer takes standardised training features and patterns, test features and training blocks, and returns
predictions. `cross_validate` adds the outer folds and the eight metrics.
"""

import warnings
from contextlib import redirect_stdout
from functools import partial

import mne_rsa
import numpy as np
import pandas as pd
import rsatoolbox
import sklearn
from himalaya.ridge import solve_ridge_cv_svd
from ikpls.fast_cross_validation.numpy import PLS as FastCrossValidation
from ikpls.numpy import PLS
from nilearn.glm.first_level import FirstLevelModel
from scipy.stats import rankdata
from sklearn.decomposition import PCA
from sklearn.linear_model import MultiTaskElasticNetCV, RidgeCV

sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
warnings.simplefilter("ignore")


def z_score(train, test):
    mean, sd = train.mean(axis=0), train.std(axis=0, ddof=1)
    return (train - mean) / sd, (test - mean) / sd


def splits(blocks):
    return [(np.flatnonzero(blocks != block), np.flatnonzero(blocks == block)) for block in np.unique(blocks)]


def unit_rows(values):
    centred = values - values.mean(axis=1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def metrics(predicted, observed):
    own, margin, rank, distances = [], [], [], ([], [])
    for p, x in zip(predicted, observed, strict=True):
        p, x, n = unit_rows(p), unit_rows(x), len(p)
        c, upper = p @ x.T, ~np.tri(n, dtype=bool)
        own.append(c.diagonal())
        margin.append(c.diagonal() - (c.sum(axis=1) - c.diagonal()) / (n - 1))
        rank.append(((c <= c.diagonal()[:, None]).sum(axis=1) - 1) / (n - 1))
        distances[0].append(1 - (p @ p.T)[upper])
        distances[1].append(1 - (x @ x.T)[upper])
    p, x = np.concatenate(predicted), np.concatenate(observed)
    mse = np.mean((p - x) ** 2)
    return [
        *(np.concatenate(values).mean() for values in (own, margin, rank)),
        np.corrcoef(*(rankdata(np.concatenate(side)) for side in distances))[0, 1],
        np.corrcoef(p.ravel(), x.ravel())[0, 1],
        mse,
        1 - mse / x.var(),
        (unit_rows(p.T) * unit_rows(x.T)).sum(axis=1).mean(),
    ]


def cross_validate(peer, patterns, features, blocks, regions, together=False):
    """(n_regions, 8) scores. With ``together``, all regions' voxels are fitted at once."""
    scores = []
    for group in [regions] if together else [[region] for region in regions]:
        voxels = np.unique(np.concatenate(group))
        x, predicted, observed = patterns[:, voxels], [], []
        for train, test in splits(blocks):
            mean, sd = x[train].mean(axis=0), x[train].std(axis=0, ddof=1)
            e, e_test = z_score(features[train], features[test])
            predicted.append(peer(e, (x[train] - mean) / sd, e_test, blocks[train]) * sd)
            observed.append(x[test] - mean)
        for region in group:
            own = np.searchsorted(voxels, region)
            scores.append(metrics([p[:, own] for p in predicted], [o[:, own] for o in observed]))
    return np.array(scores)


def one_se(losses):
    mean, best = losses.mean(axis=0), losses.mean(axis=0).argmin()
    return 1 + np.argmax(mean <= mean[best] + losses[:, best].std(ddof=1) / np.sqrt(len(losses)))


def penalties(e):
    return 10.0 ** (np.arange(-36, max(12, int(6 * np.log10(e.shape[1]))) + 1) / 6)


def component_paths(path, e, y, e_test, blocks):
    """Blocked tuning of any ``path(e, y, e_test, n)`` that predicts with 1 to n components."""
    losses = []
    for train, test in splits(blocks):
        (e_in, e_out), (y_in, y_out) = z_score(e[train], e[test]), z_score(y[train], y[test])
        losses.append(((path(e_in, y_in, e_out, min(10, e.shape[1])) - y_out) ** 2).mean(axis=(1, 2)))
    return path(e, y, e_test, one_se(np.array(losses)))[-1]


def ikpls_path(algorithm, e, y, e_test, n):
    model = PLS(algorithm, center_X=False, center_Y=False, scale_X=False, scale_Y=False, copy=False)
    model.fit(e, y, n)
    return model.predict(e_test)


def ikpls_fast(algorithm, by_row, e, y, e_test, blocks):
    model = FastCrossValidation(algorithm, scale_X=not by_row, scale_Y=not by_row, ddof=1)
    folds, n = np.arange(len(e)) if by_row else blocks, min(10, e.shape[1])
    with redirect_stdout(None):
        losses = model.cross_validate(
            e, y, n, folds, lambda x, p: ((p - x) ** 2).mean(axis=(1, 2)), n_jobs=1, verbose=0
        )
    return ikpls_path(algorithm, e, y, e_test, one_se(np.array(list(losses.values()))))[-1]


def pca_path(solver, e, y, e_test, n):
    pca = PCA(n, svd_solver=solver)
    scores = pca.fit_transform(e)
    loadings = scores.T @ y / (scores**2).sum(axis=0)[:, None]
    return ((e_test @ pca.components_.T).T[:, :, None] * loadings[:, None]).cumsum(axis=0)


def ridge_cv(mode, e, y, e_test, blocks):
    return RidgeCV(len(e) * penalties(e), gcv_mode=mode).fit(e, y).predict(e_test)


def himalaya(local, batch, e, y, e_test, blocks):
    options = {"cv": Splits(blocks), "local_alpha": local, "n_alphas_batch": batch, "warn": False}
    return e_test @ solve_ridge_cv_svd(e, y, len(e) * penalties(e), **options)[1]


class Splits:
    def __init__(self, blocks):
        self.splits = splits(blocks)

    def split(self, *_):
        return self.splits

    def get_n_splits(self, *_):
        return len(self.splits)


def elastic_net(e, y, e_test, blocks):
    eps = 1e-2 if e.shape[1] > len(e) else 1e-4
    return MultiTaskElasticNetCV(eps=eps, cv=splits(blocks), fit_intercept=False).fit(e, y).predict(e_test)


def alone(peer, *settings):
    return partial(cross_validate, partial(peer, *settings))


FEATURE_PEERS = {
    "PLS, loo": ("ikpls", [alone(ikpls_fast, algorithm, True) for algorithm in (1, 2)]),
    "PLS, blocked": (
        "ikpls",
        [alone(component_paths, partial(ikpls_path, algorithm)) for algorithm in (1, 2)]
        + [alone(ikpls_fast, algorithm, False) for algorithm in (1, 2)],
    ),
    "PCA, blocked": ("scikit-learn", [alone(component_paths, partial(pca_path, s)) for s in ("auto", "full")]),
    "ridge, loo": ("RidgeCV", [alone(ridge_cv, mode) for mode in ("auto", "svd")]),
    "ridge, gcv": ("RidgeCV", [alone(ridge_cv, mode) for mode in ("auto", "svd")]),
    "ridge, blocked": ("himalaya", [alone(himalaya, False, batch) for batch in (None, 8)]),
    "elastic net, tuned": ("scikit-learn", [alone(elastic_net)]),
}
# Fitting many parcels at once gives each voxel its own penalty, but is the fastest that himalaya offers for an atlas.
HIMALAYA_TOGETHER = [partial(alone(himalaya, True, batch), together=True) for batch in (8, 2)]


def rsatoolbox_searchlight(metric, patterns, conditions, blocks, model, regions):
    if metric == "correlation":
        patterns, conditions, blocks = condition_means(patterns, conditions)
    labels = {"condition": conditions, "block": blocks}
    data = [rsatoolbox.data.Dataset(patterns[:, region], obs_descriptors=labels) for region in regions]
    rdms = rsatoolbox.rdm.calc_rdm(data, metric, "condition", cv_descriptor="block")
    return rsatoolbox.rdm.compare(rdms, rsatoolbox.rdm.RDMs(model[None]), "spearman")[:, 0]


def mne_rsa_searchlight(metric, patterns, conditions, blocks, model, regions):
    means = condition_means(patterns, conditions)[0]
    return np.array(list(mne_rsa.rsa_gen((mne_rsa.compute_rdm(means[:, r], metric) for r in regions), model)))


def condition_means(patterns, conditions):
    voxels = pd.DataFrame(patterns).groupby(conditions).mean()
    return voxels.to_numpy(), voxels.index.to_numpy(), np.zeros(len(voxels))


def nilearn_lss(image, mask, onsets, confounds, trials):
    """One model for each of these trials."""
    estimates = []
    for trial in trials:
        events = pd.DataFrame({"onset": onsets, "duration": 1.0, "trial_type": "other"})
        events.loc[trial, "trial_type"] = "trial"
        model = FirstLevelModel(t_r=2.0, mask_img=mask, high_pass=1 / 128, reports=False).fit(image, events, confounds)
        estimates.append(model.compute_contrast("trial", output_type="effect_size").get_fdata().ravel())
    return np.array(estimates)
