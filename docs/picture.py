"""Take the README's picture, the top of a report, with Chromium: `make picture`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

WIDTH, HEIGHT = 1120, 800
WITHOUT_ID_AND_PATH = b"<style>.kind, .source { display: none } h1 { margin-bottom: 16px }</style>"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    f"--window-size={WIDTH},{2 * HEIGHT}",
]

if __name__ == "__main__":
    page, target = sys.argv[1:]
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # Chromium refuses root without it
    with tempfile.TemporaryDirectory() as folder:
        copy, shot = Path(folder, "page.html"), f"{folder}/page.png"
        copy.write_bytes(Path(page).read_bytes() + WITHOUT_ID_AND_PATH)
        places = [f"--user-data-dir={folder}", f"--screenshot={shot}", copy.as_uri()]
        subprocess.run(["chromium", *FLAGS, *as_root, *places], check=True, capture_output=True)
        top = Image.open(shot).convert("RGB").crop((0, 0, WIDTH, HEIGHT))
    top.quantize(256, Image.Quantize.MAXCOVERAGE).save(target, optimize=True)
