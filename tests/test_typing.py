"""What mypy, editors and `help()` see of the API."""

import inspect
import os
import pydoc
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nmfspark
from docs.reference import generated_files
from nmfspark import methods

ROOT = Path(__file__).parents[1]
RIGHT = """
from pathlib import Path

import numpy as np
from pyspark.sql import DataFrame

from nmfspark import Reducer, ReducerModel, Store, evaluate, train, transform, write_report
from nmfspark.methods import N2MFN2, PCA

df: DataFrame
model: ReducerModel = Reducer(method="nmf", k="auto", inputCols=["a"]).setSeed(1).fit(df)
column: str = model.setOutputCol("codes").getOutputCol()
codes: np.ndarray = N2MFN2(3, max_epochs=5, random_state=0).fit(np.eye(4)).transform(np.eye(4))
shares: np.ndarray = PCA(0.99).fit(codes).explained_variance_ratio_
run_id: str = train(df, store=Path("store"), id="id", k=3).run_id
transform("rows.parquet", store="store", output="scores", incremental=True, max_drift=2)
evaluate(df, store="store", k=[2, 5], methods=["pca"]).ranking.head()
page: Path = write_report(store="store")
rows: DataFrame = Store("store").model(run_id).transform(df)
"""
WRONG = {
    'Reducer(inputColumns=["a"])': 'Unexpected keyword argument "inputColumns"',
    "N2MFN2(components=3)": 'Unexpected keyword argument "components"',
    'train(df, stor="store")': 'Unexpected keyword argument "stor"',
    "PCA(2, max_epochs=5)": 'Unexpected keyword argument "max_epochs"',
    'N2MFN2(2, max_epochs="many")': 'incompatible type "str"',
    "Reducer().setK(2.5)": 'incompatible type "float"',
    "model.getKay()": 'no attribute "getKay"',
    'Store("store").prune(kept=1)': 'Unexpected keyword argument "kept"',
    "from nmfspark import trian": 'no attribute "trian"',
}


@pytest.mark.parametrize("path", generated_files(), ids=lambda path: path.parent.name)
def test_the_generated_files_are_current(path):
    assert path.read_text("utf-8") == generated_files()[path], "run: make reference"


@pytest.fixture
def installed(tmp_path):
    """A folder with the wheel's files."""
    source = tmp_path / "source"
    shutil.copytree(ROOT / "nmfspark", source / "nmfspark")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--no-compile", "--target", tmp_path / "site", source], check=True)
    return tmp_path / "site"


@pytest.mark.slow
def test_mypy_accepts_right_calls_and_rejects_wrong_ones(tmp_path, installed):
    assert (installed / "nmfspark/py.typed").exists()
    (tmp_path / "user.py").write_text(RIGHT + "\n".join(WRONG))
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "user.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(installed)},
        capture_output=True,
        text=True,
    )
    errors = re.findall(r"^user.py:(\d+): error: (.*)", done.stdout, re.MULTILINE)
    expected = dict(enumerate(WRONG.values(), RIGHT.count("\n") + 1))
    assert {int(line) for line, _ in errors} == set(expected), done.stdout + done.stderr
    for line, message in expected.items():
        assert any(int(at) == line and message in text for at, text in errors), done.stdout


@pytest.mark.parametrize(
    "name", [*methods.__all__, "Reducer", "train", "transform", "evaluate", "write_report"]
)
def test_help_names_and_describes_every_parameter(name):
    public = getattr(methods if name in methods.__all__ else nmfspark, name)
    page = pydoc.render_doc(public, renderer=pydoc.plaintext).replace("|", " ")
    parameters = inspect.signature(public).parameters.values()
    assert len(parameters) > 2
    for parameter in parameters:
        assert parameter.kind != parameter.VAR_KEYWORD
        assert parameter.annotation is not parameter.empty
        assert parameter.name == "data" or re.search(rf"^ *{parameter.name}\n +\S", page, re.M)


@pytest.mark.parametrize("owner", [nmfspark.Store, nmfspark.ReducerModel, methods.PCA])
def test_every_public_method_has_a_docstring(owner):
    ours = [base for base in owner.__mro__ if base.__module__.startswith("nmfspark")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    members = [member for name in names if inspect.isroutine(member := getattr(owner, name))]
    assert members and [member for member in members if not inspect.getdoc(member)] == []
