# `make reference` writes this file from the options' declarations. Do not edit it.
# fmt: off
# ruff: noqa
from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

# mypy: disable-error-code=override
from pyspark.ml.param import Param
from typing_extensions import Self
from nmfspark.spark.params import BaseParams

class ReducerParams(BaseParams):
    method: Param[Any]
    k: Param[Any]
    scale: Param[Any]
    seed: Param[Any]
    absent: Param[Any]
    stability: Param[Any]
    options: Param[Any]
    labelCol: Param[Any]
    weightCol: Param[Any]
    stagingPath: Param[Any]
    inputCols: Param[Any]
    inputCol: Param[Any]
    categoricalCols: Param[Any]
    outputCol: Param[Any]
    outputType: Param[Any]
    errorCol: Param[Any]
    topFactorCol: Param[Any]
    anomalyCol: Param[Any]
    reasonsCol: Param[Any]
    numReasons: Param[Any]

    def __init__(
        self,
        *,
        method: str = 'n2mfn2',
        k: int | Literal['auto'] | None = None,
        scale: str = 'auto',
        seed: int = 0,
        absent: str = 'zero',
        stability: bool = False,
        options: dict[str, Any] | None = None,
        labelCol: str | None = None,
        weightCol: str | None = None,
        stagingPath: str | None = None,
        inputCols: Sequence[str] | None = None,
        inputCol: str | None = None,
        categoricalCols: Sequence[str] | None = None,
        outputCol: str = 'embedding',
        outputType: str = 'vector',
        errorCol: str | None = None,
        topFactorCol: str | None = None,
        anomalyCol: str | None = None,
        reasonsCol: str | None = None,
        numReasons: int = 3,
    ) -> None:
        r"""Take any of the parameters, by name.

        Parameters
        ----------
        method
            The method. One of: n2mfn2, dn3mf, mdsr-nmf, ig-mdsr-nmf, ig-mdsr-rnmf, autoencoder,
            pca, svd, factor-analysis, lda, cca, random-projection, cur, cmd, fastmap, lpp, pdlpp,
            mds, isomap, lle, hessian-lle, laplacian-eigenmaps, ltsa, tsne, umap, nmf, semi-nmf,
            deep-semi-nmf, dictionary-learning, ica, som, gtm, kernel-pca. Default: n2mfn2.
        k
            Number of factors, or auto; if unset, 10 or as many as the table allows.
        scale
            auto: decided from each column's values; standard in the paper recipe. counts: damped,
            with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
            none: as is. One of: auto, counts, standard, robust, none. Default: auto.
        seed
            The same rows and seed give the same model. Default: 0.
        absent
            The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
            for ratings and readings. One of: zero, missing. Default: zero.
        stability
            Measure how well each factor replicates, by fitting two halves of a sample.
        options
            The method's own parameters, by name.
        labelCol
            The label, for lda, pdlpp and the option supervision.
        weightCol
            Row weights: 3 counts as three copies, and 0 leaves a row out of the fit.
        stagingPath
            Where blocks go when the platform refuses to cache.
        inputCols
            Feature columns: numbers, arrays, vectors or maps.
        inputCol
            One feature column, usually an array or a vector.
        categoricalCols
            Feature columns to one-hot encode.
        outputCol
            The column to add. Default: embedding.
        outputType
            The type of that column. One of: vector, array. Default: vector.
        errorCol
            A column to add with each row's reconstruction error.
        topFactorCol
            A column to add with each row's segment, counted from 1.
        anomalyCol
            A column to add with each row's anomaly score, from 0 to 1.
        reasonsCol
            A column to add with each row's most unusual cells.
        numReasons
            How many reasons to give for each row. Default: 3.
        """

    def setParams(
        self,
        *,
        method: str = 'n2mfn2',
        k: int | Literal['auto'] | None = None,
        scale: str = 'auto',
        seed: int = 0,
        absent: str = 'zero',
        stability: bool = False,
        options: dict[str, Any] | None = None,
        labelCol: str | None = None,
        weightCol: str | None = None,
        stagingPath: str | None = None,
        inputCols: Sequence[str] | None = None,
        inputCol: str | None = None,
        categoricalCols: Sequence[str] | None = None,
        outputCol: str = 'embedding',
        outputType: str = 'vector',
        errorCol: str | None = None,
        topFactorCol: str | None = None,
        anomalyCol: str | None = None,
        reasonsCol: str | None = None,
        numReasons: int = 3,
    ) -> Self:
        r"""Set the parameters that are given, and keep the others. None restores a default.

        Parameters
        ----------
        method
            The method. One of: n2mfn2, dn3mf, mdsr-nmf, ig-mdsr-nmf, ig-mdsr-rnmf, autoencoder,
            pca, svd, factor-analysis, lda, cca, random-projection, cur, cmd, fastmap, lpp, pdlpp,
            mds, isomap, lle, hessian-lle, laplacian-eigenmaps, ltsa, tsne, umap, nmf, semi-nmf,
            deep-semi-nmf, dictionary-learning, ica, som, gtm, kernel-pca. Default: n2mfn2.
        k
            Number of factors, or auto; if unset, 10 or as many as the table allows.
        scale
            auto: decided from each column's values; standard in the paper recipe. counts: damped,
            with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
            none: as is. One of: auto, counts, standard, robust, none. Default: auto.
        seed
            The same rows and seed give the same model. Default: 0.
        absent
            The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
            for ratings and readings. One of: zero, missing. Default: zero.
        stability
            Measure how well each factor replicates, by fitting two halves of a sample.
        options
            The method's own parameters, by name.
        labelCol
            The label, for lda, pdlpp and the option supervision.
        weightCol
            Row weights: 3 counts as three copies, and 0 leaves a row out of the fit.
        stagingPath
            Where blocks go when the platform refuses to cache.
        inputCols
            Feature columns: numbers, arrays, vectors or maps.
        inputCol
            One feature column, usually an array or a vector.
        categoricalCols
            Feature columns to one-hot encode.
        outputCol
            The column to add. Default: embedding.
        outputType
            The type of that column. One of: vector, array. Default: vector.
        errorCol
            A column to add with each row's reconstruction error.
        topFactorCol
            A column to add with each row's segment, counted from 1.
        anomalyCol
            A column to add with each row's anomaly score, from 0 to 1.
        reasonsCol
            A column to add with each row's most unusual cells.
        numReasons
            How many reasons to give for each row. Default: 3.
        """

    def getMethod(self) -> str:
        r"""The method. One of: n2mfn2, dn3mf, mdsr-nmf, ig-mdsr-nmf, ig-mdsr-rnmf, autoencoder, pca, svd, factor-analysis, lda, cca, random-projection, cur, cmd, fastmap, lpp, pdlpp, mds, isomap, lle, hessian-lle, laplacian-eigenmaps, ltsa, tsne, umap, nmf, semi-nmf, deep-semi-nmf, dictionary-learning, ica, som, gtm, kernel-pca. Default: n2mfn2.
        """

    def setMethod(self, value: str) -> Self:
        r"""The method. One of: n2mfn2, dn3mf, mdsr-nmf, ig-mdsr-nmf, ig-mdsr-rnmf, autoencoder, pca, svd, factor-analysis, lda, cca, random-projection, cur, cmd, fastmap, lpp, pdlpp, mds, isomap, lle, hessian-lle, laplacian-eigenmaps, ltsa, tsne, umap, nmf, semi-nmf, deep-semi-nmf, dictionary-learning, ica, som, gtm, kernel-pca. Default: n2mfn2.
        """

    def getK(self) -> int | Literal['auto'] | None:
        r"""Number of factors, or auto; if unset, 10 or as many as the table allows.
        """

    def setK(self, value: int | Literal['auto'] | None) -> Self:
        r"""Number of factors, or auto; if unset, 10 or as many as the table allows.
        """

    def getScale(self) -> str:
        r"""auto: decided from each column's values; standard in the paper recipe. counts: damped, with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores. none: as is. One of: auto, counts, standard, robust, none. Default: auto.
        """

    def setScale(self, value: str) -> Self:
        r"""auto: decided from each column's values; standard in the paper recipe. counts: damped, with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores. none: as is. One of: auto, counts, standard, robust, none. Default: auto.
        """

    def getSeed(self) -> int:
        r"""The same rows and seed give the same model. Default: 0.
        """

    def setSeed(self, value: int) -> Self:
        r"""The same rows and seed give the same model. Default: 0.
        """

    def getAbsent(self) -> str:
        r"""The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing for ratings and readings. One of: zero, missing. Default: zero.
        """

    def setAbsent(self, value: str) -> Self:
        r"""The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing for ratings and readings. One of: zero, missing. Default: zero.
        """

    def getStability(self) -> bool:
        r"""Measure how well each factor replicates, by fitting two halves of a sample.
        """

    def setStability(self, value: bool) -> Self:
        r"""Measure how well each factor replicates, by fitting two halves of a sample.
        """

    def getOptions(self) -> dict[str, Any] | None:
        r"""The method's own parameters, by name.
        """

    def setOptions(self, value: dict[str, Any] | None) -> Self:
        r"""The method's own parameters, by name.
        """

    def getLabelCol(self) -> str | None:
        r"""The label, for lda, pdlpp and the option supervision.
        """

    def setLabelCol(self, value: str | None) -> Self:
        r"""The label, for lda, pdlpp and the option supervision.
        """

    def getWeightCol(self) -> str | None:
        r"""Row weights: 3 counts as three copies, and 0 leaves a row out of the fit.
        """

    def setWeightCol(self, value: str | None) -> Self:
        r"""Row weights: 3 counts as three copies, and 0 leaves a row out of the fit.
        """

    def getStagingPath(self) -> str | None:
        r"""Where blocks go when the platform refuses to cache.
        """

    def setStagingPath(self, value: str | None) -> Self:
        r"""Where blocks go when the platform refuses to cache.
        """

    def getInputCols(self) -> list[str] | None:
        r"""Feature columns: numbers, arrays, vectors or maps.
        """

    def setInputCols(self, value: Sequence[str] | None) -> Self:
        r"""Feature columns: numbers, arrays, vectors or maps.
        """

    def getInputCol(self) -> str | None:
        r"""One feature column, usually an array or a vector.
        """

    def setInputCol(self, value: str | None) -> Self:
        r"""One feature column, usually an array or a vector.
        """

    def getCategoricalCols(self) -> list[str] | None:
        r"""Feature columns to one-hot encode.
        """

    def setCategoricalCols(self, value: Sequence[str] | None) -> Self:
        r"""Feature columns to one-hot encode.
        """

    def getOutputCol(self) -> str:
        r"""The column to add. Default: embedding.
        """

    def setOutputCol(self, value: str) -> Self:
        r"""The column to add. Default: embedding.
        """

    def getOutputType(self) -> str:
        r"""The type of that column. One of: vector, array. Default: vector.
        """

    def setOutputType(self, value: str) -> Self:
        r"""The type of that column. One of: vector, array. Default: vector.
        """

    def getErrorCol(self) -> str | None:
        r"""A column to add with each row's reconstruction error.
        """

    def setErrorCol(self, value: str | None) -> Self:
        r"""A column to add with each row's reconstruction error.
        """

    def getTopFactorCol(self) -> str | None:
        r"""A column to add with each row's segment, counted from 1.
        """

    def setTopFactorCol(self, value: str | None) -> Self:
        r"""A column to add with each row's segment, counted from 1.
        """

    def getAnomalyCol(self) -> str | None:
        r"""A column to add with each row's anomaly score, from 0 to 1.
        """

    def setAnomalyCol(self, value: str | None) -> Self:
        r"""A column to add with each row's anomaly score, from 0 to 1.
        """

    def getReasonsCol(self) -> str | None:
        r"""A column to add with each row's most unusual cells.
        """

    def setReasonsCol(self, value: str | None) -> Self:
        r"""A column to add with each row's most unusual cells.
        """

    def getNumReasons(self) -> int:
        r"""How many reasons to give for each row. Default: 3.
        """

    def setNumReasons(self, value: int) -> Self:
        r"""How many reasons to give for each row. Default: 3.
        """
