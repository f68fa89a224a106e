"""Checks generated graphs: python -m tests.generated.sweep --count 100 --targets cpu opencl

Several graphs share a model, since starting a device takes longer than checking a small graph. If that model
fails, each of its graphs is checked alone. Flags after `--` go to `tilewright`.
"""

import argparse
import collections
import itertools
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from tests.generated.graphs import generate
from tests.generated.sketch import model_of

BINARY = Path(__file__).parents[2] / "build" / "bin" / "tilewright"
# As a target, it stands for comparing the reference with ONNX Runtime.
PEER = "onnxruntime"
TARGETS = ["cpu", "opencl", "intel_gen9", "mali", "adreno"]


def write_case(seeds, folder, with_expected=False):
    """Returns the arguments with which `tilewright check` reads it."""
    model, inputs = model_of([generate(seed) for seed in seeds])
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    np.savez(folder / "inputs.npz", **inputs)
    if not with_expected:
        return [folder / "model.onnx", "--input", folder / "inputs.npz"]
    # Only this comparison needs ONNX Runtime to be installed.
    from tests.relay_lite.support import run_onnxruntime

    np.savez(folder / "expected.npz", **run_onnxruntime(folder / "model.onnx", inputs))
    return [folder / "model.onnx", "--input", folder / "inputs.npz", "--expect", folder / "expected.npz"]


def problem_with(seeds, target, level, binary=BINARY, flags=(), seconds=None, verb="check"):
    """Why these seeds' graphs fail their check, or a kernel that took over 3 s to generate; else empty."""
    with tempfile.TemporaryDirectory() as folder:
        case = write_case(seeds, Path(folder), target == PEER)
        command = [
            binary,
            verb,
            *case,
            "--target",
            "reference" if target == PEER else target,
            f"-O{level}",
        ]
        done = subprocess.run(
            [*command, "--json", *flags], cwd=folder, capture_output=True, text=True, timeout=seconds
        )
    if done.returncode == 1:
        return "; ".join(json.loads(done.stdout)["targets"][0]["problems"])
    if done.returncode:
        return f"exit status {done.returncode}: {done.stderr.strip()}"
    return "; ".join(line for line in done.stderr.splitlines() if line.endswith("s to generate"))


def check_batch(options, deadline, batch):
    """Prints the failures, and returns how many there are; None if the time ran out first."""
    seeds, target, level = batch

    def attempt(some):
        if time.time() > deadline:
            raise subprocess.TimeoutExpired("check", 0)
        binary, left = options.binary.resolve(), deadline - time.time()
        return problem_with(some, target, level, binary, options.flags, left, options.verb)

    def report(some, problem):
        print(f"FAILED seed {some} {target} -O{level}: {problem[:400]}", flush=True)

    together, failures = "", 0
    try:
        together = attempt(seeds)
        for seed in seeds if together and len(seeds) > 1 else []:
            if alone := attempt([seed]):
                failures += 1
                report(seed, alone)
    except subprocess.TimeoutExpired:
        if not together:
            return None
    if together and not failures:
        report(f"{seeds[0]}..{seeds[-1]}", together)
    return max(failures, bool(together))


def batches_of(options):
    """Each run of seeds takes the next pairs of target and opt level in turn."""
    pairs = [(t, level) for level in options.levels for t in options.targets]
    turns = itertools.cycle(pairs)
    seeds = range(options.first, options.first + options.count)
    for start in range(0, len(seeds), options.batch):
        for target, level in itertools.islice(turns, min(options.pairs or len(pairs), len(pairs))):
            yield seeds[start : start + options.batch], target, level


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument(
        "--targets", nargs="+", default=TARGETS, help=f"{PEER} checks the reference against it"
    )
    parser.add_argument("--levels", nargs="+", type=int, default=[3, 2, 1, 0])
    parser.add_argument("--pairs", type=int, help="pairs of target and level for each graph (default: all)")
    parser.add_argument("--batch", type=int, default=10, help="graphs in a model")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1e6, help="stop after this long")
    parser.add_argument("--verb", choices=["check", "inspect"], default="check", help="inspect only compiles")
    parser.add_argument("--binary", type=Path, default=BINARY)
    parser.add_argument("--save", type=Path, help="only write the graphs' model and inputs to this folder")
    parser.add_argument("flags", nargs="*")
    options = parser.parse_args()
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
        print(*write_case(range(options.first, options.first + options.count), options.save))
        return 0

    batches, start = list(batches_of(options)), time.time()
    with ProcessPoolExecutor(options.jobs) as pool:
        results = list(pool.map(partial(check_batch, options, start + options.seconds), batches))
    checked, graphs = collections.Counter(), set()
    for (seeds, target, level), failures in zip(batches, results, strict=True):
        if failures is not None:
            checked[f"{target} -O{level}"] += len(seeds)
            graphs.update(seeds)
    failed = sum(filter(None, results))
    print(", ".join(f"{pair}: {count}" for pair, count in sorted(checked.items())))
    print(
        f"{len(graphs)} graphs, {checked.total()} checks, {failed} failed, in {time.time() - start:.0f} s; "
        f"{results.count(None)} of {len(batches)} models were left when the time ran out"
    )
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
