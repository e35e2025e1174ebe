"""Small PNGs for the docs: a report as Chromium shows it, or a saved plot."""

import os
import subprocess
import tempfile
from pathlib import Path

from PIL import Image, ImageChops

WIDTH, HEIGHT, MARGIN = 1120, 1600, 20
BELOW_THE_CARDS = "#segments .cards ~ *, #segments ~ *"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    f"--window-size={WIDTH},{HEIGHT}",
]


def save_picture(source: Path, target: Path, section: str = "") -> None:
    """`source` is a PNG, or a report. A report shows its top, or the `section` with that id."""
    image = _screenshot(source, section) if source.suffix == ".html" else Image.open(source)
    image = image.convert("RGB")
    image.thumbnail((WIDTH, HEIGHT))
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(target, optimize=True)


def _screenshot(page: Path, section: str) -> Image.Image:
    hidden = f"header, section:not(#{section})" if section else BELOW_THE_CARDS
    # The run's id and the source's path would only date the picture.
    style = f"{hidden}, .kind, .source {{ display: none }} h1 {{ margin-bottom: 16px }}"
    if section:
        style += "section { all: unset }"
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # Chromium refuses root without it
    with tempfile.TemporaryDirectory() as folder:
        copy, shot = Path(folder, "page.html"), f"{folder}/page.png"
        copy.write_bytes(page.read_bytes() + f"<style>{style}</style>".encode())
        places = [f"--user-data-dir={folder}", f"--screenshot={shot}", copy.as_uri()]
        subprocess.run(["chromium", *FLAGS, *as_root, *places], check=True, capture_output=True)
        top = Image.open(shot).convert("RGB")
    *_, bottom = ImageChops.invert(top).getbbox()  # of all that is not white
    return top.crop((0, 0, WIDTH, bottom + MARGIN))
