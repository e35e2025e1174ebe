"""Every name that the first release's README, docs and notebooks show still works."""

import ast
import inspect
import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

import nmfspark
from nmfspark import methods, report
from nmfspark.cli import COMMANDS
from nmfspark.options import options_of
from nmfspark.workflows.evaluation_summary import Evaluation
from nmfspark.workflows.summary import Run

COMMIT = "d8813db"
# What the examples' variables and attributes hold.
VARIABLES = {
    "nmfspark": nmfspark,
    "report": report,
    "reducer": methods.N2MFN2(1).fit(np.eye(3)),
    "model": nmfspark.ReducerModel,
    "store": nmfspark.Store,
    "evaluation": Evaluation,
    **dict.fromkeys(["run", "first", "refit"], Run),
}
PUBLIC = {n: getattr(home, n) for home in (nmfspark, methods, report) for n in home.__all__}
NOT_OURS = {"model.predict"}  # MLflow's model


@cache
def released(*paths):
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=Path(__file__).parents[2]).decode()

    files = git("ls-tree", "-r", "--name-only", COMMIT, *paths).split()
    return [git("show", f"{COMMIT}:{file}") for file in files if file.endswith(("md", "py"))]


def table_rows(text):
    return [
        [cell.strip(" `") for cell in line.split("|")[1:]]
        for line in re.findall(r"^\| `.*", text, re.MULTILINE)
    ]


def reference_section(title):
    return table_rows(released("docs/reference.md")[0].split(f"## {title}\n")[1].split("\n## ")[0])


def examples():
    """Each notebook, Python block and call in backquotes."""
    pages = "\n".join(released("README.md", "docs") + released("notebooks"))
    pages = pages.replace("# MAGIC ", "")
    yield from released("notebooks")
    yield from re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
    yield from re.findall(r"`([\w.]+\([^`\n]*\)|(?:nmfspark|model|run)\.[\w.]+)`", pages)


def resolve(node):
    """The object of ours that `node` names, or None. A name that has gone raises an error."""
    if isinstance(node, ast.Name):
        return (VARIABLES | PUBLIC).get(node.id)
    if not isinstance(node, ast.Attribute) or ast.unparse(node) in NOT_OURS:
        return None
    owner = resolve(node.value)
    if not any(owner is known for known in [*VARIABLES.values(), *PUBLIC.values()]):
        return None
    if node.attr in getattr(owner, "__dataclass_fields__", ()):
        return node.attr
    found = getattr(owner, node.attr)
    return VARIABLES.get(node.attr, found)


def test_the_examples_names_and_keywords_exist():
    calls = set()
    for node in (node for example in examples() for node in ast.walk(ast.parse(example))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("nmfspark"):
            exec(ast.unparse(node), {})
        resolve(node)
        if isinstance(node, ast.Call) and (function := resolve(node.func)):
            keywords = {keyword.arg for keyword in node.keywords}
            assert keywords <= set(inspect.signature(function).parameters), ast.unparse(node)
            calls.add(function.__name__)
    assert calls >= {"train", "Reducer", "N2MFN2", "row_errors", "prune", "from_long", "read_run"}


def test_the_plots_exist():
    plots = set(re.findall(r"\b(?:plot|read)_[a-z_]+", released("docs/report.md")[0]))
    assert len(plots) == 13 and plots <= set(report.__all__)


def test_the_commands_take_their_flags():
    rows = reference_section("Commands")
    commands = [name for name, *_ in rows if not name.startswith("--")]
    assert len(commands) == 7
    for flag, owners, *_ in rows[len(commands) :]:
        name = {"--option": "options"}.get(flag, flag[2:].replace("-", "_"))
        for command in commands if owners == "all" else owners.split(", "):
            assert name in options_of(COMMANDS[command].settings), (command, flag)


def test_the_reducer_has_its_parameters():
    names = [name for name, *_ in reference_section("Reducer")]
    assert len(names) == 13
    assert set(names) <= {param.name for param in nmfspark.Reducer().params}


def test_the_methods_have_their_classes_and_options():
    pages = "\n".join(released("docs/methods.md", "docs/models.md"))
    classes = {}
    for names, class_names in re.findall(r"\| (`[a-z][^|]*) \| (`[A-Z][^|]*) \|", pages):
        for name, class_name in zip(
            *(re.findall("`(.+?)`", cell) for cell in (names, class_names))
        ):
            classes[name] = getattr(methods, class_name)
    assert len(classes) == 33
    for name, estimator in classes.items():
        assert estimator.method.name == name
        assert {"n_components", "scale", "categorical", "random_state"} <= {
            *estimator().get_params()
        }
    for option, owners, *_ in reference_section("Options of methods"):
        for name in classes if owners == "all" else owners.split(", "):
            assert option in classes[name]().get_params(), (name, option)
