"""What a GPU's compiler makes of a model's default kernels."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.mobile.compilers import GPUS, ROOT, compile_all
from bench.mobile.listings import Facts


@dataclass(frozen=True)
class Kernel:
    """One row of `inspect`, which may take several launches."""

    title: str
    is_convolution: bool
    flops: float
    launches: dict[str, Facts]

    @property
    def main(self) -> Facts:
        return densest(self.launches.values())


def densest(launches: Iterable[Facts]) -> Facts:
    """The launch that multiplies, among those that pack or transform for it."""
    return max(launches, key=lambda each: each.products / max(each.instructions, 1), default=Facts())


def programs_of(source: str) -> list[str]:
    """Each launch's kernel, with the helpers that stand before it."""
    return re.findall(r".*?^__kernel .*?^}\n", source, re.DOTALL | re.MULTILINE)


def survey(model: Path, gpu: str, precision: str, flags: Sequence[str] = (), every: int = 1) -> list[Kernel]:
    with tempfile.TemporaryDirectory() as folder:
        command: list[str | Path] = [
            ROOT / "build" / "bin" / "tilewright",
            "inspect",
            model,
            *flags,
            "--source",
            "--json",
        ]
        command += [
            "--simulate",
            GPUS[gpu].profile,
            "--precision",
            precision,
            "--db",
            Path(folder) / "none.db",
        ]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    rows = [row for row in json.loads(done.stdout)["kernels"] if row.get("source")][::every]
    facts = compile_all(gpu, {program for row in rows for program in programs_of(row["source"])})
    return [
        Kernel(
            " ".join(
                [str(row["index"]), "+".join(row["ops"][:3]), row["schedule"]]
                + [f"{knob}={value}" for knob, value in row["config"].items()]
            ),
            any("conv" in name.lower() for name in row["ops"]),
            row["flops"],
            {program: facts[program] for program in programs_of(row["source"])},
        )
        for row in rows
    ]


@dataclass(frozen=True)
class Summary:
    programs: int
    failed: int
    spilling: int
    spilling_convolutions: int
    # These two are weighted by work, and are 0 where the compiler does not say.
    instructions_per_product: float
    threads: float


def weighted_mean(pairs: list[tuple[float, float]]) -> float:
    work = sum(weight for _, weight in pairs)
    return sum(value * weight for value, weight in pairs) / work if work else 0


def summarise(kernels: list[Kernel]) -> Summary:
    facts = {source: each for kernel in kernels for source, each in kernel.launches.items()}
    convolutions = {source for kernel in kernels if kernel.is_convolution for source in kernel.launches}
    spilling = {source for source, each in facts.items() if each.spills}
    return Summary(
        len(facts),
        sum(bool(each.failure) for each in facts.values()),
        len(spilling),
        len(spilling & convolutions),
        weighted_mean([(k.main.instructions / k.main.products, k.flops) for k in kernels if k.main.products]),
        weighted_mean([(k.main.threads, k.flops) for k in kernels if k.main.threads]),
    )
