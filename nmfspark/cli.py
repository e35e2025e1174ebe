"""The `nmfspark` command: flags and a config file become the arguments of a workflow."""

from __future__ import annotations

import argparse
import logging
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import yaml

from nmfspark.errors import InputError, needs_extra, unknown_name
from nmfspark.locations import redact
from nmfspark.methods.registry import METHODS, method_class
from nmfspark.options import flag, options_of
from nmfspark.workflows.evaluate_settings import EvaluateSettings
from nmfspark.workflows.export_settings import ExportSettings
from nmfspark.workflows.maintenance_settings import NameSettings, PromoteSettings, PruneSettings
from nmfspark.workflows.report_settings import ReportSettings
from nmfspark.workflows.settings import StoreSettings, TrainSettings, TransformSettings


class Command(NamedTuple):
    settings: type[StoreSettings]
    module: str  # under nmfspark.workflows; its function has the command's name
    help: str


COMMANDS = {
    "train": Command(TrainSettings, "train", "Fit a model to a table, into a store."),
    "transform": Command(TransformSettings, "transform", "Score a table with a run."),
    "evaluate": Command(EvaluateSettings, "evaluate", "Compare methods and values of k."),
    "report": Command(ReportSettings, "report", "Write a page on a run or evaluation."),
    "export": Command(ExportSettings, "export", "Print a run's model as one SQL SELECT."),
    "runs": Command(StoreSettings, "maintenance", "List a store's finished runs."),
    "name": Command(NameSettings, "maintenance", "Name a run's factors."),
    "promote": Command(PromoteSettings, "maintenance", "Choose the run that scoring uses."),
    "prune": Command(PruneSettings, "maintenance", "Remove old runs and free their files."),
}


def main(argv: Sequence[str] | None = None) -> None:
    """Returns on success rather than exiting, which Databricks would count as a failure."""
    try:
        with _stopping_on_signals():
            _run(list(sys.argv[1:] if argv is None else argv))
    except InputError as error:
        print(f"nmfspark: {redact(str(error))}", file=sys.stderr)
        raise SystemExit(2) from None


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    """On Ctrl-C or SIGTERM, let the job clean up, and then exit with one line."""

    def exit_(number: int) -> NoReturn:
        print(f"nmfspark: Stopped by {signal.Signals(number).name}.", file=sys.stderr)
        raise SystemExit(128 + number) from None

    def stop(number: int, frame: object) -> NoReturn:
        logging.disable()  # py4j logs a traceback for an interrupted call
        stack.callback(logging.disable, logging.NOTSET)
        stack.callback(exit_, number)  # in place of whatever error the interruption causes
        signal.signal(number, signal.SIG_DFL)  # a second signal does not wait
        raise KeyboardInterrupt

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, stop) or signal.SIG_DFL)
        yield


def _task(command: str) -> None:
    main([command, *sys.argv[1:]])


# Entry points for Databricks wheel tasks, whose named parameters arrive as --name=value.
train_task = partial(_task, "train")
transform_task = partial(_task, "transform")
prune_task = partial(_task, "prune")


def _run(argv: list[str]) -> None:
    parser = _parser()
    if argv and not argv[0].startswith("-") and argv[0] not in (*COMMANDS, "methods"):
        raise unknown_name("command", argv[0], [*COMMANDS, "methods"])
    arguments, extras = parser.parse_known_args(argv)
    given = vars(arguments)
    name = given.pop("command")
    if name in (None, "methods"):
        print(_methods_help(given["method"]) if name else parser.format_help())
        return
    command = COMMANDS[name]
    if extras and extras[0].startswith("-"):
        flags = [*map(flag, options_of(command.settings)), "--config"]
        raise unknown_name(
            "flag", extras[0].partition("=")[0], (f.replace("options", "option") for f in flags)
        )
    if extras:
        raise InputError(
            f"{extras[0]!r} follows no flag. Separate a list's items with commas alone."
        )
    config = _read_config(given.pop("config")) if "config" in given else {}
    if "options" in given:
        options = _compared(given["options"]) if name == "evaluate" else dict(given["options"])
        given["options"] = dict(config.get("options") or {}) | options
    if "names" in given:
        given["names"] = dict(given["names"])
    # A list flag that is given twice adds to the list.
    lists = {key: texts for key, texts in given.items() if isinstance(texts, list)}
    chosen = config | given | {key: ",".join(filter(None, texts)) for key, texts in lists.items()}
    if "input" in options_of(command.settings) and not chosen.get("input"):
        raise InputError("--input is required: a table name, or a file, folder or glob.")
    command.settings.of(chosen)  # refuse bad settings before the slow import of pyspark
    with needs_extra("spark", "pyspark"):
        workflow = getattr(import_module(f"nmfspark.workflows.{command.module}"), name)
    workflow(**chosen)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def _parser() -> _Parser:
    parser = _Parser(prog="nmfspark", description="Reduce a table to a few factors, on Spark.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, command in COMMANDS.items():
        sub = commands.add_parser(
            name,
            help=command.help,
            description=command.help,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        sub.add_argument("--config", metavar="FILE", help="YAML settings, which flags override.")
        for setting, declared in options_of(command.settings).items():
            text = declared.described.replace("%", "%%")
            if setting == "options":
                text += " Repeat it for several; `nmfspark methods NAME` lists them."
                shape: str | None = "[METHOD.]NAME=VALUE"
                sub.add_argument(
                    "--option", dest=setting, action="append", type=_pair, metavar=shape, help=text
                )
            elif setting == "names":
                sub.add_argument(setting, nargs="+", type=_pair, metavar="NUMBER=NAME", help=text)
            elif declared.kind is bool:  # a value is allowed, for schedulers that must give one
                sub.add_argument(
                    flag(setting), nargs="?", const=True, metavar="true|false", help=text
                )
            else:
                action, shape = ("append", "A,B") if declared.many else ("store", None)
                sub.add_argument(flag(setting), action=action, metavar=shape, help=text)
    methods = commands.add_parser("methods", help="List the methods, or one method's options.")
    methods.add_argument("method", nargs="?")
    return parser


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} should be NAME=VALUE")
    return name.strip(), value


def _compared(pairs: list[tuple[str, str]]) -> dict[str, list[list[str]]]:
    """For `evaluate`, an option that is given again adds to the values that are compared."""
    values: dict[str, list[list[str]]] = {}
    for name, text in pairs:
        values.setdefault(name, []).append([item.strip() for item in text.split(",")])
    return values


def _read_config(path: str) -> dict[str, Any]:
    try:
        config = yaml.safe_load(Path(path).read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        # YAML's own text quotes the line, which may hold a credential.
        mark = getattr(error, "problem_mark", None)
        reason = (
            f"it is not YAML at line {mark.line + 1}" if mark else getattr(error, "strerror", error)
        )
        raise InputError(f"Cannot read --config {path}: {reason}.") from None
    if not isinstance(config, dict) or not isinstance(config.get("options") or {}, dict):
        raise InputError(
            f"--config {path}, and its options, must be lines of the form name: value."
        )
    return {str(name).replace("-", "_"): value for name, value in config.items()}


def _methods_help(name: str | None) -> str:
    def title(name: str) -> str:
        return f"{name:<21}{(method_class(name).__doc__ or '').strip().splitlines()[0]}"

    if name is None:
        return "\n".join(map(title, METHODS))
    options = options_of(method_class(name)).items()
    return "\n".join([title(name), *(f"  {key:<19}{each.described}" for key, each in options)])
