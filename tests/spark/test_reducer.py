import datetime
import decimal
import logging

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.ml.regression import LinearRegression
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import functions as F
from sklearn.exceptions import ConvergenceWarning

from nmfspark import InputError, Reducer, ReducerModel, from_long, load_estimator
from nmfspark.methods import N2MFN2
from tests.tables import QUICK, as_frame, cosines, embedding_of, names_for, planted, with_ids

VALUES = planted()
NAMES = names_for(VALUES)


def reducer(**params):
    columns = {} if "inputCol" in params else {"inputCols": NAMES}
    return Reducer(**{"k": 3, "options": QUICK} | columns | params)


@pytest.fixture(scope="module")
def frame(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("reducer") / "table.parquet"
    with_ids(VALUES).to_parquet(path)
    return spark.read.parquet(str(path))


@pytest.fixture(scope="module")
def model(frame):
    return reducer(errorCol="error").fit(frame)


def test_spark_and_memory_fit_the_same_model(model, frame):
    in_memory = N2MFN2(3, **QUICK).fit(VALUES)
    assert cosines(model.components, in_memory.components_).min() > 0.999
    assert model.components.shape == (3, 16)
    assert list(model.loadings.columns) == NAMES
    embedding = embedding_of(model.transform(frame))
    assert embedding.min() >= 0
    np.testing.assert_allclose(embedding, model.to_sklearn().transform(VALUES), atol=1e-9)


def test_partitioning_and_the_way_of_reading_do_not_change_the_model(model, frame, caplog):
    with caplog.at_level(logging.INFO, "nmfspark"):
        other = reducer().fit(frame.orderBy(F.rand(1)).repartition(5))
    assert "through Spark" in caplog.text
    assert cosines(model.components, other.components).min() > 0.999


def test_inverse_and_error_agree_in_original_units(frame):
    model = reducer(errorCol="error", scale="standard").fit(frame)
    reduced = model.transform(frame)
    with pytest.raises(InputError, match="'x0'.*suffix"):
        model.inverse_transform(reduced)
    table = model.inverse_transform(reduced, suffix="_hat").drop("embedding").toPandas()
    residual = (table[[f"{name}_hat" for name in NAMES]].values - table[NAMES].values) / VALUES.std(
        0
    )
    np.testing.assert_allclose(table["error"], np.sqrt((residual**2).mean(axis=1)), rtol=1e-6)
    assert table["error"].mean() < 0.7


def test_a_row_scores_the_same_alone_reloaded_reordered_and_without_a_jvm(model, frame, tmp_path):
    expected = embedding_of(model.transform(frame))
    model.save(str(tmp_path / "model"))
    model.write().overwrite().save(str(tmp_path / "model"))
    loaded = ReducerModel.load(str(tmp_path / "model"))
    assert loaded.getErrorCol() == "error"
    one = frame.where("id = 7").select("id", *(F.col(n).alias(n.upper()) for n in NAMES[::-1]))
    np.testing.assert_allclose(embedding_of(loaded.transform(one)), expected[7:8], atol=1e-9)
    served = load_estimator(tmp_path / "model").transform(with_ids(VALUES))
    np.testing.assert_allclose(served, expected, atol=1e-9)
    with pytest.raises(InputError, match="lacks.*'x3'"):
        loaded.transform(frame.drop("x3"))


def test_other_columns_pass_through_unchanged(spark, model):
    schema = (
        "key bigint, price decimal(20,4), at timestamp, tags map<string,int>, pair struct<a:int>, "
        + ", ".join(f"{name} double" for name in NAMES)
    )
    extras = (decimal.Decimal("1.2345"), datetime.datetime(2020, 5, 6, 7), {"a": 1}, (2,))
    rows = [(2**53 + 1, *extras, *VALUES[0].tolist()), (*[None] * 5, *VALUES[1].tolist())]
    table = spark.createDataFrame(rows, schema)
    reduced = model.copy({model.outputType: "array"}).transform(table)
    assert reduced.schema["embedding"].dataType.simpleString() == "array<float>"
    assert reduced.drop("embedding", "error").collect() == table.collect()


def test_inside_a_pipeline_and_a_cross_validator(frame, tmp_path):
    table = frame.withColumn("label", F.col("x0") + F.col("x1"))
    step = reducer(inputCol="assembled", options=QUICK | {"max_epochs": 1})
    assembler = VectorAssembler(inputCols=NAMES, outputCol="assembled")
    pipeline = Pipeline(stages=[assembler, step, LinearRegression(featuresCol="embedding")])
    grid = ParamGridBuilder().addGrid(step.k, [1, 4]).build()
    search = CrossValidator(
        estimator=pipeline, estimatorParamMaps=grid, evaluator=RegressionEvaluator(), numFolds=2
    )
    best = search.fit(table).bestModel
    assert best.stages[1].getK() == 4
    assert list(best.stages[1].loadings.columns) == NAMES
    best.save(str(tmp_path / "pipeline"))
    loaded = PipelineModel.load(str(tmp_path / "pipeline"))
    assert loaded.transform(table).collect() == best.transform(table).collect()
    step.save(str(tmp_path / "step"))
    assert Reducer.load(str(tmp_path / "step")).getOptions() == step.getOptions()


def test_a_stream_is_scored_like_a_batch(spark, model, frame, tmp_path):
    with_ids(VALUES).to_parquet(tmp_path / "part.parquet")
    stream = spark.readStream.schema(frame.schema).parquet(str(tmp_path))
    writer = model.transform(stream).writeStream.format("memory").queryName("scored_stream")
    writer.trigger(availableNow=True).start().awaitTermination()
    expected = embedding_of(model.transform(frame))
    np.testing.assert_allclose(embedding_of(spark.table("scored_stream")), expected, atol=1e-9)


@pytest.mark.parametrize("scale", ["auto", "none"])
def test_one_matrix_in_every_shape_gives_one_model(spark, scale):
    random = np.random.default_rng(1)
    topic = random.integers(3, size=(300, 1)) == np.arange(60) % 3
    values = topic * (random.random((300, 60)) < 0.2) * random.integers(1, 5, (300, 60)) * 1.0
    values[:, 0] += values.sum(axis=1) == 0  # long form has no line for an empty row

    def sparse(row):
        return Vectors.sparse(60, np.flatnonzero(row), row[row != 0])

    rows = [
        (
            i,
            row.tolist(),
            Vectors.dense(row),
            sparse(row),
            Vectors.dense(row) if i % 50 == 0 else sparse(row),
        )
        for i, row in enumerate(values)
    ]
    packed = spark.createDataFrame(rows, ["id", "array", "dense", "sparse", "mixed"])
    cells = pd.DataFrame(np.argwhere(values), columns=["id", "term"]).assign(n=values[values != 0])
    shapes = {"n": from_long(as_frame(spark, cells), "id", "term", "n"), "mixed": packed}
    if scale == "auto":
        shapes |= {"array": packed, "dense": packed, "sparse": packed}
    expected = N2MFN2(3, scale=scale, **QUICK).fit(values)
    for column, table in shapes.items():
        fitted = reducer(inputCol=column, scale=scale).fit(table)
        assert cosines(fitted.components, expected.components_).min() > 0.999, column
    np.testing.assert_allclose(
        embedding_of(fitted.transform(packed)), fitted.to_sklearn().transform(values), atol=1e-6
    )


def test_odd_names_types_categories_and_nulls_round_trip(spark):
    names = ["a.b", "net sales (€)", "back`tick", "a b", "a_b"]
    table = with_ids(VALUES[:, :5]).set_axis(["id", *names], axis=1)
    table["plan"] = np.where(VALUES[:, 0] > np.median(VALUES[:, 0]), "gold", "free")
    table.loc[::7, "a.b"] = np.nan
    table.loc[::9, "plan"] = None
    frame = as_frame(spark, table).withColumns(
        {
            "flag": F.col("a_b") > 1,
            "cash": F.col("a_b").cast("decimal(9,3)"),
            "void": F.lit(None).cast("int"),
        }
    )
    columns = [*names, "flag", "cash", "void"]
    fitted = reducer(inputCols=columns, categoricalCols=["plan"], k=6).fit(frame)
    assert list(fitted.loadings.columns) == [*columns, "plan=gold"]
    assert any("'void'" in note for note in fitted.training.notes)
    rebuilt = fitted.inverse_transform(fitted.transform(frame).select("id", "embedding"))
    rebuilt = rebuilt.drop("embedding").toPandas().sort_values("id", ignore_index=True)
    assert list(rebuilt.columns) == ["id", *columns, "plan"]
    assert rebuilt["void"].isna().all() and rebuilt["a.b"].notna().all()
    assert (rebuilt["plan"] == table["plan"])[table["plan"].notna()].mean() > 0.9


@pytest.mark.parametrize(
    ("query", "params", "message"),
    [
        ("IF(id < 3, double('inf'), id) AS v", {}, "Infinity in 'v': 3 cell"),
        ("IF(id < 18, array(1, 2), array(1)) AS v", {}, "'v' has 2 row.*length is not 2"),
        ("IF(id = 0, array(), array(1, 2)) AS v", {}, "'v' has 1 row.*length is not 2"),
        ("id AS v", {"k": 2}, "k is 2.*only 1 feature"),
        ("string(id) AS v", {}, "'v' is string, not numbers"),
        ("id AS vv", {}, "Unknown column 'v'. Did you mean 'vv'"),
        ("id AS v", {"options": {"max_epoch": 1}}, "Did you mean 'max_epochs'"),
        ("id AS v", {"method": "lda", "options": {}}, "labelCol"),
    ],
)
def test_bad_input_is_named(spark, query, params, message):
    with pytest.raises(InputError, match=message):
        reducer(**{"inputCol": "v", "k": 1} | params).fit(spark.range(20).selectExpr(query))


def test_no_rows_and_bad_parameters_are_named(frame):
    with pytest.raises(InputError, match="0 rows"):
        reducer().fit(frame.where("id < 0"))
    with pytest.raises(InputError, match="Did you mean 'inputCols'"):
        Reducer(inputcols=NAMES)
    with pytest.raises(InputError, match="Did you mean 'n2mfn2'"):
        Reducer(method="n2mfn")
    with pytest.raises(InputError, match="k must be a whole number"):
        Reducer().setK(0)


def test_a_vector_assembled_in_another_order_is_refused(frame):
    def assembled(*columns):
        return VectorAssembler(inputCols=list(columns), outputCol="v").transform(frame)

    fitted = Reducer(method="pca", k=1, inputCol="v").fit(assembled("x0", "x1"))
    with pytest.raises(InputError, match="another order.*'x0', 'x1'"):
        fitted.transform(assembled("x1", "x0"))
    with pytest.raises(InputError, match="other features.*'x0', 'x1'"):
        fitted.transform(assembled("x0", "x2"))


def test_a_fitted_model_reports_its_fit_and_refuses_to_change_it(frame, tmp_path):
    estimator = reducer(method="pca", k="auto", options=None)
    fitted = estimator.fit(frame)
    fitted.save(str(tmp_path / "model"))
    for model in (fitted, fitted.copy({estimator.k: "auto"}), fitted.load(str(tmp_path / "model"))):
        assert (model.getMethod(), model.getK()) == ("pca", len(model.components))
        for name, value in {"k": 1, "method": "nmf", "scale": "none", "seed": 5}.items():
            with pytest.raises(InputError, match=f"fitted with {name}="):
                model.setParams(**{name: value})
        for change in (lambda m: m.setK(1), lambda m: m.set(m.k, 1), lambda m: m.clear(m.k)):
            with pytest.raises(InputError, match="fitted with k="):
                change(model)
        with pytest.raises(InputError, match="fitted with k="):
            model.transform(frame, {model.k: 1})
        assert "codes" in model.setOutputCol("codes").transform(frame).columns
    assert estimator.getK() == "auto"


def test_a_fit_that_runs_out_of_epochs_warns(frame):
    with pytest.warns(ConvergenceWarning, match="reached max_epochs"):
        reducer(options={"recipe": "paper", "max_epochs": 1}).fit(frame)


def test_a_damaged_model_is_refused_by_spark_and_without_it(model, tmp_path):
    model.save(str(tmp_path / "model"))
    (file,) = (tmp_path / "model/data").glob("*.parquet")
    (file.parent / f".{file.name}.crc").unlink()  # object stores keep no such file
    data = bytearray(file.read_bytes())
    data[data.index(model.model.scaling.shift[2].tobytes()[1:6])] ^= 0x10
    for damaged in (data, data[:-9]):
        file.write_bytes(damaged)
        for load in (ReducerModel.load, load_estimator):
            with pytest.raises(InputError, match="is damaged"):
                load(str(tmp_path / "model"))


def test_a_category_need_not_be_utf8(frame):
    shop = F.expr("CAST(IF(id % 2 = 0, X'61', X'63E9') AS STRING)")
    table = frame.withColumn("shop", shop)
    fitted = reducer(method="pca", options=None, categoricalCols=["shop"]).fit(table)
    assert list(fitted.loadings)[-1] == r"shop=c\xe9"
    assert np.isfinite(embedding_of(fitted.transform(table).drop("shop"))).all()
