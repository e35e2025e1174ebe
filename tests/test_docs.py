"""The docs' links lead somewhere, their commands exist, and their examples print what they show."""

import difflib
import re
import shlex
import subprocess
import sys

import pytest

from docs.examples import EXAMPLE, PAGES, ROOT, runnable
from nmfspark.cli import _parser

ALL_PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MIN_SIMILARITY = 0.9  # another processor may round otherwise, and so swap two close features


def page_name(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return FENCED.sub("", page.read_text())


def blocks(page, language):
    return [code for kind, code in FENCED.findall(page.read_text()) if kind == language]


def links(page):
    """The file and the heading of each link within the project."""
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, part) for path, part in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ALL_PAGES, ids=page_name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, heading in links(page):
        assert file.exists()
        if heading and file.suffix == ".md":
            assert heading in anchors(file), file


def test_the_readme_links_to_every_page_and_every_picture_is_shown():
    assert set(ALL_PAGES) - {file for file, _ in links(ROOT / "README.md")} == {ROOT / "README.md"}
    assert set(ROOT.glob("docs/images/*")) <= {file for p in ALL_PAGES for file, _ in links(p)}


@pytest.mark.parametrize("page", ALL_PAGES, ids=page_name)
def test_commands_have_real_flags_and_make_targets_exist(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    commands = [*lines, *re.findall(r"`([^`\n]+)`", prose(page))]
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for command in commands:
        if re.match(r"nmfspark \w+ --\S+ ", command):
            _parser().parse_args(shlex.split(re.split(r" [>|] ", command)[0], comments=True)[1:])
        elif target := re.match(r"make ([\w-]+)", command):
            assert target[1] in targets
    for code in blocks(page, "python"):
        compile(code, page_name(page), "exec")


@pytest.fixture(scope="module")
def rerun(tmp_path_factory):
    """A folder of the pages with fresh output. Their relative paths need a JVM started there."""
    folder = tmp_path_factory.mktemp("guides")
    command = [sys.executable, "-m", "docs.examples", "--into", folder, *filter(runnable, PAGES)]
    subprocess.run(command, cwd=ROOT, check=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_examples_run_and_print_the_words_shown(page, rerun):
    if not runnable(page):
        pytest.skip("set NMFSPARK_DATA to the folder of real tables")
    shown, fresh = (
        [example["shown"] for example in EXAMPLE.finditer(each.read_text()) if example["shown"]]
        for each in (page, rerun / page.name)
    )
    assert len(shown) == len(fresh) > 0
    for old, new in zip(shown, fresh):
        words = [re.findall(r"\b[^\W\d]+\b", text) for text in (old, new)]
        similarity = difflib.SequenceMatcher(None, *words, autojunk=False).ratio()
        assert similarity >= MIN_SIMILARITY, f"Run `make guides`.\n{old}\nis now\n{new}"
