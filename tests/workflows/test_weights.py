"""Row weights on Spark. tests/methods/test_weights.py covers the methods and the scales."""

import numpy as np
import pandas as pd
import pytest

import nmfspark
from nmfspark import InputError, Reducer
from nmfspark.methods import NMF
from nmfspark.model.drift import Profile
from nmfspark.spark.engine.packing import layout_of, packed_table
from tests.tables import as_frame, embedding_of, names_for, planted, read_delta, with_ids

VALUES = planted(300)
NAMES = names_for(VALUES)
OPTIONS = {"sample_size": 80, "max_epochs": 2}
WEIGHTS = np.random.default_rng(0).integers(0, 4, 300) * (np.arange(300) >= 100)
# The rows of weight 0 are noise, with a plan of their own, and fill the first partition.
TABLE = with_ids(np.where(WEIGHTS[:, None], VALUES, 20 * VALUES[:, ::-1])).assign(
    plan=np.where(WEIGHTS, np.where(VALUES[:, 0] > np.median(VALUES[:, 0]), "a", "b"), "c"),
    churned=VALUES[:, 1] > np.median(VALUES[:, 1]),
    w=WEIGHTS,
)
COPIES = TABLE.loc[TABLE.index.repeat(WEIGHTS)]


@pytest.fixture(scope="module")
def copied():
    return NMF(3, categorical=["plan"], **OPTIONS).fit(COPIES[[*NAMES, "plan"]])


def assert_close(embedding, expected):
    assert np.linalg.norm(embedding - expected) < 1e-3 * np.linalg.norm(expected)


def test_the_reducer_fits_weights_as_copies_and_scores_without_them(spark, copied):
    frame = as_frame(spark, TABLE).repartitionByRange(4, "id")
    reducer = Reducer(method="nmf", k=3, inputCols=NAMES, categoricalCols=["plan"], options=OPTIONS)
    model = reducer.setWeightCol("W").fit(frame)
    assert_close(embedding_of(model.transform(frame.drop("w"))), copied.transform(TABLE))
    np.testing.assert_allclose(model.factors.share, copied.factors_.share)


def test_the_job_weighs_its_fit_errors_and_segments_and_scores_every_row(spark, copied, tmp_path):
    TABLE.to_csv(tmp_path / "survey.csv", index=False)
    common = {"store": tmp_path / "store", "id": "id"}
    run = nmfspark.train(
        tmp_path / "survey.csv", **common, weight="w", label="churned", categorical="auto",
        method="nmf", k=3, options=OPTIONS,
    )  # fmt: skip
    assert run.fitted.layout.columns == [*NAMES, "plan"] and run.row.rows == len(TABLE)
    assert f"{(WEIGHTS == 0).sum()} row(s) of weight 0 were only scored" in str(run)
    rows = read_delta(tmp_path / "store/embeddings").sort_values("id")
    assert_close(np.stack(rows["embedding"]), copied.transform(TABLE))
    error = np.sqrt(np.mean(copied.row_errors(COPIES) ** 2))
    assert run.row.rms_error == pytest.approx(error, rel=1e-3)
    pd.testing.assert_frame_equal(run.model.profiles, copied.profiles_, rtol=1e-4)
    assert run.fitted.explanations.label_means[-1, -1] == pytest.approx(COPIES.churned.mean())

    # Scoring has no weights, so the same rows must not look as if they had drifted.
    assert Profile.from_json(run.row.profile).unweighted_error > 3 * error
    unweighted = as_frame(spark, TABLE.drop(columns="w"))
    scoring = nmfspark.transform(unweighted, **common, output=tmp_path / "out")
    assert scoring.drift < 1.5
    drifts = read_delta(tmp_path / "store/drift")
    assert set(drifts["kind"]) == {"column", "segment"} and drifts["distance"].max() < 0.01


def test_the_checksum_covers_the_weights(spark):
    def checksum(weights):
        frame = as_frame(spark, TABLE.assign(w=weights))
        with packed_table(frame, layout_of(frame, NAMES), weight="w") as (_, cached):
            return cached.tally

    assert checksum(WEIGHTS) == checksum(WEIGHTS * 1.0) != checksum(WEIGHTS[::-1])


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (
            "CASE id WHEN 1 THEN -1 WHEN 2 THEN double('inf') WHEN 3 THEN NULL ELSE 1 END",
            "in 3 row",
        ),
        ("0", "zero in every row"),
        ("'1'", "string, not numbers"),
    ],
)
def test_bad_weights_are_refused_by_name(spark, weight, message):
    frame = spark.range(9).selectExpr("id AS x", f"{weight} AS w")
    with pytest.raises(InputError, match=f"The weight 'w' is .*{message}"):
        Reducer(method="pca", k=1, inputCols=["x"], weightCol="w").fit(frame)


def test_the_weight_is_never_a_feature(spark, tmp_path):
    frame = spark.range(9).selectExpr("id AS x", "1 AS w")
    with pytest.raises(InputError, match="'w' cannot also be a feature"):
        Reducer(inputCols=["x", "w"], weightCol="w").fit(frame)
    with pytest.raises(InputError, match="'w' cannot also be a feature"):
        nmfspark.train(frame, store=tmp_path, features="x,w", weight="w")
    with pytest.raises(InputError, match="cannot be the FEATURE or VALUE"):
        nmfspark.train(frame, store=tmp_path, long="a,b,w", weight="w")


@pytest.mark.slow
def test_long_form_takes_one_weight_for_each_row(spark, tmp_path):
    long = TABLE.melt(["id", "w"], NAMES)
    long.loc[(long.w == 0) & (long.variable == NAMES[0]), "variable"] = "only unfitted"
    settings = {"store": tmp_path, "long": "id,variable,value", "weight": "w", "method": "nmf"}
    run = nmfspark.train(as_frame(spark, long), **settings, k=3, options=OPTIONS)
    assert run.fitted.layout.features == NAMES
    np.testing.assert_allclose(run.fitted.scaling.observed, WEIGHTS.sum())
    np.testing.assert_allclose(
        run.model.loadings, NMF(3, **OPTIONS).fit(COPIES[NAMES]).loadings_, atol=1e-3
    )
    with pytest.raises(InputError, match="one label and one 'w'"):
        nmfspark.train(as_frame(spark, long.assign(w=long.index % 7)), **settings)
