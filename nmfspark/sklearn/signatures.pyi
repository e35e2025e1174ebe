# `make reference` writes this file from the options' declarations. Do not edit it.
# fmt: off
# ruff: noqa
from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

from numpy.random import RandomState
from nmfspark.sklearn.estimator import Estimator

class N2MFN2(Estimator):
    r"""NMF as a shallow network, so that one product encodes a row.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    recipe
        default: gives a good model. paper: trains as the thesis does. One of: default, paper.
        Default: default.
    max_epochs
        Most passes over all rows; if unset, 50, or 150 a stage in the paper recipe.
    tol
        Stop once the loss falls by less than this share; 0 runs all of max_epochs. If unset,
        5e-4; 2e-3 where the decoder is not linear; 1e-6 in the paper recipe. With supervision,
        2e-3 in n2mfn2 and dn3mf, and else 0.01.
    penalty
        λ, the weight of the pull of the product of all layers towards the identity. Default:
        0.1.
    supervision
        How much the factors must also predict the label. 0 ignores it; 1 suits most tables.
        Default: 0.0.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        recipe: str = 'default',
        max_epochs: int | None = None,
        tol: float | None = None,
        penalty: float = 0.1,
        supervision: float = 0.0,
    ) -> None: ...

class DN3MF(Estimator):
    r"""NMF with a deep encoder and a deep, non-negative decoder.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    recipe
        default: gives a good model. paper: trains as the thesis does. One of: default, paper.
        Default: default.
    max_epochs
        Most passes over all rows; if unset, 50, or 150 a stage in the paper recipe.
    tol
        Stop once the loss falls by less than this share; 0 runs all of max_epochs. If unset,
        5e-4; 2e-3 where the decoder is not linear; 1e-6 in the paper recipe. With supervision,
        2e-3 in n2mfn2 and dn3mf, and else 0.01.
    penalty
        λ, the weight of the pull of the product of all layers towards the identity. Default:
        0.1.
    supervision
        How much the factors must also predict the label. 0 ignores it; 1 suits most tables.
        Default: 0.0.
    depth
        Encoder layers, the codes included; the thesis's number if unset.
    widths
        Units in each hidden layer before the codes; sized to the table if unset.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        recipe: str = 'default',
        max_epochs: int | None = None,
        tol: float | None = None,
        penalty: float = 0.1,
        supervision: float = 0.0,
        depth: int | None = None,
        widths: Sequence[int] | int | None = None,
    ) -> None: ...

class MDSRNMF(Estimator):
    r"""NMF with a deep encoder.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    recipe
        default: gives a good model. paper: trains as the thesis does. One of: default, paper.
        Default: default.
    max_epochs
        Most passes over all rows; if unset, 50, or 150 a stage in the paper recipe.
    tol
        Stop once the loss falls by less than this share; 0 runs all of max_epochs. If unset,
        5e-4; 2e-3 where the decoder is not linear; 1e-6 in the paper recipe. With supervision,
        2e-3 in n2mfn2 and dn3mf, and else 0.01.
    penalty
        λ, the weight of the pull of the product of all layers towards the identity. Default:
        0.1.
    supervision
        How much the factors must also predict the label. 0 ignores it; 1 suits most tables.
        Default: 0.0.
    depth
        Encoder layers, the codes included; the thesis's number if unset.
    widths
        Units in each hidden layer before the codes; sized to the table if unset.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        recipe: str = 'default',
        max_epochs: int | None = None,
        tol: float | None = None,
        penalty: float = 0.1,
        supervision: float = 0.0,
        depth: int | None = None,
        widths: Sequence[int] | int | None = None,
    ) -> None: ...

class IGMDSRNMF(Estimator):
    r"""NMF with a deep, input-guided encoder.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    recipe
        default: gives a good model. paper: trains as the thesis does. One of: default, paper.
        Default: default.
    max_epochs
        Most passes over all rows; if unset, 50, or 150 a stage in the paper recipe.
    tol
        Stop once the loss falls by less than this share; 0 runs all of max_epochs. If unset,
        5e-4; 2e-3 where the decoder is not linear; 1e-6 in the paper recipe. With supervision,
        2e-3 in n2mfn2 and dn3mf, and else 0.01.
    penalty
        λ, the weight of the pull of the product of all layers towards the identity. Default:
        0.0.
    supervision
        How much the factors must also predict the label. 0 ignores it; 1 suits most tables.
        Default: 0.0.
    depth
        Encoder layers, the codes included; the thesis's number if unset.
    widths
        Units in each hidden layer before the codes; sized to the table if unset.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        recipe: str = 'default',
        max_epochs: int | None = None,
        tol: float | None = None,
        penalty: float = 0.0,
        supervision: float = 0.0,
        depth: int | None = None,
        widths: Sequence[int] | int | None = None,
    ) -> None: ...

