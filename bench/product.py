"""Drives the `tilewright` command for the benchmarks."""

import argparse
import json
import os
import platform
import shutil
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUILT = Path(__file__).resolve().parent.parent / "build" / "bin" / "tilewright"
DEFAULT_BINARY = Path(shutil.which(BUILT) or shutil.which("tilewright") or BUILT)


def add_product_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--binary",
        type=Path,
        default=DEFAULT_BINARY,
        help="the tilewright command (default: the build's, else from PATH)",
    )
    parser.add_argument("--target", default="cpu", help="a target string (default: cpu)")
    parser.add_argument("--device", help="an OpenCL device, by index or name")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="CPU threads")
    parser.add_argument("--json", type=Path, help="also save the results here")


@dataclass(frozen=True)
class Product:
    """The command with its target, and with data and cache folders of its own, which start empty."""

    binary: Path
    target: str
    device: str | None
    threads: int
    home: Path
    precision: str = "fp32"

    @staticmethod
    def from_arguments(arguments: argparse.Namespace, home: Path) -> "Product":
        return Product(arguments.binary, arguments.target, arguments.device, arguments.threads, home)

    @property
    def on_cpu(self) -> bool:
        return self.target.split()[0] in ("cpu", "llvm")

    @property
    def has_vnni(self) -> bool:
        """Whether the processor has it, and the target does not name a level without."""
        return "vnni" in Path("/proc/cpuinfo").read_text() and "-mcpu=x86-64" not in self.target

    def call(self, *words: str | Path) -> str:
        """Runs a command on the chosen device, and returns what it printed."""
        device = [] if self.device is None else ["--device", self.device]
        return self._run(self.binary, *words, "--threads", str(self.threads), *device)

    def records(self, *words: str | Path) -> str:
        return self._run(self.binary, "records", *words)

    def _run(self, *words: str | Path) -> str:
        command = [str(word) for word in words]
        folders = {
            "XDG_DATA_HOME": str(self.home / "data"),
            "XDG_CACHE_HOME": str(self.home / "cache"),
            "CUDA_CACHE_PATH": str(self.home / "nvidia"),
        }
        result = subprocess.run(command, env=os.environ | folders, capture_output=True, text=True)
        if result.returncode != 0:
            raise RuntimeError(f"{' '.join(command)} exited with {result.returncode}:\n{result.stderr}")
        return result.stdout

    def report(self, *words: str | Path) -> Any:
        return json.loads(self.call(*words, "--json"))

    def _google_benchmark(self, name: str, repetitions: int, *words: str | Path) -> list[Any]:
        flags = [
            f"--benchmark_filter=^{name}",
            f"--benchmark_repetitions={repetitions}",
            "--benchmark_format=json",
        ]
        report = self._run(self.binary.with_name("tilewright-benchmark"), *flags, *words, self.device or "")
        return [run for run in json.loads(report)["benchmarks"] if run["run_type"] == "iteration"]

    def time_operator(self, package: Path, inputs: Path, seconds: float) -> float:
        """Milliseconds: the median of several batches' means."""
        batches = 5
        runs = self._google_benchmark(
            "run", batches, f"--benchmark_min_time={seconds / batches}", package, inputs
        )
        return statistics.median(float(run["real_time"]) for run in runs)

    def peak_gflops(self, package: Path) -> float:
        """Of the device that the package is for."""
        return max(float(run["gflops"]) for run in self._google_benchmark("peak", 2, package, os.devnull))

    def hardware(self) -> dict[str, Any]:
        fields = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
        names = (value.strip() for key, _, value in fields if key.strip() == "model name")
        listing = self._run(self.binary, "devices", "--json")
        return {
            "cpu": next(names, platform.machine()),
            "threads": self.threads,
            "target": self.target,
            "devices": [device["name"] for device in json.loads(listing)["devices"]],
        }

    def describe_hardware(self) -> str:
        hardware = self.hardware()
        text = f"Target {self.target}; {hardware['cpu']}, {self.threads} threads"
        return text if self.on_cpu else f"{text}; devices: {', '.join(hardware['devices'])}"
