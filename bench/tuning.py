"""Measures the tuner: `python -m bench.tuning --help`.

budget  One long run on a network: checked trials a second, how well the budget is kept, and the model's time
        with the records as they stood early in the run against its time with all of them.
search  Guided against random search on single operators, at equal trials, over several seeds.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from bench.contenders import package_contender, race
from bench.networks import (
    INPUT,
    NETWORKS,
    OUTPUT,
    Builder,
    Features,
    finish,
)
from bench.product import Product, add_product_arguments
from bench.results import MAIN_PEER, Outcome
from bench.works import make_work

STRATEGIES = ("guided", "random")
# Input channels, output channels, window and image size of three of ResNet-50's layers.
WORKLOADS = {
    "conv 3x3, 28x28, 128 to 128": (128, 128, 3, 28),
    "conv 1x1, 56x56, 64 to 256": (64, 256, 1, 56),
    "conv 1x1, 14x14, 1024 to 256": (1024, 256, 1, 14),
}


def copy_early_records(product: Product, source: Path, destination: Path, until: float) -> int:
    """Makes the database that killing the tuner at the time `until` would have left."""
    records = [json.loads(line) for line in product.records("export", "--db", source).splitlines()]
    early = [record | {"superseded": False} for record in records if record["recorded_at"] <= until * 1e6]
    lines = destination.with_suffix(".jsonl")
    lines.write_text("".join(json.dumps(record) + "\n" for record in early))
    product.records("import", lines, "--db", destination)
    return len(early)


def measure_budget(product: Product, arguments: argparse.Namespace) -> dict[str, Any]:
    folder = product.home
    work = make_work(arguments.model, folder)
    common = [str(work.model), "--target", product.target, "--no-shipped-records"]
    start = time.time()
    tuning = product.report("tune", *common, "--db", folder / "long.db", "--budget", f"{arguments.long}s")
    elapsed = time.time() - start
    print(f"\n{arguments.model}: {tuning['trials']} checked trials, {tuning['rejected']} of them rejected")
    print(f"  {tuning['trials'] / elapsed:.1f} a second over the whole run", end=", ")
    print(f"{tuning['trials'] / tuning['search_s']:.1f} while searching")
    print(f"  took {elapsed:.1f} s of a budget of {arguments.long} s")
    if arguments.export:
        product.records("export", "--best", arguments.export, "--db", folder / "long.db")

    # A run with the shorter budget would stop searching that much before its end too.
    until = start + arguments.short - tuning["finish_s"]
    early_trials = copy_early_records(product, folder / "long.db", folder / "short.db", until)
    contenders = []
    for name, database in (
        ("untuned", "none"),
        (f"{arguments.short} s", "short"),
        (f"{arguments.long} s", "long"),
    ):
        package = folder / f"{database}.twp"
        product.call("compile", *common, "--db", folder / f"{database}.db", "-o", package)
        contenders.append(package_contender(name, product, package, work))
    print(f"  the records after {arguments.short} s hold {early_trials} trials; the peer is the longer run")
    rows = [contender.row for contender in contenders]
    outcome = Outcome(work.kind, rows, {MAIN_PEER: rows[-1]}, race(contenders, rounds=3, seconds=2))
    outcome.print()
    return outcome.to_json() | {"tuning": tuning, "elapsed_s": elapsed, "passed": outcome.passed}


def make_workload(inputs: int, outputs: int, window: int, size: int) -> onnx.ModelProto:
    builder = Builder(None, seed=0)
    features = builder.conv_norm(Features(INPUT, inputs), ("conv", "norm"), outputs, window)
    builder.node("Relu", OUTPUT, [features.name])
    return finish(builder, "workload", (1, inputs, size, size), (1, outputs, size, size))


def best_so_far(tuning: Any, trials: int) -> list[float]:
    """The kernels' summed best time after each trial."""
    best = [kernel["before_ms"] for kernel in tuning["kernels"]]
    improvements = {
        point["trial"]: (index, point["ms"])
        for index, kernel in enumerate(tuning["kernels"])
        for point in kernel["curve"]
    }
    curve = []
    for trial in range(1, trials + 1):
        if trial in improvements:
            index, best[index] = improvements[trial]
        curve.append(sum(best))
    return curve


def measure_search(product: Product, arguments: argparse.Namespace) -> dict[str, Any]:
    print(f"\nBest time after {arguments.trials} trials, re-measured, in microseconds, per seed")
    results: dict[str, Any] = {}
    for number, (name, shape) in enumerate(WORKLOADS.items()):
        model = product.home / "workload.onnx"
        onnx.save(make_workload(*shape), model)
        runs: dict[str, list[Any]] = {strategy: [] for strategy in STRATEGIES}
        for seed in range(arguments.seeds):
            for strategy in STRATEGIES:
                # With a database of its own, no run learns from another.
                flags = ["--db", str(product.home / f"{number}-{seed}-{strategy}.db"), "--no-shipped-records"]
                flags += ["--search", strategy, "--seed", str(seed), "--trials", str(arguments.trials)]
                tuning = product.report("tune", model, "--target", product.target, "--budget", "1h", *flags)
                final = sum(kernel["after_ms"] for kernel in tuning["kernels"])
                runs[strategy].append({"final_ms": final, "curve_ms": best_so_far(tuning, arguments.trials)})
        finals = {strategy: [run["final_ms"] for run in runs[strategy]] for strategy in STRATEGIES}
        lead = statistics.geometric_mean(finals["random"]) / statistics.geometric_mean(finals["guided"])
        print(f"  {name}: guided is {lead:.2f}x as fast as random")
        for strategy in STRATEGIES:
            print(f"    {strategy}", *(f"{1e3 * ms:9.1f}" for ms in finals[strategy]), flush=True)
        results[name] = runs
    return results


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m bench.tuning", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", choices=["budget", "search"])
    parser.add_argument("--model", choices=NETWORKS, default="resnet50")
    parser.add_argument("--long", type=int, default=300, metavar="SECONDS", help="the budget (default: 300)")
    parser.add_argument(
        "--short", type=int, default=90, metavar="SECONDS", help="the early look (default: 90)"
    )
    parser.add_argument("--export", type=Path, help="save the long run's best records here")
    parser.add_argument("--trials", type=int, default=96, help="per search (default: 96)")
    parser.add_argument("--seeds", type=int, default=3)
    add_product_arguments(parser)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        product = Product.from_arguments(arguments, Path(scratch))
        print(product.describe_hardware(), flush=True)
        results: dict[str, Any] = {"hardware": product.hardware()}
        for part, measure in (("budget", measure_budget), ("search", measure_search)):
            if arguments.only in (None, part):
                (product.home / part).mkdir()
                results[part] = measure(replace(product, home=product.home / part), arguments)
                if arguments.json:
                    arguments.json.write_text(json.dumps(results))
    return 0 if results.get("budget", {}).get("passed", True) else 1


if __name__ == "__main__":
    sys.exit(main())
