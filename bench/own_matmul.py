"""Tunes the matmul of examples/new_operator.py and the built-in one, and compares their speed.

PYTHONPATH=build/python python -m bench.own_matmul --target cpu|opencl [--size 1024] [--budget 60s]

Both operands are inputs, so neither side packs them beforehand. `tilewright bench` times the two packages in
turns, without the copies of inputs and outputs. Each output is compared with NumPy's in float64.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import tilewright
from examples.new_operator import matmul

TOLERANCE = 1e-4


def built_in(size: int) -> tilewright.Graph:
    builder = tilewright.GraphBuilder()
    builder.output("C", builder.input("A", (size, size)) @ builder.input("B", (size, size)))
    return builder.finish()


def milliseconds(package: Path, threads: int) -> float:
    command = shutil.which("tilewright") or Path(__file__).parents[1] / "build/bin/tilewright"
    words = [str(command), "bench", str(package), "--threads", str(threads), "--json"]
    return float(json.loads(subprocess.check_output(words))["resident_median_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--size", type=int, default=1024)
    parser.add_argument("--budget", default="60s", help="for each of the two; 0 for no tuning")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--db", type=Path, help="keeps the tuning records")
    arguments = parser.parse_args()

    size = arguments.size
    a, b = np.random.default_rng(0).standard_normal((2, size, size), dtype=np.float32)
    expected = a.astype(np.float64) @ b.astype(np.float64)
    graphs = {"own": matmul(size, size, size).graph(), "built-in": built_in(size)}
    times: dict[str, list[float]] = {name: [] for name in graphs}
    with tempfile.TemporaryDirectory() as folder:
        options = {"threads": arguments.threads, "db": arguments.db or Path(folder, "records.db")}
        for name, graph in graphs.items():
            if arguments.budget != "0":
                trials = tilewright.tune(graph, arguments.target, budget=arguments.budget, **options).trials
                print(f"{name}: {trials} trials")
            package = tilewright.compile(graph, arguments.target, **options)
            output = tilewright.Session(package).run({"A": a, "B": b})["C"]
            error = np.abs(output - expected).max() / np.abs(expected).max()
            if not error <= TOLERANCE:
                raise SystemExit(f"{name}: the error is {error:.1e}")
            print(f"{name}: error {error:.1e}, {package.kernels[0].schedule} {package.kernels[0].config}")
            package.save(Path(folder, name))
        for _ in range(arguments.rounds):
            for name in graphs:
                times[name].append(milliseconds(Path(folder, name), arguments.threads))

    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, median in medians.items():
        print(f"{name}: {median:.3f} ms, {2 * size**3 / median / 1e6:.0f} GFLOP/s")
    print(f"own / built-in speed: {medians['built-in'] / medians['own']:.2f}")


if __name__ == "__main__":
    main()
