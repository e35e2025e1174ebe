import json

import pytest

import nmfspark
from nmfspark import InputError
from nmfspark.credentials import recorded
from nmfspark.workflows.identity import changed_settings, settings_text
from nmfspark.workflows.settings import TrainSettings
from tests.tables import as_frame, planted, read_delta, with_ids


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("src = 's3a://KEY:7/hunter2@bucket/t'", "src = 's3a://bucket/t'"),
        ("t.`API_Key` != \"hunter2\" AND a = 'b'", "t.`API_Key` != \"***\" AND a = 'b'"),
        ("'hunter2' = t.db_password", "'***' = t.db_password"),
        ("token NOT IN ('it''s hunter2', 'x\\'y')", "token NOT IN ('***', '***')"),
        ("f('Server=db;Pwd=hunter2;A=1')", "f('Server=db;Pwd=***;A=1')"),
        ("aes_decrypt(f(a, ')'), 'hunter2') = 'b'", "aes_decrypt(f(a, '***'), '***') = 'b'"),
        ("u = 'jdbc:db://h?pwd=hunter2' AND a = 'b'", "u = 'jdbc:db' AND a = 'b'"),
    ],
)
def test_a_credential_is_left_out_and_still_tells_filters_apart(typed, shown):
    stored = recorded(typed)
    assert "hunter2" not in stored and stored.startswith(shown)
    assert stored != recorded(typed.replace("hunter2", "hunter3"))
    assert recorded(stored) == stored


def test_other_filters_are_stored_as_typed():
    typed = "tokens > 3 AND secret IS NULL AND pwd=other AND src = 's3a://bucket/t' AND a = 'b'"
    assert recorded(typed) == typed


def test_a_run_that_stored_its_filter_as_typed_has_the_same_settings():
    typed = "src = 's3a://KEY:7/hunter2@bucket/t'"
    now = settings_text(TrainSettings(store="s", where=typed))
    assert changed_settings(json.dumps(json.loads(now) | {"where": typed}), now) == []


@pytest.mark.slow
def test_no_table_page_or_message_holds_a_credential(spark, tmp_path, caplog):
    source, store, page = tmp_path / "source", tmp_path / "store", tmp_path / "page.html"
    rows = with_ids(planted(100)).assign(token="none", src="here")
    writer = as_frame(spark, rows).write.format("delta")
    writer.option("delta.enableChangeDataFeed", "true").save(str(source))
    where = "token != 'hunter2' AND src != 's3a://KEY:7/hunter2@bucket/t'"
    job = {"store": store, "where": where}
    caplog.set_level("INFO", "nmfspark")

    run = nmfspark.train(source, id="id", k=2, method="pca", output=tmp_path / "out", **job)
    job["output"] = tmp_path / "out"
    assert nmfspark.transform(source, incremental=True, **job).mode == "incremental"
    other = {"where": where.replace("hunter2", "hunter22")}
    assert nmfspark.transform(source, incremental=True, **job | other).mode == "full"
    shown = [str(run)]
    for fault in ["aes_decrypt(array(x0), 'hunter2') IS NULL", "x0 AS token = 'hunter2'"]:
        with pytest.raises(InputError, match="--where is not a valid") as refusal:
            nmfspark.transform(source, **job | {"where": fault})
        shown.append(str(refusal.value))
    nmfspark.write_report(store=store, report=page)
    nmfspark.evaluate(source, store=store, where=where, id="id", methods="pca", k=2)

    tables = {log.parent.name: read_delta(log.parent) for log in store.glob("*/_delta_log")}
    assert {"runs", "scorings", "evaluations"} <= tables.keys()
    shown += [str(table.to_dict("list")) for table in tables.values()]
    shown += [commit.read_text() for commit in tmp_path.glob("**/_delta_log/*.json")]
    shown += [r.getMessage() for r in caplog.records if r.name.startswith("nmfspark")]
    assert "s3a://bucket/t" in page.read_text()
    assert [text[:200] for text in [*shown, page.read_text()] if "hunter2" in text] == []
