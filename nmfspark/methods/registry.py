"""Every method by name. A method's file is imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from nmfspark.errors import unknown_name
from nmfspark.model.method import Method
from nmfspark.options import options_of

DEFAULT_METHOD = "n2mfn2"

# name → (module under nmfspark.methods, class). The scikit-learn estimator takes the class's name.
METHODS: dict[str, tuple[str, str]] = {
    "n2mfn2": ("neural.n2mfn2", "N2MFN2"),
    "dn3mf": ("neural.dn3mf", "DN3MF"),
    "mdsr-nmf": ("neural.mdsr_nmf", "MDSRNMF"),
    "ig-mdsr-nmf": ("neural.ig_mdsr_nmf", "IGMDSRNMF"),
    "ig-mdsr-rnmf": ("neural.ig_mdsr_rnmf", "IGMDSRRNMF"),
    "autoencoder": ("neural.autoencoder", "Autoencoder"),
    "pca": ("linear.pca", "PCA"),
    "svd": ("linear.svd", "SVD"),
    "factor-analysis": ("linear.factor_analysis", "FactorAnalysis"),
    "lda": ("linear.lda", "LDA"),
    "cca": ("linear.cca", "CCA"),
    "random-projection": ("linear.random_projection", "RandomProjection"),
    "cur": ("selection.cur", "CUR"),
    "cmd": ("selection.cmd", "CMD"),
    "fastmap": ("selection.fastmap", "FastMap"),
    "lpp": ("manifold.lpp", "LPP"),
    "pdlpp": ("manifold.pdlpp", "PDLPP"),
    "mds": ("manifold.mds", "MDS"),
    "isomap": ("manifold.isomap", "Isomap"),
    "lle": ("manifold.lle", "LLE"),
    "hessian-lle": ("manifold.hessian_lle", "HessianLLE"),
    "laplacian-eigenmaps": ("manifold.laplacian_eigenmaps", "LaplacianEigenmaps"),
    "ltsa": ("manifold.ltsa", "LTSA"),
    "tsne": ("manifold.tsne", "TSNE"),
    "umap": ("manifold.umap", "UMAP"),
    "nmf": ("factorisation.nmf", "NMF"),
    "semi-nmf": ("factorisation.semi_nmf", "SemiNMF"),
    "deep-semi-nmf": ("factorisation.deep_semi_nmf", "DeepSemiNMF"),
    "dictionary-learning": ("factorisation.dictionary_learning", "DictionaryLearning"),
    "ica": ("linear.ica", "ICA"),
    "som": ("nonlinear.som", "SOM"),
    "gtm": ("nonlinear.gtm", "GTM"),
    "kernel-pca": ("nonlinear.kernel_pca", "KernelPCA"),
}


def method_class(name: str) -> type[Method]:
    if name not in METHODS:
        raise unknown_name("method", name, METHODS)
    module, class_name = METHODS[name]
    found: type[Method] = getattr(import_module(f"nmfspark.methods.{module}"), class_name)
    return found


def make_method(name: str, options: Mapping[str, Any] | None = None) -> Method:
    chosen = method_class(name)
    for option in options or {}:
        if option not in options_of(chosen):
            raise unknown_name(f"{name} option", option, options_of(chosen))
    return chosen(**(options or {}))