class IGMDSRRNMF(Estimator):
    r"""Non-negative codes from a deep, input-guided encoder, with signed components.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    recipe
        default: gives a good model. paper: trains as the thesis does. One of: default, paper.
        Default: default.
    max_epochs
        Most passes over all rows; if unset, 50, or 150 a stage in the paper recipe.
    tol
        Stop once the loss falls by less than this share; 0 runs all of max_epochs. If unset,
        5e-4; 2e-3 where the decoder is not linear; 1e-6 in the paper recipe. With supervision,
        2e-3 in n2mfn2 and dn3mf, and else 0.01.
    penalty
        λ, the weight of the pull of the product of all layers towards the identity. Default:
        0.0.
    supervision
        How much the factors must also predict the label. 0 ignores it; 1 suits most tables.
        Default: 0.0.
    depth
        Encoder layers, the codes included; the thesis's number if unset.
    widths
        Units in each hidden layer before the codes; sized to the table if unset.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        recipe: str = 'default',
        max_epochs: int | None = None,
        tol: float | None = None,
        penalty: float = 0.0,
        supervision: float = 0.0,
        depth: int | None = None,
        widths: Sequence[int] | int | None = None,
    ) -> None: ...

class Autoencoder(Estimator):
    r"""Non-negative codes from one layer, with signed components.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    recipe
        default: gives a good model. paper: trains as the thesis does. One of: default, paper.
        Default: default.
    max_epochs
        Most passes over all rows; if unset, 50, or 150 a stage in the paper recipe.
    tol
        Stop once the loss falls by less than this share; 0 runs all of max_epochs. If unset,
        5e-4; 2e-3 where the decoder is not linear; 1e-6 in the paper recipe. With supervision,
        2e-3 in n2mfn2 and dn3mf, and else 0.01.
    penalty
        λ, the weight of the pull of the product of all layers towards the identity. Default:
        0.0.
    supervision
        How much the factors must also predict the label. 0 ignores it; 1 suits most tables.
        Default: 0.0.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        recipe: str = 'default',
        max_epochs: int | None = None,
        tol: float | None = None,
        penalty: float = 0.0,
        supervision: float = 0.0,
    ) -> None: ...

class PCA(Estimator):
    r"""The uncorrelated directions of most variance.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows. A number below
        1 is the share of variance to explain.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    """
    def __init__(
        self,
        n_components: float | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
    ) -> None: ...

class SVD(Estimator):
    r"""The best approximation of rank k. It differs from PCA only under `scale="none"`.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
    ) -> None: ...

class FactorAnalysis(Estimator):
    r"""Factors that explain the correlations, leaving each column its own noise.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    max_iterations
        Most iterations on the driver; none is a pass. Default: 1000.
    tol
        Stop when a row's log-likelihood gains less than this. Default: 1e-06.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        max_iterations: int = 1000,
        tol: float = 1e-06,
    ) -> None: ...

class LDA(Estimator):
    r"""The directions that best separate the label's classes. Unlabelled rows are only embedded.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
    ) -> None: ...

class CCA(Estimator):
    r"""The combinations of the other columns, of variance 1, most correlated with `against`.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    against
        Features in the second group, with wildcards; the last half if unset.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        against: Sequence[str] | str | None = None,
    ) -> None: ...

class RandomProjection(Estimator):
    r"""Distances kept approximately, by a matrix that does not depend on the rows.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    distribution
        gaussian: normal entries. sparse: mostly 0, else ±c. One of: gaussian, sparse. Default:
        gaussian.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        distribution: str = 'gaussian',
    ) -> None: ...

class CUR(Estimator):
    r"""The k columns, and some rows, that best stand for the table.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    rows
        Rows to choose; if unset, 4 for each factor.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        rows: int | None = None,
    ) -> None: ...

class CMD(Estimator):
    r"""k columns and some rows, drawn by size. It suits counts under `scale="none"`.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    rows
        Rows to choose; if unset, 4 for each factor.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        rows: int | None = None,
    ) -> None: ...

class FastMap(Estimator):
    r"""Axes through pairs of far-apart rows. Rows 2i - 1 and 2i are the ends of factor i.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
    ) -> None: ...

