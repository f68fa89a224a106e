"""What the benchmarks time, and the race between them."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench.accuracy import FP32_TOLERANCE, QUANTISED_TOLERANCE, TOLERANCES, error_of
from bench.product import Product
from bench.work import Arrays, Kind, Work, load_arrays


@dataclass(frozen=True)
class Row:
    """A contender's results."""

    name: str
    error: float
    correct: bool
    tuning_s: float = 0
    rounds_ms: list[float] = field(default_factory=list)

    @property
    def median_ms(self) -> float:
        return statistics.median(self.rounds_ms)

    @property
    def spread(self) -> float:
        return (max(self.rounds_ms) - min(self.rounds_ms)) / self.median_ms

    def speeds_against(self, peer: "Row") -> list[float]:
        """Round by round."""
        return [theirs / ours for theirs, ours in zip(peer.rounds_ms, self.rounds_ms, strict=False)]


@dataclass(frozen=True)
class Contender:
    row: Row
    # One round of so many seconds: warms up, then returns the median of many runs, in milliseconds.
    time_round: Callable[[float], float]


def checked(
    name: str, work: Work, outputs: Arrays, tolerance: float = FP32_TOLERANCE, tuning_s: float = 0
) -> Row:
    error = error_of(outputs, work.expected())
    return Row(
        name, error, error <= (QUANTISED_TOLERANCE if work.kind == Kind.QUANTISED else tolerance), tuning_s
    )


def median_ms(run: Callable[[], object], seconds: float) -> float:
    """The median wall time of `run`, after warming up for a fifth as long."""
    times: list[float] = []
    for duration in (seconds / 5, seconds):
        times.clear()
        end = time.perf_counter() + duration
        while len(times) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def package_contender(
    name: str, product: Product, package: Path, work: Work, tuning_s: float = 0
) -> Contender:
    """On a GPU the time is with the inputs on the device, as it is for the peers."""
    outputs = package.with_suffix(".out.npz")
    product.call("run", package, "--input", work.inputs_file, "--output", outputs)

    def time_round(seconds: float) -> float:
        if work.kind == Kind.OPERATOR:
            return product.time_operator(package, work.inputs_file, seconds)
        report = product.report("bench", package, "--input", work.inputs_file, "--seconds", str(seconds))
        return float(report["median_ms" if product.on_cpu else "resident_median_ms"])

    tolerance = TOLERANCES[product.precision]
    return Contender(checked(name, work, load_arrays(outputs), tolerance, tuning_s), time_round)


def race(contenders: list[Contender], rounds: int, seconds: float) -> dict[str, str]:
    """Fills in the rows, in turn, so that a drift in the machine's speed touches all alike.

    A contender that fails drops out. Returns why, by its name.
    """
    failures: dict[str, str] = {}
    for _ in range(rounds):
        for contender in contenders:
            if contender.row.name in failures:
                continue
            try:
                contender.row.rounds_ms.append(contender.time_round(seconds))
            except RuntimeError as error:
                failures[contender.row.name] = str(error)
    return failures
