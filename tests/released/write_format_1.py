"""Write a store, saved models and the numbers that they give, with the code of format 1.

It runs in its own process, in a folder that holds that commit's `nmfspark` and `tests`.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from pyspark.ml import Pipeline
from pyspark.ml.feature import VectorAssembler

import nmfspark
from nmfspark import Reducer, ReducerModel, methods
from nmfspark.methods.registry import METHODS
from nmfspark.spark.runtime.session import spark_session
from tests.tables import QUICK_JVM, embedding_of, names_for, planted, with_ids

assert Path(nmfspark.__file__).parents[1] == Path.cwd(), "this is not the released code"
folder = Path(sys.argv[1])
values = planted(rows=200)
numbers = names_for(values)
rows = with_ids(values).assign(
    plan=np.where(values[:, 0] > np.median(values[:, 0]), "paid", "free"),
    label=np.digitize(values[:, 1], np.quantile(values[:, 1], [0.3, 0.6])),
)
rows.loc[::17, "x2"] = np.nan
rows.to_parquet(folder / "rows.parquet", index=False)
expected = {}

with spark_session("released", settings={"spark.driver.extraJavaOptions": QUICK_JVM}) as spark:
    frame = spark.read.parquet(str(folder / "rows.parquet"))

    for number, (name, (_, class_name)) in enumerate(METHODS.items()):
        if name == "umap" and not find_spec("umap"):
            continue
        scale = ("standard", "robust", "none")[number % 3]
        estimator = getattr(methods, class_name)(2, scale=scale, categorical=["plan"])
        estimator.fit(rows[[*numbers, "plan"]], rows["label"])
        ReducerModel.of(estimator.model_).save(str(folder / "models" / name))
        expected[name] = estimator.transform(rows)
        if hasattr(estimator, "inverse_transform"):
            expected[f"{name} errors"] = estimator.row_errors(rows)
            rebuilt = estimator.inverse_transform(expected[name])
            expected[f"{name} rebuilt"] = rebuilt[numbers].to_numpy()

    assembler = VectorAssembler(inputCols=numbers, outputCol="all", handleInvalid="keep")
    pipeline = Pipeline(stages=[assembler, Reducer(k=3, inputCol="all", errorCol="error")])
    pipeline.save(str(folder / "pipeline"))
    fitted = pipeline.fit(frame)
    fitted.save(str(folder / "fitted pipeline"))
    expected["pipeline"] = embedding_of(fitted.transform(frame))

    source, store, output = (str(folder / name) for name in ("source", "store", "output"))
    frame.write.format("delta").option("delta.enableChangeDataFeed", "true").save(source)
    columns = {"store": store, "id": "id", "label": "label", "categorical": "plan"}
    nmfspark.train(source, k=3, run_id="first", **columns)
    nmfspark.Store(store).promote("first")
    nmfspark.transform(source, store=store, output=output)
    nmfspark.evaluate(source, methods="pca", k=2, scorers="knn", run_id="compared", **columns)
    opened = nmfspark.Store(store)
    expected["embeddings"] = embedding_of(opened.embeddings())
    expected["loadings"] = opened.model().loadings.to_numpy()
    expected["folded"] = np.array([row.folded for row in opened.folded().orderBy("id").collect()])

np.savez(folder / "expected.npz", **expected)