class LPP(Estimator):
    r"""The linear map that keeps neighbours closest.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Landmarks to fit on; if unset, as many as the method solves in seconds.
    neighbours
        Edges from each landmark. Default: 10.
    ridge
        Penalty on the map, as a share of an average axis's cost; it breaks ties. Default: 0.01.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        neighbours: int = 10,
        ridge: float = 0.01,
    ) -> None: ...

class PDLPP(Estimator):
    r"""LPP in which neighbours are rows with a like mix of topics. It uses labels if given.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Landmarks to fit on; if unset, as many as the method solves in seconds.
    neighbours
        Edges from each landmark. Default: 10.
    ridge
        Penalty on the map, as a share of an average axis's cost; it breaks ties. Default: 0.01.
    topics
        Rank of the NMF; if unset, 2k.
    class_weight
        How many times an edge within a class outweighs any other. Default: 10.0.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        neighbours: int = 10,
        ridge: float = 0.01,
        topics: int | None = None,
        class_weight: float = 10.0,
    ) -> None: ...

class MDS(Estimator):
    r"""Keeps the distances between rows, or only their order.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Landmarks to fit on; if unset, as many as the method solves in seconds.
    variant
        classical keeps distances; non-metric their order. One of: classical, non-metric.
        Default: classical.
    max_epochs
        Most steps of non-metric scaling. Default: 300.
    tol
        Non-metric scaling stops when stress falls by less. Default: 1e-06.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        variant: str = 'classical',
        max_epochs: int = 300,
        tol: float = 1e-06,
    ) -> None: ...

class Isomap(Estimator):
    r"""Keeps distances measured along the surface that the rows lie on.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Landmarks to fit on; if unset, as many as the method solves in seconds.
    neighbours
        Edges from each landmark. Default: 10.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        neighbours: int = 10,
    ) -> None: ...

class LLE(Estimator):
    r"""Keeps the weights by which each row is a mix of its neighbours.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Landmarks to fit on; if unset, as many as the method solves in seconds.
    neighbours
        Neighbours of each landmark; if unset, 10 more than k needs.
    ridge
        Penalty on the weights, as a share of the squared distances to neighbours. Default:
        0.001.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        neighbours: int | None = None,
        ridge: float = 0.001,
    ) -> None: ...

class HessianLLE(Estimator):
    r"""Flattens a smooth surface, even one with holes, by coordinates that do not bend.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Landmarks to fit on; if unset, as many as the method solves in seconds.
    neighbours
        Neighbours of each landmark; if unset, 10 more than k needs.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        neighbours: int | None = None,
    ) -> None: ...

class LaplacianEigenmaps(Estimator):
    r"""Keeps neighbours close, which brings out clusters.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Landmarks to fit on; if unset, as many as the method solves in seconds.
    neighbours
        Neighbours of each landmark; if unset, 10 more than k needs.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        neighbours: int | None = None,
    ) -> None: ...

class LTSA(Estimator):
    r"""Flattens a smooth surface by lining up its tangent planes.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Landmarks to fit on; if unset, as many as the method solves in seconds.
    neighbours
        Neighbours of each landmark; if unset, 10 more than k needs.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        neighbours: int | None = None,
    ) -> None: ...

class TSNE(Estimator):
    r"""Keeps neighbours together, for plots in up to three dimensions.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Landmarks to fit on; if unset, as many as the method solves in seconds.
    perplexity
        Effective number of neighbours; at most a third of the landmarks is used. Default: 30.0.
    max_epochs
        Most steps; the first 250 exaggerate P. Default: 1500.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        perplexity: float = 30.0,
        max_epochs: int = 1500,
    ) -> None: ...

class UMAP(Estimator):
    r"""Keeps neighbours together and clusters apart. Fitting needs the extra `umap`.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Landmarks to fit on; if unset, as many as the method solves in seconds.
    neighbours
        Size of a landmark's neighbourhood, itself included. Default: 15.
    min_dist
        How closely neighbours may be packed. Default: 0.1.
    max_epochs
        Epochs over the landmarks' graph. Default: 500.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        neighbours: int = 15,
        min_dist: float = 0.1,
        max_epochs: int = 500,
    ) -> None: ...

class NMF(Estimator):
    r"""Each row as a sum of non-negative parts, with its code solved to convergence.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    max_iterations
        Most iterations on the sample; none is a pass. Default: 300.
    max_epochs
        Most passes over all rows after the sample's fit. Default: 20.
    tol
        Stop when a pass gains less than this share of the loss. Default: 0.001.
    loss
        frobenius: squared error. kl: Kullback-Leibler divergence, for counts. One of:
        frobenius, kl. Default: frobenius.
    l1
        Penalty on the sizes of codes and parts; it gives zeros. Default: 0.0.
    l2
        Penalty on the squares of codes and parts. Default: 0.0.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        max_iterations: int = 300,
        max_epochs: int = 20,
        tol: float = 0.001,
        loss: str = 'frobenius',
        l1: float = 0.0,
        l2: float = 0.0,
    ) -> None: ...

class SemiNMF(Estimator):
    r"""Non-negative codes for signed parts, so the table needs no folding.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    max_iterations
        Most iterations on the sample; none is a pass. Default: 300.
    max_epochs
        Most passes over all rows after the sample's fit. Default: 20.
    tol
        Stop when a pass gains less than this share of the loss. Default: 0.001.
    l2
        Penalty on the squared codes; it keeps the parts apart. Default: 0.001.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        max_iterations: int = 300,
        max_epochs: int = 20,
        tol: float = 0.001,
        l2: float = 0.001,
    ) -> None: ...

