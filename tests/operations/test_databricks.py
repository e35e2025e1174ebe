"""The notebooks and the bundle, run as Databricks would run them, but on local Spark."""

import ast
import re
import shlex
import sys
from importlib import metadata
from string import Template
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import yaml
from matplotlib.figure import Figure

from nmfspark import Store
from tests.operations.drivers import ROOT
from tests.operations.nights import assert_output_is_current, change_source, save_source
from tests.operations.platforms import as_serverless
from tests.tables import read_delta

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.py"))
BUNDLE = (ROOT / "conf/databricks.yml").read_text()


def run_notebook(path, spark):
    """Run each Python and SQL cell. Returns the variables, and all that was shown."""
    header, _, body = path.read_text().partition("\n")
    assert header == "# Databricks notebook source"
    shown, widgets = [], {}

    def display(item):
        if isinstance(item, Figure):
            item.draw_without_rendering()
        elif hasattr(item, "sparkSession"):
            assert item.limit(1000).collect()
        shown.append(item)

    def declare(name, default, *choices_and_label):
        widgets.setdefault(name, default)

    inputs = SimpleNamespace(text=declare, dropdown=declare, get=widgets.__getitem__)
    dbutils = Mock(["notebook"], widgets=inputs)
    context = dbutils.notebook.entry_point.getDbutils().notebook().getContext()
    context.notebookPath().get.return_value = f"/Users/o'neil/my nmf/notebooks/{path.stem}"
    variables = {"spark": spark, "dbutils": dbutils}
    variables |= {"display": display, "displayHTML": shown.append}
    for number, cell in enumerate(body.split("# COMMAND ----------"), 1):
        if magic := "\n".join(re.findall(r"^# MAGIC ?(.*)", cell, re.MULTILINE)):
            assert magic.startswith(("%md", "%pip", "%sql"))
            if magic.startswith("%pip"):
                command = shlex.split(Template(magic).substitute(variables))
                assert command == ["%pip", "install", "/Workspace/Users/o'neil/my nmf"]
            if magic.startswith("%sql"):
                display(spark.sql(magic.removeprefix("%sql")))
            continue
        tree, name = ast.parse(cell), f"{path.name}, cell {number}"
        last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, name, "exec"), variables)
        value = last and eval(compile(ast.Expression(last.value), name, "eval"), variables)
        if value is not None:
            display(value)
    return variables, shown


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_notebook_runs(spark, path):
    variables, shown = run_notebook(path, spark)
    assert any(isinstance(item, Figure) for item in shown)
    if path.stem == "nightly_scoring":
        modes = [variables[night].mode for night in ("first_night", "second_night", "after_refit")]
        assert modes == ["full", "incremental", "full"]
        assert variables["refit"].row.parent_run_id == variables["first"].run_id


@pytest.mark.operations
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_with_the_refusals_of_serverless(connect, path):
    def figures(spark):
        with as_serverless(spark):
            return sum(isinstance(item, Figure) for item in run_notebook(path, spark)[1])

    assert connect(figures) > 0


def bundle_jobs(**variables):
    """As the makers' own types, which refuse an unknown field or a wrong type."""
    from databricks.bundles.jobs import Job

    declared = yaml.safe_load(BUNDLE)["variables"]
    values = {name: variables.get(name) or each["default"] for name, each in declared.items()}
    text = re.sub(r"\$\{var\.(\w+)\}", lambda found: f'"{values[found[1]]}"', BUNDLE)
    jobs = yaml.safe_load(text)["resources"]["jobs"]
    return {name: Job.from_dict(job) for name, job in jobs.items()}


def run_wheel_task(task, wheel, monkeypatch):
    """Databricks looks the entry point up by name, and calls it with `sys.argv` set."""
    (package,) = metadata.distributions(name=task.package_name, path=[str(wheel)])
    (entry,) = (each for each in package.entry_points if each.name == task.entry_point)
    flags = [f"--{name}={value}" for name, value in task.named_parameters.items()]
    flags = [flag.replace("{{job.run_id}}", "1041") for flag in flags]
    monkeypatch.setattr(sys, "argv", [task.package_name, *flags])
    assert entry.load()() is None


def test_the_bundles_jobs_are_valid_and_scheduled():
    jobs = bundle_jobs(input="main.crm.customers", id="id")
    assert list(jobs) == ["refit", "score"]
    assert yaml.safe_load(BUNDLE)["artifacts"]["wheel"]["dynamic_version"] is True
    for job in jobs.values():
        assert len(job.schedule.quartz_cron_expression.split()) == 6
        assert {task.environment_key for task in job.tasks} == {job.environments[0].environment_key}


@pytest.mark.operations
def test_the_bundles_tasks_return_and_leave_the_session_running(
    spark, package_zip, tmp_path, monkeypatch
):
    source = save_source(spark, tmp_path / "source")
    places = {"input": source, "store": tmp_path / "store", "output": tmp_path / "out"}
    jobs = bundle_jobs(**places, id="id", k=3)
    (train, prune), (transform,) = jobs["refit"].tasks, jobs["score"].tasks
    for task in [train, train, prune, transform]:  # with a retry
        run_wheel_task(task.python_wheel_task, package_zip, monkeypatch)
    change_source(spark, f"delta.`{source}`")
    run_wheel_task(transform.python_wheel_task, package_zip, monkeypatch)

    assert [run.run_id for run in Store(places["store"], spark).runs().collect()] == ["refit-1041"]
    scorings = read_delta(tmp_path / "store/scorings").sort_values("scored_at")
    assert scorings["mode"].tolist() == ["full", "incremental"]
    assert_output_is_current(*places.values())
