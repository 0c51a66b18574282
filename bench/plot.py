"""Draws the speeds of the kernels and of a decode step. usage: plot.py RESULTS_FILE PICTURES_FOLDER"""

import csv
import sys
from collections import defaultdict

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

COLOURS = {"warpwise": "#0b6fb8", "torch.compile": "#e08a1e", "pytorch": "#8a8a8a"}
KERNELS = ("rms_norm", "add_rms_norm", "softmax", "topk_softmax", "quantize_fp8", "transpose")
STEP_ROUTES = {
    "warpwise": ("warpwise", COLOURS["warpwise"]),
    "cublas": ("cuBLAS, with our row kernels", COLOURS["pytorch"]),
    "torch.compile": ("torch.compile", COLOURS["torch.compile"]),
}
# For each benchmark and case, each implementation's nanoseconds.
Times = dict[tuple[str, str], dict[str, float]]


def read(file: str) -> Times:
    times: Times = defaultdict(dict)
    with open(file, newline="") as lines:
        for row in csv.DictReader(lines):
            times[row["benchmark"], row["case"]][row["implementation"]] = float(row["nanoseconds"])
    return times


def draw_kernels(times: Times) -> Figure:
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
    return figure


def draw_steps(times: Times) -> Figure:
    cases = {case: each for (name, case), each in times.items() if name == "decode_step"}
    figure, axes = plt.subplots(figsize=(10, 3.2), layout="constrained")
    width = 0.27
    for number, (route, (label, colour)) in enumerate(STEP_ROUTES.items()):
        bars = {
            i + (number - 1) * width: each["read"] / each[route]
            for i, each in enumerate(cases.values())
            if route in each
        }
        axes.bar_label(
            axes.bar(list(bars), list(bars.values()), width, color=colour, label=label),
            fmt="%.2f",
            fontsize=7,
        )
    axes.axhline(1, color="black", linewidth=0.8, label="only reading the weights and the cache")
    axes.set_xticks(range(len(cases)), [case.replace(" x", "\nbatch ") for case in cases], fontsize=8)
    axes.set(ylabel="Speed of a step, where the limit is 1", ylim=(0, 1.05))
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def main(results: str, folder: str) -> None:
    times = read(results)
    # Text stays text, and the same results give the same file.
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "warpwise", "font.size": 9})
    for name, draw in (("performance", draw_kernels), ("decode_step", draw_steps)):
        draw(times).savefig(f"{folder}/{name}.svg", metadata={"Date": None})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
