import json
import logging

import numpy as np
import pandas as pd
import pytest

import nmfspark
from nmfspark import InputError, Store, load_estimator
from nmfspark.cli import main
from nmfspark.spark.runtime.settings import temporary_conf
from tests.tables import QUICK, as_frame, embedding_of, names_for, planted, read_delta, with_ids

VALUES = planted()
NAMES = names_for(VALUES)
FLAGS = ["--k", "3", "--option", "sample_size=150", "--option", "n2mfn2.max_epochs=2"]


@pytest.fixture(scope="module")
def trained(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    table = with_ids(VALUES).assign(shop_id=7, note="text", churned=VALUES[:, 0] > 1, flat=5.0)
    table.to_parquet(folder / "table.parquet")
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    logging.getLogger("nmfspark").addHandler(handler)
    run = nmfspark.train(
        folder / "table.parquet",
        store=folder / "store",
        output=folder / "out",
        id="id",
        label="churned",
        k=3,
        scale="standard",
        options=QUICK,
    )
    logging.getLogger("nmfspark").removeHandler(handler)
    return run, folder, "\n".join(lines)


def test_an_independent_reader_finds_the_five_tables_and_the_output(trained):
    run, folder, _ = trained
    runs = read_delta(folder / "store/runs")
    assert runs[["run_id", "method", "k", "rows", "format_version"]].values.tolist() == [
        [run.run_id, "n2mfn2", 3, 400, 2]
    ]
    assert json.loads(runs["settings"][0])["id"] == ["id"]
    assert read_delta(folder / "store/folded")["rows"].sum() == 400

    factors = read_delta(folder / "store/factors")
    assert {"V", "W", "scaling.mean", "output.loadings"} <= set(factors["name"])
    means = factors[factors["name"] == "scaling.mean"].set_index("feature")["values"]
    np.testing.assert_allclose(np.concatenate(means[NAMES].tolist()), VALUES.mean(axis=0))

    metrics = read_delta(folder / "store/metrics")
    assert len(metrics.query("name == 'loss' and split == 'all'")) == run.row.epochs > 0

    embeddings = read_delta(folder / "store/embeddings").sort_values("id")
    codes = np.stack(embeddings["embedding"])
    assert codes.dtype == np.float32 and embeddings["churned"].tolist() == list(VALUES[:, 0] > 1)
    output = read_delta(folder / "out").sort_values("id")
    assert list(output) == [
        "id",
        "factor_1",
        "factor_2",
        "factor_3",
        "error",
        "run_id",
        "top_factor",
        "anomaly_score",
    ]
    np.testing.assert_array_equal(output.iloc[:, 1:4], codes)


def test_profiles_hold_the_means_of_the_segments_in_the_output(trained):
    run, folder, _ = trained
    segment = read_delta(folder / "out").sort_values("id")["top_factor"].to_numpy()
    rows = pd.DataFrame(VALUES, columns=NAMES).assign(churned=VALUES[:, 0] > 1).groupby(segment)
    profiles = read_delta(folder / "store/profiles").sort_values("factor")
    means = profiles.pivot(index="factor", columns="feature", values="value")
    np.testing.assert_allclose(means[NAMES], rows.mean()[NAMES], atol=1e-5)
    factors = profiles.query("rank == 1")
    assert list(factors["name"]) == ["factor_1", "factor_2", "factor_3"]
    np.testing.assert_allclose(factors["share"], rows.size() / 400)
    first = factors.iloc[0]
    assert str(run).startswith(f"factor_1  {first['description']} ({first['share']:.1%} of rows")
    assert str(run).splitlines()[0].endswith(f"; {rows.mean()['churned'][1]:.0%} churned=true")
    assert f"keep {1 - run.row.relative_error**2:.1%} of the scaled table's variance" in str(run)


def test_the_model_loads_back_and_gives_the_stored_embeddings(spark, trained):
    run, folder, _ = trained
    store, source = Store(folder / "store"), spark.read.parquet(str(folder / "table.parquet"))
    stored = embedding_of(store.embeddings())
    np.testing.assert_allclose(embedding_of(store.model().transform(source)), stored, atol=1e-4)
    table = pd.read_parquet(folder / "table.parquet")
    served = load_estimator(folder / "store")
    np.testing.assert_allclose(served.transform(table), stored, atol=1e-4)
    scaled = (VALUES - VALUES.mean(axis=0)) / VALUES.std(axis=0)
    rebuilt = served.inverse_transform(stored)
    residual = (rebuilt[:, :-1] - VALUES) / VALUES.std(axis=0)
    assert run.row.relative_error == pytest.approx(
        np.linalg.norm(residual) / np.linalg.norm(scaled), 1e-4
    )
    assert set(rebuilt[:, -1]) == {5.0}

    folded = np.stack(store.folded().toPandas().sort_values("id")["folded"])
    scaled = np.hstack([scaled, np.zeros((400, 1))])
    np.testing.assert_allclose(folded, np.hstack([scaled.clip(0), (-scaled).clip(0)]), atol=1e-5)


def test_the_log_tells_what_happened(trained):
    run, folder, log = trained
    for expected in ("'shop_id'", "'note'", "directly", "Epoch 1", "factor_3", "Stopped", "'flat'"):
        assert expected in log
    assert str(folder / "store") in log and f"{run.row.relative_error:.4f}" in log


def test_a_csv_without_ids_is_numbered_in_file_order(spark, tmp_path):
    table = pd.DataFrame(VALUES, columns=NAMES).assign(plan=np.where(VALUES[:, 0] > 1, "a", "b"))
    table.loc[5, "x7"] = 1e4
    table.to_csv(tmp_path / "t.csv", index=False)
    place = ["--input", str(tmp_path / "t.csv"), "--store", str(tmp_path / "s")]
    main(["train", *place, *FLAGS, "--features", "x*", "--exclude", "x1", "--categorical", "pl?n"])
    served = load_estimator(tmp_path / "s")
    assert list(served.loadings_) == ["x0", *NAMES[2:], "plan=b"]
    stored = embedding_of(Store(tmp_path / "s").embeddings(), "row_id")
    np.testing.assert_allclose(stored, served.transform(table), atol=1e-4)


def test_a_catalog_store_takes_odd_and_several_ids(spark):
    table = with_ids(VALUES).rename(columns={"id": "net sales (€)", "x0": "a.b"})
    table.insert(0, "back`tick", "007")
    table.loc[5, "x7"] = 1e4
    ids = ["back`tick", "net sales (€)"]
    run = nmfspark.train(
        as_frame(spark, table),
        store="spark_catalog.odd",
        scale="standard",
        output="odd.out",
        id=ids,
        k=2,
        options=QUICK,
    )
    assert "handful of rows give most of the variance of 'x7'" in str(run)
    output = spark.table("odd.out").toPandas().sort_values(ids, ignore_index=True)
    pd.testing.assert_frame_equal(output[ids], table[ids])
    assert run.store.embeddings().columns == [*ids, "embedding", "error", "run_id"]
    assert run.store.model().loadings.columns[0] == "a.b"


def test_long_form_trains_without_a_pivot(spark, tmp_path):
    counts = np.random.default_rng(0).poisson(planted(60, 12).clip(0)) + np.eye(60, 12, dtype=int)
    counts[:, 0] += 1
    cells = pd.DataFrame(np.argwhere(counts), columns=["doc", "term"])
    cells = cells.assign(n=counts[counts > 0], topic=cells["doc"] % 2)
    cells.to_parquet(tmp_path / "long.parquet")
    run = nmfspark.train(
        tmp_path / "long.parquet", store=tmp_path / "s", long="doc,term,n", label="topic",
        exclude="1?", where="doc < 50", scale="none", k=2, options=QUICK,
    )  # fmt: skip
    assert list(run.model.loadings) == [str(term) for term in range(10)]
    assert run.model.components.shape == (2, 10)  # counts are never negative
    folded = run.store.folded().toPandas().sort_values("doc")
    np.testing.assert_allclose(np.stack(folded["folded"]), counts[:50, :10], rtol=1e-5)
    assert folded["topic"].tolist() == [0, 1] * 25


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"id": [None, None, 5, 5, 5, *range(6, 401)]}, {}, "null in 2 row.*1 value.*3 rows"),
        ({"id": [*range(399), 7]}, {}, "such as 7, are shared by 2 rows"),
        ({"x1": np.inf}, {}, "Infinity in 'x1': 400 cell"),
        ({}, {"where": "id < 0"}, "0 rows"),
        ({}, {"where": "idd < 0"}, "--where"),
        ({"plan": "a"}, {"where": "id < 0", "categorical": "plan"}, "0 rows"),
        ({}, {"long": "id,x0,x1", "label": "x1"}, "neither can also be the ROW or the label"),
        ({}, {"k": 9}, "k is 9"),
        ({}, {"features": "x9*"}, r"Unknown column 'x9\*'"),
        ({"error": 1}, {"label": "error"}, "column of its own named 'error'"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(
    spark, tmp_path, change, settings, message
):
    frame = as_frame(spark, with_ids(VALUES).assign(**change))
    with pytest.raises(InputError, match=message):
        nmfspark.train(frame, store=tmp_path / "s", output=tmp_path / "o", id="id", **settings)
    assert not list(tmp_path.iterdir())


def test_a_tables_own_row_id_is_its_id(spark, tmp_path):
    frame = as_frame(spark, with_ids(VALUES).assign(Row_ID=7))
    with pytest.raises(InputError, match="'Row_ID' repeats"):
        nmfspark.train(frame, store=tmp_path / "s")


def test_a_filter_that_fails_on_a_row_is_named(spark, tmp_path):
    frame = as_frame(spark, with_ids(VALUES).assign(plan="gold"))
    with (
        temporary_conf(spark, {"spark.sql.ansi.enabled": True}),
        pytest.raises(InputError, match=r"'gold'.*--where"),
    ):
        nmfspark.train(frame, store=tmp_path / "s", where="plan = 1")


def test_what_is_not_ours_is_never_overwritten(spark, tmp_path):
    frame = as_frame(spark, with_ids(VALUES))
    frame.write.format("delta").save(str(tmp_path / "theirs/runs"))
    (tmp_path / "files").mkdir()
    (tmp_path / "files/notes.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    for store, output in [
        ("theirs", "o"), ("theirs/runs", "o"), ("files", "o"),
        ("s", "theirs/runs"), ("s", "files"), ("s", "files/notes.txt"), ("s", "s/embeddings"),
    ]:  # fmt: skip
        with pytest.raises(InputError, match="holds"):
            nmfspark.train(frame, store=tmp_path / store, output=tmp_path / output, id="id")
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("name", "flags", "shape"),
    [
        ("student-mat.csv", "--label G3", (395, 15)),
        ("pd_speech_features.csv", "--label class", (756, 753)),
        ("winequality-red.csv", "--label quality", (1599, 11)),
        ("arrhythmia.data", "--label c280", (452, 279)),
        ("bbc-terms.parquet", "--long doc,term,count --label topic --scale none", (2225, 9635)),
    ],
)
def test_real_tables_train_as_they_come(spark, data_dir, tmp_path, name, flags, shape):
    main(["train", "--input", str(data_dir / name), "--store", str(tmp_path), *flags.split()])
    run = read_delta(tmp_path / "runs").iloc[0]
    assert (run["rows"], run["features"]) == shape and run["relative_error"] < 0.95
