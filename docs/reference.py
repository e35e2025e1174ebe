"""Writes docs/reference.md and the API's stubs from the declarations of flags and options.

The stubs have no module of the same name, so they hide no source from mypy.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from textwrap import indent
from typing import Any

import nmfspark
from nmfspark.cli import COMMANDS
from nmfspark.methods.registry import METHODS, method_class
from nmfspark.options import Option, flag, options_of
from nmfspark.sklearn.estimator import SHARED_PARAMETERS, estimator_class
from nmfspark.spark.params import PARAMETERS, BaseParams

ROOT = Path(__file__).parents[1]
STUB_HEADER = """# `make reference` writes this file from the options' declarations. Do not edit it.
# fmt: off
# ruff: noqa
from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

"""


def shared(owners: dict[str, dict[str, Option]]) -> list[tuple[str, str, str]]:
    """Each distinct option once, with everything that has it."""
    found = defaultdict(list)
    for owner, options in owners.items():
        for name, declared in options.items():
            found[name, declared.described].append(owner)
    return [
        (name, "all" if len(names) == len(owners) else ", ".join(names), text)
        for (name, text), names in found.items()
    ]


def table(header: list[str], rows: list[tuple[str, ...]]) -> str:
    cells = [header, ["---"] * len(header)]
    cells += [[f"`{name}`", *(text.replace("*", r"\*") for text in rest)] for name, *rest in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def parameter_table(options: dict[str, Option]) -> str:
    return table(["Parameter", "Meaning"], [(name, o.described) for name, o in options.items()])


def page() -> str:
    commands = {name: options_of(command.settings) for name, command in COMMANDS.items()}
    spelt = {"options": "--option", "names": "NUMBER=NAME"}
    flags = [(spelt.get(name, flag(name)), *rest) for name, *rest in shared(commands)]
    methods = {name: options_of(method_class(name)) for name in METHODS}
    return f"""# Reference

`make reference` writes this page from the code.

## Commands

{table(["Command", "Does"], [(name, command.help) for name, command in COMMANDS.items()])}

A flag is also a key of `--config FILE` (YAML), which flags override, and a keyword of the
Python function, with `_` for `-`. Lists are comma-separated. `--option [METHOD.]NAME=VALUE` may be
repeated, and is the mapping `options` elsewhere.

{table(["Flag", "Commands", "Meaning"], flags)}

## Reducer

{parameter_table(PARAMETERS)}

## scikit-learn estimators

Each takes these, and its method's options.

{parameter_table(SHARED_PARAMETERS)}

## Options of methods

`nmfspark methods NAME` prints one method's.

{table(["Option", "Methods", "Meaning"], sorted(shared(methods), key=lambda row: row[0]))}
"""


def docstring(owner: Any) -> str:
    return indent(f'r"""{inspect.getdoc(owner)}\n"""\n', "    ")


def parameter(declared: inspect.Parameter) -> str:
    if declared.name == "self":
        return "self"
    default = "" if declared.default is declared.empty else f" = {declared.default!r}"
    stars = "**" if declared.kind == declared.VAR_KEYWORD else ""
    return f"{stars}{declared.name}: {declared.annotation}{default}"


def function_stub(function: Callable[..., Any]) -> str:
    signature = inspect.signature(function)
    given = list(signature.parameters.values())
    parts = [parameter(each) for each in given if each.kind != each.KEYWORD_ONLY]
    if keywords := [parameter(each) for each in given if each.kind == each.KEYWORD_ONLY]:
        parts = ["\n    " + ",\n    ".join([*parts, "*", *keywords]) + ",\n"]
    head = f"def {function.__name__}({', '.join(parts)}) -> {signature.return_annotation}:"
    return f"{head}\n{docstring(function)}\n"


def sklearn_stub() -> str:
    """Not dataclasses: mypy lets one take any keyword if its base, scikit-learn's, is untyped."""
    text = "from numpy.random import RandomState\n"
    text += "from nmfspark.sklearn.estimator import Estimator\n"
    for made in map(estimator_class, METHODS):
        first, *rest = map(parameter, inspect.signature(made).parameters.values())
        parameters = indent(",\n".join(["self", first, "*", *rest]), " " * 8)
        text += f"\nclass {made.__name__}(Estimator):\n{docstring(made)}"
        text += f"    def __init__(\n{parameters},\n    ) -> None: ...\n"
    return text


def spark_stub() -> str:
    body = "".join(f"{name}: Param[Any]\n" for name in PARAMETERS) + "\n"
    for name, member in vars(BaseParams).items():
        if name.startswith(("__init__", "get", "set")) and name != "set":
            body += function_stub(member)
    return (
        "# mypy: disable-error-code=override\n"
        "from pyspark.ml.param import Param\nfrom typing_extensions import Self\n"
        "from nmfspark.spark.params import BaseParams\n\n"
        f"class ReducerParams(BaseParams):\n{indent(body, '    ')}"
    )


def jobs_stub() -> str:
    """The public functions of `workflows` that take a command's flags."""
    public = [getattr(nmfspark, name) for name in nmfspark.__all__]
    jobs = [each for each in public if each.__module__.startswith("nmfspark.workflows.")]
    text = "from nmfspark.workflows.inputs import Data\n"
    for job in jobs:
        result = inspect.signature(job).return_annotation
        if home := inspect.unwrap(job).__globals__.get(result):
            text += f"from {home.__module__.partition('._')[0]} import {result}\n"
    return text + "\n" + "".join(map(function_stub, jobs))


def generated_files() -> dict[Path, str]:
    stubs = {"sklearn": sklearn_stub(), "spark": spark_stub(), "workflows": jobs_stub()}
    return {ROOT / "docs/reference.md": page()} | {
        ROOT / "nmfspark" / package / "signatures.pyi": f"{STUB_HEADER}{text.rstrip()}\n"
        for package, text in stubs.items()
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
