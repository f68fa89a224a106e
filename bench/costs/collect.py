"""Measures kernels of random blocks on an NVIDIA GPU, for `bench.costs.train`.

python -m bench.costs.collect samples.jsonl --seconds 200
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from bench.costs.blocks import BLOCKS
from bench.networks import INPUT
from bench.product import DEFAULT_BINARY


class Kind(NamedTuple):
    """Of job. `weight` is how often it is drawn."""

    weight: float
    block: str
    half: bool
    schedules: str
    configs: int


KINDS = [
    Kind(4, "convolutions", False, r"(apart\.|winograd4\.)?staged", 3),
    Kind(1.5, "convolutions", False, r"winograd2\.staged|direct", 3),
    Kind(6, "convolutions", True, r"(apart\.)?matrix", 3),
    Kind(1, "convolutions", True, r"staged", 3),
    Kind(5, "dense", False, r"staged", 4),
    Kind(1.5, "dense", False, r"direct", 3),
    Kind(6, "dense", True, r"matrix", 4),
    Kind(2.5, "one row", False, r"(held\.|apart\.)?direct", 4),
    Kind(2, "one row", True, r"(held\.)?direct", 4),
    Kind(1, "one row", False, r"(held\.)?staged", 3),
    Kind(4, "attention", False, r"attention", 7),
    Kind(1, "attention", True, r"attention", 5),
    Kind(5, "attention", True, r"matrix_attention", 5),
]
# Of the jobs, those whose weights lie as in a package with ranges.
SHARED = 0.2


def jobs(seeds: range, model: Path) -> Iterator[dict[str, Any]]:
    for seed in seeds:
        draws = random.Random(f"kind {seed}")
        (kind,) = draws.choices(KINDS, [each.weight for each in KINDS])
        block = BLOCKS[kind.block](seed)
        onnx.save(block.model(), model)
        shares = draws.random() < SHARED
        yield kind._asdict() | {
            "model": str(model),
            "input": INPUT,
            "shapes": block.shapes(),
            "shares_weights": shares,
            "seed": seed,
        }


def work(arguments: argparse.Namespace, folder: Path, worker: int) -> list[str]:
    command = [arguments.binary.with_name("tilewright-costs"), folder / "lock"]
    seeds = range(arguments.seed + worker, 2**31, arguments.workers)
    lines: list[str] = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdin
        assert process.stdout
        deadline = threading.Timer(arguments.seconds, process.kill)
        deadline.start()
        for job in jobs(seeds, folder / f"{worker}.onnx"):
            if process.poll() is not None:
                break
            os.write(process.stdin.fileno(), f"{json.dumps(job)}\n".encode())
            while (line := process.stdout.readline()).endswith("}\n"):
                lines.append(json.dumps(json.loads(line) | {"seed": job["seed"]}))
            if line != "\n":
                break
        deadline.cancel()
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("samples", type=Path, help="the file to add them to")
    parser.add_argument("--seconds", type=float, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first block")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--binary", type=Path, default=DEFAULT_BINARY)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(arguments.workers) as pool,
        arguments.samples.open("a") as file,
    ):
        for lines in pool.map(partial(work, arguments, Path(folder)), range(arguments.workers)):
            file.writelines(f"{line}\n" for line in lines)


if __name__ == "__main__":
    main()
