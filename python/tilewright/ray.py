"""Tunes on a farm of like devices through Ray. Needs the extra `ray`.

Each node names its devices as Ray resources, one resource for each device. docs/farms.md says how to start a
node so that Ray contacts nobody else.

    {"h100@0": 1, "h100@1": 1, "phone@http://localhost:9190": 1}

After the `@` comes an OpenCL device of that node, by index or by a part of its name, or the URL of an agent
as that node reaches it. A name without one stands for the node's processor or its best device.
"""

import math
import os
import tempfile
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import tilewright
from tilewright import _progress
from tilewright._core import parse_duration

__all__ = ["Device", "FarmResult", "devices", "tune"]

# The options of `tune` that `check` does not take.
_SEARCH_OPTIONS = ("search", "workers", "trial_timeout")


@dataclass(frozen=True, order=True)
class Device:
    """One resource of one node."""

    node_id: str
    resource: str
    address: str

    def __str__(self) -> str:
        return f"{self.resource} on {self.address} (node {self.node_id[:8]})"


@dataclass
class FarmResult:
    trials: int = 0
    rejected: int = 0
    trials_by_device: dict[Device, int] = field(default_factory=dict)
    lost_devices: dict[Device, str] = field(default_factory=dict)
    """Why each dropped out. Another device took over its kernels."""
    problems: list[str] = field(default_factory=list)
    """From a check of the whole model with all the devices' winners together."""

    @property
    def passed(self) -> bool:
        return not self.problems


def _require_cluster() -> None:
    # Ray would otherwise start a cluster of its own, without any device.
    if not ray.is_initialized():
        raise tilewright.InputError("not connected to a Ray cluster: call ray.init(address) first")


def devices(kind: str) -> list[Device]:
    """The devices of the cluster's living nodes whose resource is `kind` or `kind@...`."""
    _require_cluster()
    return sorted(
        Device(node["NodeID"], resource, node["NodeManagerAddress"])
        for node in ray.nodes()
        if node["Alive"]
        for resource, amount in node["Resources"].items()
        if resource.partition("@")[0] == kind and amount >= 1
    )


def _export(records: tilewright.Records) -> bytes:
    with tempfile.NamedTemporaryFile() as file:
        records.export(file.name)
        return Path(file.name).read_bytes()


def _merge(records: tilewright.Records, lines: bytes) -> None:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(lines)
        records.merge(file.name)


@dataclass
class _Reply:
    trials: int = 0
    rejected: int = 0
    records: bytes = b""
    problems: list[str] = field(default_factory=list)
    # The hardware as its records name it.
    settings: set[tuple[str, str]] = field(default_factory=set)


def _work(
    resource: str, action: str, graph: tilewright.Graph, known: bytes, options: Mapping[str, Any]
) -> _Reply:
    """Runs on the device's node, with a private copy of the records so far."""
    selector = resource.partition("@")[2]
    place = {"remote" if "://" in selector else "device": selector}
    with tempfile.TemporaryDirectory() as folder:
        records = tilewright.Records(Path(folder) / "records.db")
        _merge(records, known)
        keywords: dict[str, Any] = {**options, **place, "db": records.path}
        if action == "check":
            return _Reply(problems=tilewright.check(graph, **keywords).problems)
        earlier = {record["recorded_at"] for record in records.list()}
        result = tilewright.tune(graph, **keywords)
        fresh = [record for record in records.list() if record["recorded_at"] not in earlier]
        settings = {(record["device"], record["driver"]) for record in fresh}
        return _Reply(result.trials, result.rejected, _export(records), settings=settings)


