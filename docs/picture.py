"""Take the README's picture, the top of a report, with Chromium: `make picture`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

WIDTH, HEIGHT = 1120, 760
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
        shot = f"{folder}/page.png"
        places = [
            f"--user-data-dir={folder}",
            f"--screenshot={shot}",
            Path(page).resolve().as_uri(),
        ]
        subprocess.run(["chromium", *FLAGS, *as_root, *places], check=True, capture_output=True)
        top = Image.open(shot).convert("RGB").crop((0, 0, WIDTH, HEIGHT))
    top.quantize(128, Image.Quantize.FASTOCTREE).save(target, optimize=True)
