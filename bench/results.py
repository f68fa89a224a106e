"""The comparison's results, as tables and as JSON."""

import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

from bench.contenders import Row
from bench.work import Kind

UNTUNED, TUNED = "Tilewright, untuned", "Tilewright, tuned"
FLOAT_VERSION = ", float version"
MAIN_PEER = "the main peer"


@dataclass
class Outcome:
    """Of one work."""

    kind: Kind | None = None
    rows: list[Row] = field(default_factory=list)
    # Each peer's best effort at our precision, by its name on the command line, and as MAIN_PEER.
    peers: dict[str, Row] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    # The operations of the direct algorithm, so Winograd can pass the peak.
    flops: int = 0
    peak_gflops: float = 0
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return not self.failures and all(row.correct for row in self.rows)

    def share_of_peak(self, row: Row) -> float | None:
        return self.flops / row.median_ms / 1e6 / self.peak_gflops if self.peak_gflops else None

    def speeds(self) -> dict[tuple[str, str], float]:
        """Of our contenders against each peer. A wrong answer has no speed."""
        rows = {row.name: row for row in self.rows if row.correct and row.rounds_ms}
        speeds = {}
        for name in (UNTUNED, TUNED):
            others = {peer: row.name for peer, row in self.peers.items()}
            for peer, other in (others | {"its float version": name + FLOAT_VERSION}).items():
                if name in rows and other in rows:
                    speeds[name, peer] = statistics.median(rows[name].speeds_against(rows[other]))
        return speeds

    def to_json(self) -> dict[str, Any]:
        peer = self.peers.get(MAIN_PEER)
        rows = [
            asdict(row)
            | {
                "median_ms": row.median_ms,
                "spread": row.spread,
                "speedups": row.speeds_against(peer) if peer else [],
                "share_of_peak": self.share_of_peak(row),
            }
            for row in self.rows
            if row.rounds_ms
        ]
        return self.details | {
            "kind": self.kind,
            "peer": peer.name if peer else None,
            "flops": self.flops,
            "peak_gflops": self.peak_gflops,
            "contenders": rows,
            "failures": self.failures,
        }

    def print(self) -> None:
        peer = self.peers.get(MAIN_PEER)
        if self.rows:
            peak = f"; the fp32 peak is {self.peak_gflops:.0f} GFLOP/s" if self.peak_gflops else ""
            print(f"  against {peer.name if peer else 'no peer'}{peak}")
            print(
                f"  {'':46}{'median ms':>10}{'spread':>8}{'speed':>22}"
                f"{'of peak':>9}{'tuning s':>10}{'error':>9}"
            )
        for row in (row for row in self.rows if row.rounds_ms):
            speeds, share = row.speeds_against(peer) if peer else [], self.share_of_peak(row)
            speed = (
                f"{statistics.median(speeds):.2f}x ({min(speeds):.2f}-{max(speeds):.2f})" if speeds else ""
            )
            print(
                f"  {row.name:46}{row.median_ms:10.3f}{row.spread:8.1%}{speed:>22}"
                f"{f'{share:.0%}' if share else '':>9}{f'{row.tuning_s:.0f}' if row.tuning_s else '':>10}"
                f"{row.error:9.1e}{'' if row.correct else '  WRONG'}"
            )
        for name, reason in self.failures.items():
            print(f"  {name} FAILED: {reason}")


def summarise(outcomes: dict[str, Outcome]) -> list[dict[str, Any]]:
    speeds: dict[tuple[Kind | None, str, str], dict[str, float]] = defaultdict(dict)
    for work, outcome in outcomes.items():
        for (ours, peer), speed in outcome.speeds().items():
            speeds[outcome.kind, ours, peer][work] = speed
    return [
        {
            "kind": kind,
            "contender": ours,
            "against": peer,
            "geometric_mean": statistics.geometric_mean(by_work.values()),
            "speeds": by_work,
        }
        for (kind, ours, peer), by_work in speeds.items()
    ]


def print_summary(summary: list[dict[str, Any]]) -> None:
    print("\nGeometric means")
    for line in summary:
        speeds = line["speeds"]
        lowest = min(speeds, key=speeds.get)
        print(
            f"  {line['kind']} ({len(speeds)}), {line['contender']}, against {line['against']}: "
            f"{line['geometric_mean']:.2f}x; the lowest is {lowest} at {speeds[lowest]:.2f}x"
        )
