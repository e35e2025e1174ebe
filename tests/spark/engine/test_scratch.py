from pathlib import Path

from nmfspark.spark.engine.scratch import scratch_folder


def test_a_job_removes_a_killed_jobs_rows_and_spares_all_else(tmp_path):
    killed, running, new = (tmp_path / f"spark-{n}/userFiles-{n}" for n in range(3))
    for folder in (killed / "nmfspark-a", killed / "other", running, new):
        folder.mkdir(parents=True)
    for name in ("nmfspark-a/rows", "other/rows", "nmfspark-0.1.0.whl"):
        (killed / name).touch()
    with scratch_folder(running) as in_use:
        Path(in_use, "rows").touch()
        with scratch_folder(new):
            assert Path(in_use, "rows").exists()
    left = {str(path.relative_to(tmp_path)) for path in tmp_path.glob("*/*/*")}
    assert left == {"spark-0/userFiles-0/other", "spark-0/userFiles-0/nmfspark-0.1.0.whl"}
