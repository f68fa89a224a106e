"""Times whole networks (fp32, batch 1) beside their peers: `python -m bench.models --help`.

The contenders take turns, round after round, so that a drift in the machine's speed touches all alike.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.contenders import Contender, expected_output, onnxruntime_contender, package_contender
from bench.networks import INPUT, NETWORKS, Array, make_input, make_network
from bench.product import Product, add_product_arguments


@dataclass(frozen=True)
class Row:
    name: str
    rounds_ms: list[float]
    # The peer's time over this contender's, round by round.
    speedups: list[float]
    error: float
    correct: bool


def race(contenders: list[Contender], peer: Contender, expected: Array, rounds: int) -> list[Row]:
    times: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    for _ in range(rounds):
        for contender in contenders:
            times[contender.name].append(contender.time_round())
    rows = []
    for contender in contenders:
        own = times[contender.name]
        speedups = [theirs / ours for theirs, ours in zip(times[peer.name], own, strict=True)]
        error = float(np.abs(contender.output - expected).max() / np.abs(expected).max())
        rows.append(Row(contender.name, own, speedups, error, error <= contender.tolerance))
    return rows


def print_rows(rows: list[Row]) -> None:
    print(f"  {'':38}{'median ms':>10}{'spread':>8}{'speed against the peer':>25}{'error':>10}")
    for row in rows:
        median = statistics.median(row.rounds_ms)
        spread = (max(row.rounds_ms) - min(row.rounds_ms)) / median
        speed = f"{statistics.median(row.speedups):.2f}x ({min(row.speedups):.2f}-{max(row.speedups):.2f})"
        verdict = "" if row.correct else "  WRONG"
        print(f"  {row.name:38}{median:10.3f}{spread:8.1%}{speed:>25}{row.error:10.1e}{verdict}", flush=True)


def benchmark(network: str, arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    product = Product.from_arguments(arguments, folder)
    model, image = make_network(network), make_input()
    path, inputs = folder / f"{network}.onnx", folder / "inputs.npz"
    onnx.save(model, path)
    arrays: dict[str, Any] = {INPUT: image}
    np.savez(inputs, **arrays)

    result: dict[str, Any] = {}
    start = time.perf_counter()
    product.call(
        "compile", path, "--target", product.target, "--no-shipped-records", "-o", folder / "untuned.twp"
    )
    result["compile_s"] = time.perf_counter() - start
    contenders = [package_contender("Tilewright, untuned", product, folder / "untuned.twp", inputs)]
    result["first_result_s"] = time.perf_counter() - start
    print(f"\n{network}: cold compile {result['compile_s']:.1f} s, first result after", end=" ")
    print(f"{result['first_result_s']:.1f} s", flush=True)

    if arguments.tune or arguments.db:
        flags = [
            "--target",
            product.target,
            "--no-shipped-records",
            "--db",
            arguments.db or folder / "records.db",
        ]
        if arguments.tune:
            result["tuning"] = product.report("tune", path, "--budget", arguments.tune, *flags)
            print(f"  tuned for {arguments.tune}: {result['tuning']['trials']} trials", flush=True)
        product.call("compile", path, *flags, "-o", folder / "tuned.twp")
        contenders.append(package_contender("Tilewright, tuned", product, folder / "tuned.twp", inputs))

    if (arguments.peer or ("onnxruntime" if product.on_cpu else "torch")) == "torch":
        from bench.torch_contenders import describe_torch, torch_contenders

        peers = torch_contenders(network, model, image)
        result["peer"] = f"{peers[0].name} ({describe_torch()})"
    else:
        peers = [onnxruntime_contender(path, image, product.threads)]
        result["peer"] = f"{peers[0].name} on the CPU"
    print(f"  peer: {result['peer']}")

    rows = race(contenders + peers, peers[0], expected_output(path, image), arguments.rounds)
    print_rows(rows)
    return result | {"contenders": [asdict(row) for row in rows]}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--peer", choices=["onnxruntime", "torch"], help="default: torch, but on the CPU")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tune", metavar="BUDGET", help="also time each model after tuning it, as for 2m")
    parser.add_argument(
        "--db", type=Path, help="also time each model with these records, which --tune adds to"
    )
    add_product_arguments(parser)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        product = Product.from_arguments(arguments, Path(scratch))
        print(product.describe_hardware())
        results: dict[str, Any] = {"hardware": product.hardware(), "models": {}}
        for network in dict.fromkeys(arguments.models):
            folder = Path(scratch) / network
            folder.mkdir()
            results["models"][network] = benchmark(network, arguments, folder)
            if arguments.json:
                arguments.json.write_text(json.dumps(results, indent=1))
    return (
        0 if all(row["correct"] for model in results["models"].values() for row in model["contenders"]) else 1
    )


if __name__ == "__main__":
    sys.exit(main())