class DeepSemiNMF(Estimator):
    r"""Semi-NMF whose parts are combinations of the parts of wider layers.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    max_iterations
        Most iterations on the sample; none is a pass. Default: 300.
    max_epochs
        Most passes over all rows after the sample's fit. Default: 20.
    tol
        Stop when a pass gains less than this share of the loss. Default: 0.001.
    l2
        Penalty on the squared codes; it keeps the parts apart. Default: 0.001.
    widths
        Widths of the layers before the last, widest first; one of 2k if unset.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        max_iterations: int = 300,
        max_epochs: int = 20,
        tol: float = 0.001,
        l2: float = 0.001,
        widths: Sequence[int] | int | None = None,
    ) -> None: ...

class DictionaryLearning(Estimator):
    r"""Signed atoms, of which each row uses only a few.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    max_iterations
        Most iterations on the sample; none is a pass. Default: 300.
    max_epochs
        Most passes over all rows after the sample's fit. Default: 20.
    tol
        Stop when a pass gains less than this share of the loss. Default: 0.001.
    l1
        Penalty on the codes' sizes; more gives more zeros. Default: 1.0.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        max_iterations: int = 300,
        max_epochs: int = 20,
        tol: float = 0.001,
        l1: float = 1.0,
    ) -> None: ...

class ICA(Estimator):
    r"""Sources of variance 1 that are as independent as a rotation can make them.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    max_iterations
        Most iterations on the sample; none is a pass. Default: 300.
    max_epochs
        Most passes over all rows after the sample's fit. Default: 20.
    tol
        Stop when a pass gains less than this share of the loss. Default: 0.001.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        max_iterations: int = 300,
        max_epochs: int = 20,
        tol: float = 0.001,
    ) -> None: ...

class SOM(Estimator):
    r"""Each row's nearest node on a grid that is bent to the data.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    max_iterations
        Most iterations on the sample; none is a pass. Default: 300.
    max_epochs
        Most passes over all rows after the sample's fit. Default: 20.
    tol
        Stop when a pass gains less than this share of the loss. Default: 0.001.
    nodes
        Nodes in the grid, rounded to a square or a cube. Default: 400.
    radius
        Width of a node's final neighbourhood, in grid steps. Default: 0.7.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        max_iterations: int = 300,
        max_epochs: int = 20,
        tol: float = 0.001,
        nodes: int = 400,
        radius: float = 0.7,
    ) -> None: ...

class GTM(Estimator):
    r"""Each row's expected position on a smooth sheet that is bent to the data.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    max_iterations
        Most iterations on the sample; none is a pass. Default: 300.
    max_epochs
        Most passes over all rows after the sample's fit. Default: 20.
    tol
        Stop when a pass gains less than this share of the loss. Default: 0.001.
    nodes
        Nodes in the grid, rounded to a square or a cube. Default: 400.
    bumps
        Gaussian basis functions; more bend the sheet more. Default: 25.
    l2
        Penalty on the basis weights, per row. Default: 1e-05.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        max_iterations: int = 300,
        max_epochs: int = 20,
        tol: float = 0.001,
        nodes: int = 400,
        bumps: int = 25,
        l2: float = 1e-05,
    ) -> None: ...

class KernelPCA(Estimator):
    r"""The directions of most variance in a kernel's space. The sample's rows are its landmarks.

    X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.

    Parameters
    ----------
    n_components
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    random_state
        The same rows and seed give the same model. Default: 0.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    stability
        Measure how well each factor replicates, by fitting two halves of a sample.
    categorical
        Names of a table's columns to one-hot encode.
    sample_size
        Rows that the driver fits on before any pass; sized to the table if unset.
    kernel
        How alike two rows are. One of: rbf, poly, cosine, linear. Default: rbf.
    gamma
        Scale of the rbf and poly kernels; 1 / features if unset.
    degree
        Degree of the poly kernel. Default: 3.
    """
    def __init__(
        self,
        n_components: int | Literal['auto'] | None = None,
        *,
        scale: str = 'auto',
        random_state: int | RandomState | None = 0,
        absent: str = 'zero',
        stability: bool = False,
        categorical: Sequence[str] | str | None = None,
        sample_size: int | None = None,
        kernel: str = 'rbf',
        gamma: float | None = None,
        degree: int = 3,
    ) -> None: ...
