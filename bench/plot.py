"""Draws the kernels' speeds. usage: plot.py RESULTS_FILE PICTURE_FILE"""

import csv
import sys
from collections import defaultdict

import matplotlib.pyplot as plt

COLOURS = {"warpwise": "#0b6fb8", "torch.compile": "#e08a1e", "pytorch": "#8a8a8a"}
KERNELS = ("rms_norm", "add_rms_norm", "softmax", "topk_softmax", "quantize_fp8", "transpose")


def read(file: str) -> dict[tuple[str, str], dict[str, float]]:
    times: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    with open(file, newline="") as lines:
        for row in csv.DictReader(lines):
            times[row["benchmark"], row["case"]][row["implementation"]] = float(row["nanoseconds"])
    return times


def main(results: str, picture: str) -> None:
    times = read(results)
    # Text stays text, and the same results give the same file.
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "warpwise", "font.size": 9})
    figure, grid = plt.subplots(2, 3, figsize=(10, 5.5), sharex=True, sharey=True, layout="constrained")
    for kernel, axes in zip(KERNELS, grid.flat, strict=True):
        cases = [each for (name, _), each in times.items() if name == kernel]
        for who, colour in reversed(COLOURS.items()):
            points = [(each["copy"] / 1000, each["copy"] / each[who]) for each in cases if who in each]
            axes.plot(*zip(*points, strict=True), "o", markersize=4, color=colour, label=who)
        axes.axhline(1, color="black", linewidth=0.6)
        axes.set(title=kernel, xscale="log")
    figure.supxlabel("Size of the case: microseconds that a device copy of as many bytes takes")
    figure.supylabel("Speed, where that copy is 1")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(picture, metadata={"Date": None})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
