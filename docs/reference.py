"""Prints docs/reference.md from the declarations of flags, parameters and options."""

from collections import defaultdict

from nmfspark.cli import COMMANDS
from nmfspark.methods.registry import METHODS, method_class
from nmfspark.options import Option, options_of
from nmfspark.spark.params import PARAMETERS
from nmfspark.workflows.settings import flag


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


def page() -> str:
    commands = {name: options_of(command.settings) for name, command in COMMANDS.items()}
    flags = [(flag(name).replace("options", "option"), *rest) for name, *rest in shared(commands)]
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

{table(["Parameter", "Meaning"], [(name, each.described) for name, each in PARAMETERS.items()])}

The scikit-learn estimators take `n_components`, `scale`, `categorical` and `random_state`,
and their method's options.

## Options of methods

`nmfspark methods NAME` prints one method's.

{table(["Option", "Methods", "Meaning"], sorted(shared(methods), key=lambda row: row[0]))}
"""


if __name__ == "__main__":
    print(page(), end="")
