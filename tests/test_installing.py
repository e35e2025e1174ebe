"""The package works once installed, away from the checkout. Its dependencies are the suite's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from tests.tables import QUICK_SPARK, planted, with_ids

ROOT = Path(__file__).parents[1]
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
# The installed command, three times in one process, since starting a JVM takes most of the time.
COMMANDS = f"""
import contextlib, os, runpy, sys
from nmfspark.spark.runtime.session import spark_session

def nmfspark(line):
    sys.argv = ["nmfspark", *line.split()]
    with contextlib.suppress(SystemExit):
        runpy.run_path("site/bin/nmfspark", run_name="__main__")

with spark_session("installed", settings={QUICK_SPARK!r}):
    nmfspark("train --input t.parquet --id id --k 2 --store store")
    nmfspark("report --store store --report page.html")
    with open("scores.sql", "w") as file, contextlib.redirect_stdout(file):
        nmfspark("export --store store --dialect duckdb")
files = [m.__file__ for name, m in sys.modules.items() if name.startswith("nmfspark")]
assert all(file.startswith(os.path.abspath("site")) for file in files), files
"""


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *arguments, *OFFLINE], check=True)


def wheel(folder):
    """Built from a copy, so that no earlier build's files get in."""
    shutil.copytree(ROOT / "nmfspark", folder / "nmfspark")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    pip("wheel", "--wheel-dir", folder, folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, git_url])
def test_train_report_and_export_run_outside_the_checkout(source, tmp_path):
    pip("install", "--no-compile", "--target", tmp_path / "site", source(tmp_path / "build"))
    (rows := with_ids(planted(60, 4))).to_parquet(tmp_path / "t.parquet")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", COMMANDS], cwd=tmp_path, env=environment, check=True)
    assert "factor_2" in (tmp_path / "page.html").read_text()
    with duckdb.connect() as database:
        scored = database.register("t", rows).execute((tmp_path / "scores.sql").read_text()).df()
    assert len(scored) == 60 and set(scored["top_factor"]) == {1, 2}
