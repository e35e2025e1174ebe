"""The classical methods against scikit-learn's, in memory and with default options.

    python -m benchmarks.classical [parity] [jasper]

With no argument it runs them all. Real tables are read from NMFSPARK_DATA.
"""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd
from scipy import linalg, special, stats
from scipy.optimize import linear_sum_assignment
from sklearn import cross_decomposition, datasets, decomposition, discriminant_analysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize, scale

from benchmarks.harness import DATA, chosen_sections, fold, relative_error
from nmfspark import methods
from nmfspark.sklearn.estimator import estimator_class


def subspace_angles(table, labels, k):
    """The largest angle, in degrees, between our embedding's span and scikit-learn's."""
    z, half, few = scale(table), (table.shape[1] + 1) // 2, len(set(labels)) - 1
    cca = cross_decomposition.CCA(3, max_iter=5000, tol=1e-12).fit(z[:, :half], z[:, half:])
    theirs = {
        "pca": decomposition.PCA(k, svd_solver="full").fit_transform(z),
        "svd": decomposition.TruncatedSVD(k, algorithm="arpack").fit_transform(table),
        "lda": discriminant_analysis.LinearDiscriminantAnalysis().fit_transform(z, labels)[:, :few],
        "cca": cca.transform(z[:, :half]),
        "kernel-pca": decomposition.KernelPCA(k, kernel="rbf").fit_transform(z),
    }
    for name, embedding in theirs.items():
        ours = estimator_class(name)(
            embedding.shape[1], scale="none" if name == "svd" else "standard"
        )
        angle = linalg.subspace_angles(ours.fit_transform(table, labels), embedding).max()
        yield f"{name}: angle", np.degrees(angle)


def objective_ratios(table, k):
    """Our objective over scikit-learn's. Below 1 is better, except for ICA's contrast."""
    z = scale(table)
    x = fold(z)

    def factor_loss(loadings, noise):
        covariance = loadings.T @ loadings + np.diag(noise)
        return -stats.multivariate_normal(cov=covariance).logpdf(z).mean()

    def contrast(sources):
        gaussian = stats.norm.expect(lambda s: np.logaddexp(s, -s))
        return np.abs(np.logaddexp(sources, -sources).mean(axis=0) - gaussian).sum()

    def lasso(codes, atoms):
        return np.square(z - codes @ atoms).sum() / 2 + np.abs(codes).sum()

    def divergence(codes, parts):
        return special.kl_div(x, codes @ parts + 1e-7).sum()

    def squares(codes, parts):
        return np.square(x - codes @ parts).sum()

    ours, theirs = methods.FactorAnalysis(k).fit(z), decomposition.FactorAnalysis(k).fit(z)
    loss = factor_loss(ours.components_, ours.model_.arrays["noise"])
    yield "factor-analysis: ratio", loss / factor_loss(theirs.components_, theirs.noise_variance_)
    ours, theirs = methods.ICA(k), decomposition.FastICA(k, random_state=0)
    yield "ica: ratio", contrast(ours.fit_transform(z)) / contrast(theirs.fit_transform(z))
    dictionary = decomposition.DictionaryLearning(k, fit_algorithm="cd", tol=1e-5, random_state=0)
    kl = decomposition.NMF(k, beta_loss="kullback-leibler", solver="mu", random_state=0)
    for name, objective, ours, theirs, their_table in [
        ("dictionary-learning", lasso, methods.DictionaryLearning(k), dictionary, z),
        ("nmf", squares, methods.NMF(k, scale="standard"), decomposition.NMF(k, random_state=0), x),
        ("nmf, kl", divergence, methods.NMF(k, loss="kl", scale="standard"), kl, x),
    ]:
        loss = objective(ours.fit_transform(z), ours.components_)
        yield (
            f"{name}: ratio",
            loss / objective(theirs.fit_transform(their_table), theirs.components_),
        )


def parity():
    figures = {}
    for name, k in [("wine", 4), ("breast_cancer", 6), ("digits", 10)]:
        table, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
        table = table[:, table.std(axis=0) > 0]
        figures[f"{name}, k={k}"] = dict(
            [*subspace_angles(table, labels, k), *objective_ratios(table, k)]
        )
    return pd.DataFrame(figures)


def jasper():
    """Spectral angles in degrees, after matching parts to the reference spectra."""
    pixels = pd.read_parquet(DATA / "jasper-ridge.parquet").to_numpy(float)
    spectra = pd.read_csv(DATA / "jasper-ridge-endmembers.csv", index_col=0)
    figures = {}
    for name, model in {
        "nmfspark": methods.NMF(4, scale="none"),
        "scikit-learn": decomposition.NMF(4, random_state=0),
        "scikit-learn, nndsvd": decomposition.NMF(4, init="nndsvd", random_state=0),
    }.items():
        error = relative_error(pixels, model.fit_transform(pixels), model.components_)
        angles = np.degrees(np.arccos(normalize(spectra) @ normalize(model.components_).T))
        angles = angles[linear_sum_assignment(angles)]
        figures[name] = [*angles, angles.mean(), error]
    return pd.DataFrame(figures, [*spectra.index, "mean", "relative error"])


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    for section in chosen_sections(__doc__, [parity, jasper]):
        table = section().to_string(float_format="{:.5g}".format)
        print(f"\n{section.__name__}. {section.__doc__ or ''}\n{table}", flush=True)


if __name__ == "__main__":
    main()
