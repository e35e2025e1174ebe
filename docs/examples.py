"""Run the examples in the README and the guides, and write their output and pictures back.

`make guides` runs every page, in one Spark session. A `sh` or `python` block is run, and a `yaml`
block is saved under the name on its first line. A `text` block right after one holds its output.
"""

import argparse
import io
import os
import re
import runpy
import shlex
import shutil
import sys
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from docs.picture import save_picture
from nmfspark import cli
from nmfspark.spark.runtime.session import spark_session
from tests.tables import QUICK_SPARK

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md"))]
DATA = Path(os.environ.get("NMFSPARK_DATA", ROOT.parent / "shared/data")).resolve()

# A block to run, and the block of its output if one follows at once.
EXAMPLE = re.compile(
    r"^```(?P<language>sh|python|yaml)\n(?P<code>(?:(?!```).*\n)*)```\n"
    r"(?:\n```text\n(?P<shown>(?:(?!```).*\n)*)```\n)?",
    re.MULTILINE,
)
PICTURE = re.compile(r"!\[[^\]]*\]\(([^)#]+)#?([^)]*)\)")
TABLE = re.compile(r"\bdata/([\w-]+\.\w+)")
SET_UP = ("make", "source", "pip")  # the environment that runs this has been through them
ERROR_PREFIX = "nmfspark: "


def run_page(text: str) -> str:
    """Run a page's examples in order, and return the page with the output that they gave."""
    variables: dict[str, object] = {}

    def run(example: re.Match[str]) -> str:
        language, code, shown = example.groups()
        output = io.StringIO()
        try:
            with redirect_stdout(output):
                if language == "python":
                    exec(code, variables)
                elif language == "yaml":
                    Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
                else:
                    run_shell(code, should_fail=ERROR_PREFIX in (shown or ""))
        except BaseException:
            print(code, output.getvalue(), sep="\n", file=sys.stderr)
            raise
        result = "" if shown is None else f"\n```text\n{as_shown(output.getvalue())}\n```\n"
        return f"```{language}\n{code}```\n{result}"

    return EXAMPLE.sub(run, text)


def run_shell(code: str, should_fail: bool) -> None:
    """Run the commands in this process, so that they share its Spark session."""
    for line in code.replace("\\\n", "").splitlines():
        match shlex.split(line, comments=True):
            case ["nmfspark", *arguments] if should_fail:
                with redirect_stderr(sys.stdout), suppress(SystemExit):
                    cli.main(arguments)
                    raise RuntimeError("The page shows an error, but the command succeeded.")
            case ["nmfspark", *arguments]:
                cli.main(arguments)
            case ["python", script, *arguments]:
                sys.argv = [script, *arguments]
                runpy.run_path(str(ROOT / script), run_name="__main__")
            case [program, *_] if program not in SET_UP:
                raise ValueError(f"Cannot run {line!r}.")


def as_shown(output: str) -> str:
    """With relative paths, and without the epochs, which on a terminal are a passing bar."""
    output = re.sub(rf"(file:/*)?{re.escape(os.getcwd())}/", "", output)
    lines = [line.rstrip() for line in output.splitlines() if not line.startswith("Epoch ")]
    return "\n".join(lines).strip("\n")


def take_pictures(page: Path) -> None:
    """A picture NAME.png is made from the NAME.png or NAME.html that the examples wrote."""
    for link, section in PICTURE.findall(page.read_text()):
        for source in Path().glob(f"{Path(link).stem}.*"):
            if source.suffix in (".png", ".html"):
                save_picture(source, page.parent / link, section)


def runnable(page: Path) -> bool:
    """Whether the tables that the page reads from data/ are there."""
    return all((DATA / name).exists() for name in TABLE.findall(page.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, default=PAGES)
    parser.add_argument("--into", type=Path, metavar="FOLDER", help="Work, and write pages, there.")
    arguments = parser.parse_args()
    pages = [page.resolve() for page in arguments.pages]
    if lacking := [page.name for page in pages if not runnable(page)]:
        parser.error(f"NMFSPARK_DATA lacks a table for {', '.join(lacking)}")
    folder = arguments.into or ROOT / "build/guides"
    if not arguments.into:
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)  # before the JVM starts, since it resolves the relative paths
    Path("data").symlink_to(DATA)
    with spark_session("nmfspark guides", settings=QUICK_SPARK):
        for page in pages:
            started = time.perf_counter()
            fresh = run_page(page.read_text())
            print(f"Ran {page.name} in {time.perf_counter() - started:.0f} s.")
            if arguments.into:
                Path(page.name).write_text(fresh)
            else:
                page.write_text(fresh)
                take_pictures(page)


if __name__ == "__main__":
    main()
