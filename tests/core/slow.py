"""Feature RSA by the obvious loops: refit for every held-out score, with no shortcut shared with the package."""

import numpy as np
from scipy.linalg import sqrtm
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from sklearn.linear_model import MultiTaskElasticNet

RIDGE_GRID = np.logspace(2, -6, 49)


def simulate(rng, n_trials=48, n_features=5, n_voxels=12, n_blocks=4, signal=0.5):
    features = rng.standard_normal((n_trials, n_features))
    weights = rng.standard_normal((n_features, n_voxels)) / np.sqrt(n_features)
    noise = rng.standard_normal((n_trials, n_voxels))
    patterns = (signal * features @ weights + noise) * rng.uniform(0.5, 2, n_voxels) + rng.normal(0, 3, n_voxels)
    return patterns, features, np.arange(n_trials) * n_blocks // n_trials


def coefficients(method, e, y, value):
    """For centred features e and patterns y."""
    if method == "ridge":
        u, d, vt = np.linalg.svd(e, full_matrices=False)
        return (vt.T * (d / (d**2 + len(e) * value))) @ u.T @ y
    if method == "glmnet":
        net = MultiTaskElasticNet(alpha=value, l1_ratio=0.5, fit_intercept=False, tol=1e-13, max_iter=100_000)
        return net.fit(e, y).coef_.T
    total, to_residual, e = np.zeros((e.shape[1], y.shape[1])), np.eye(e.shape[1]), e.copy()
    for _ in range(value):
        w = np.linalg.svd(e.T @ y if method == "pls" else e.T, full_matrices=False)[0][:, 0]
        t = e @ w
        loading = e.T @ t / (t @ t)
        total += np.outer(to_residual @ w, y.T @ t / (t @ t))
        to_residual -= np.outer(to_residual @ w, loading)
        e -= np.outer(t, loading)
    return total


def z_score(values, train, scale=True):
    sd = values[train].std(axis=0, ddof=1) if scale else np.ones(values.shape[1])
    return (values - values[train].mean(axis=0)) / np.where(sd > 1e-13, sd, np.inf)


def predict(method, x, f, train, test, value, scale=True):
    """In z units."""
    e, y = z_score(f, train, scale), z_score(x, train)
    return e[test] @ coefficients(method, e[train], y[train], value)


def on_scale(z_scores, training, score_on):
    """Patterns in the z units of these training patterns, as they are scored."""
    if score_on == "standardized":
        return z_scores
    if score_on == "whitened":
        shrunk = np.corrcoef(training.T) / 2 + np.eye(training.shape[1]) / 2
        return z_scores @ np.linalg.inv(sqrtm(shrunk).real)
    return z_scores * training.std(axis=0, ddof=1) + (training.mean(axis=0) if score_on == "raw" else 0)


def scored_fold(method, x, f, train, test, value, score_on, scale=True):
    """The predicted and observed patterns."""
    sides = predict(method, x, f, train, test, value, scale), z_score(x, train)[test]
    return [on_scale(side, x[train], score_on) for side in sides]


def training_rows(rows, test, stimuli):
    rows = np.setdiff1d(rows, test)
    return rows if stimuli is None else rows[~np.isin(stimuli[rows], stimuli[test])]


def blocked_losses(method, x, f, blocks, train, candidates, stimuli, scale):
    for block in np.unique(blocks[train]):
        test = train[blocks[train] == block]
        inner = training_rows(train, test, stimuli)
        y = z_score(x, inner)[test]
        yield [np.mean((predict(method, x, f, inner, test, value, scale) - y) ** 2) for value in candidates]


def loo_losses(method, x, f, train, candidates, scale):
    e, y = z_score(f, train, scale)[train], z_score(x, train)[train]
    for i in range(len(train)):
        e_i, y_i = e - np.delete(e, i, 0).mean(axis=0), y - np.delete(y, i, 0).mean(axis=0)
        fits = (coefficients(method, np.delete(e_i, i, 0), np.delete(y_i, i, 0), value) for value in candidates)
        yield [np.mean((e_i[i] @ fit - y_i[i]) ** 2) for fit in fits]


def gcv_losses(x, f, train, candidates, scale):
    e, y, n = z_score(f, train, scale)[train], z_score(x, train)[train], len(train)
    hats = [e @ coefficients("ridge", e, np.eye(n), value) for value in candidates]
    yield [np.mean((y - hat @ y) ** 2) / (1 - (1 + np.trace(hat)) / n) ** 2 for hat in hats]


def choose(losses, one_se):
    losses = np.array(list(losses))
    mean = losses.mean(axis=0)
    slack = np.sqrt(np.finfo(float).eps) * max(1, abs(mean.min()))
    best = np.argmax(mean <= mean.min() + slack)
    if one_se:
        best = np.argmax(mean <= mean[best] + losses[:, best].std(ddof=1) / np.sqrt(len(losses)) + slack)
    return best


def trial_scores(p, x):
    """(n_trials, 3) matching metrics of one fold."""
    scores = np.full((len(p), 3), np.nan)
    for i, row in enumerate(np.corrcoef(p, x)[: len(p), len(p) :]):
        scores[i, 0] = row[i]
        if len(rivals := np.delete(row, i)):
            scores[i, 1:] = row[i] - rivals.mean(), np.mean(rivals <= row[i])
    return scores


def fold_rdm(patterns, centering="none"):
    distances = pdist(patterns if centering == "none" else patterns - patterns.mean(axis=0), "correlation")
    if centering != "double":
        return distances
    h = np.eye(len(patterns)) - 1 / len(patterns)
    return squareform(h @ squareform(distances) @ h, checks=False)


def metrics(predicted, observed):
    """From each fold's predicted and observed patterns."""
    by_trial = np.concatenate([trial_scores(p, x) for p, x in zip(predicted, observed, strict=True)])
    distances = [np.concatenate([fold_rdm(f) for f in side]).round(12) for side in (predicted, observed)]
    p, x = np.concatenate(predicted), np.concatenate(observed)
    return [
        *np.nanmean(by_trial, axis=0),
        spearmanr(*distances)[0],
        np.corrcoef(p.ravel(), x.ravel())[0, 1],
        np.mean((p - x) ** 2),
        1 - ((p - x) ** 2).sum() / ((x - x.mean()) ** 2).sum(),
        np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(p.T, x.T, strict=True)]),
    ]


def feature_rsa(x, f, blocks, method, selector, candidates, stimuli=None, tests=None, scale=True):
    """The eight centred metrics and each fold's choice. Giving stimuli holds them out."""
    predicted, observed, chosen = [], [], []
    for test in tests or [np.flatnonzero(blocks == block) for block in np.unique(blocks)]:
        train = training_rows(np.arange(len(x)), test, stimuli)
        losses = {
            "blocked": blocked_losses(method, x, f, blocks, train, candidates, stimuli, scale),
            "loo": loo_losses(method, x, f, train, candidates, scale),
            "gcv": gcv_losses(x, f, train, candidates, scale),
        }
        one_se = selector != "gcv" and method != "glmnet"
        chosen.append(candidates[choose(losses[selector], one_se)] if selector in losses else candidates[-1])
        predicted.append(predict(method, x, f, train, test, chosen[-1], scale) * x[train].std(axis=0, ddof=1))
        observed.append(x[test] - x[train].mean(axis=0))
    return metrics(predicted, observed), chosen
