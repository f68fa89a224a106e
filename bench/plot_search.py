"""Plots the curves that `python -m bench.tuning --json FILE` saved."""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

COLOURS = {"guided": "#0072b2", "random": "#d55e00"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.plot_search", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path, help="a .png or .svg file")
    parser.add_argument("--title", default="", help="such as the device's name")
    arguments = parser.parse_args()
    workloads = json.loads(arguments.results.read_bytes())["search"]

    figure = Figure(figsize=(3.6 * len(workloads), 3.2), layout="constrained")
    figure.suptitle(arguments.title)
    for number, (name, runs) in enumerate(workloads.items(), 1):
        axes = figure.add_subplot(1, len(workloads), number)
        for strategy, colour in COLOURS.items():
            curves = 1e3 * np.array([run["curve_ms"] for run in runs[strategy]])
            trials = np.arange(1, curves.shape[1] + 1)
            axes.plot(trials, np.exp(np.log(curves).mean(axis=0)), color=colour, label=strategy)
            axes.fill_between(trials, curves.min(axis=0), curves.max(axis=0), color=colour, alpha=0.15, lw=0)
        axes.set(title=name, xlabel="trials", ylabel="best time so far (µs)")
        axes.legend(frameon=False)
    figure.savefig(arguments.picture, dpi=110)


if __name__ == "__main__":
    main()
