"""Draw the README's picture from the latest run in a store: `make picture`."""

import io
import sys

from PIL import Image

from nmfspark import report
from nmfspark.spark.runtime.session import spark_session

if __name__ == "__main__":
    store, target = sys.argv[1:]
    with spark_session("nmfspark picture"):
        run = report.read_run(store)
    halves = []
    for plot in report.plot_factors(run, factors=[1, 2, 3, 4]), report.plot_embedding(run):
        plot.set_figheight(4.8)
        plot.savefig(drawn := io.BytesIO(), dpi=110)
        halves.append(Image.open(drawn))
    left, right = halves
    picture = Image.new("RGB", (left.width + right.width + 60, left.height + 30), "white")
    picture.paste(left, (15, 15))
    picture.paste(right, (left.width + 45, 15))
    picture.quantize(128).save(target, optimize=True)