class _Farm:
    def __init__(self, graph: tilewright.Graph, kind: str, records: tilewright.Records) -> None:
        _require_cluster()
        self.result = FarmResult()
        self.settings: set[tuple[str, str]] = set()
        self._kind = kind
        self._records = records
        self._graph = ray.put(graph)
        self._work = ray.remote(_work)

    def working_devices(self) -> list[Device]:
        lost = self.result.lost_devices
        working = [device for device in devices(self._kind) if device not in lost]
        if working:
            return working
        if lost:
            causes = "; ".join(f"{device}: {cause}" for device, cause in lost.items())
            raise tilewright.DeviceError(f'every device of the kind "{self._kind}" has failed: {causes}')
        raise tilewright.DeviceError(
            f'no node of the Ray cluster has a resource "{self._kind}" or "{self._kind}@..."'
        )

    def run(self, action: str, jobs: Sequence[Mapping[str, Any]]) -> None:
        """Gives each job to an idle device, and to another if that one fails."""
        waiting = deque(jobs)
        running: dict[Any, tuple[Device, Mapping[str, Any]]] = {}
        try:
            while waiting or running:
                if waiting:
                    busy = {device for device, _ in running.values()}
                    idle = [device for device in self.working_devices() if device not in busy]
                    for device in idle[: len(waiting)]:
                        job = waiting.popleft()
                        running[self._start(device, action, job)] = device, job
                for task in ray.wait(list(running), timeout=1)[0]:
                    device, job = running.pop(task)
                    if not self._collect(task, device):
                        waiting.append(job)
        finally:
            for task in running:
                ray.cancel(task, force=True)

    def _start(self, device: Device, action: str, job: Mapping[str, Any]) -> Any:
        # Ray's own retries would wait for this very node.
        pinned = self._work.options(
            num_cpus=0,
            resources={device.resource: 1},
            scheduling_strategy=NodeAffinitySchedulingStrategy(device.node_id, soft=False),
            max_retries=0,
        )
        return pinned.remote(device.resource, action, self._graph, _export(self._records), job)

    def _collect(self, task: Any, device: Device) -> bool:
        try:
            reply: _Reply = ray.get(task)
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            # A mistake in the model or the options would be the same on every device.
            if not isinstance(cause, RayError | tilewright.DeviceError):
                raise cause from None
            self.result.lost_devices[device] = str(cause)
            _progress.note(f"{device} has dropped out, and another device takes over its kernels: {cause}")
            return False
        _merge(self._records, reply.records)
        self.result.trials += reply.trials
        self.result.rejected += reply.rejected
        self.result.trials_by_device[device] = self.result.trials_by_device.get(device, 0) + reply.trials
        self.result.problems += reply.problems
        self.settings |= reply.settings
        return True


def _seconds(time: str | float) -> float:
    return float(parse_duration(time if isinstance(time, str) else f"{time:f}"))


def tune(
    graph: tilewright.Graph,
    target: str = "auto",
    *,
    kind: str,
    budget: str | float = "5m",
    round_length: str | float = "5m",
    trials: int = 0,
    seed: int = 0,
    db: str | os.PathLike[str] | None = None,
    **options: Any,
) -> FarmResult:
    """Deals the model's kernels out to the cluster's devices of one `kind`, and merges their records in `db`.

    The budget is wall time, spent in rounds. After each, the records are merged and the kernels are dealt out
    again, so a device that fails costs one round, and one that joins is used from the next. `trials` limits
    all the devices together, rounded up to a whole share for each. The other options are those of
    `tilewright.tune`.
    """
    if misplaced := sorted({"device", "remote", "remotes", "part", "parts"} & options.keys()):
        raise TypeError(f"unexpected keywords {misplaced}: the cluster's resources name the devices")
    rounds = math.ceil(_seconds(budget) / _seconds(round_length))
    records = tilewright.Records(db)
    # A database that cannot be written is refused before any device has worked.
    _merge(records, b"")
    farm = _Farm(graph, kind, records)
    options["target"] = target
    for number in range(rounds):
        _progress.show(f"tuning on Ray: {farm.result.trials} trials", number, rounds)
        parts = len(farm.working_devices())
        each = {
            "budget": _seconds(budget) / rounds,
            "trials": math.ceil(trials / rounds / parts),
            "parts": parts,
        }
        # Devices that get the same kernel must not try the same configs.
        jobs = [options | each | {"part": part, "seed": seed + part} for part in range(parts)]
        farm.run("tune", jobs)
        seed += parts
    farm.run("check", [{name: value for name, value in options.items() if name not in _SEARCH_OPTIONS}])
    _progress.show("", 0, 0)
    if len(farm.settings) > (target.count(",") + 1):
        _progress.note(
            f'the devices of the kind "{kind}" differ, so each has records for only its own share of the '
            f"kernels: {sorted(farm.settings)}"
        )
    return farm.result
