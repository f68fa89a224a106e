"""The peers. Each runs in a process of its own, so that one that crashes or hangs costs only its own figure.

A peer's module has `contenders(work, setting)`, whose first is its best effort at our precision.
"""

import contextlib
import importlib
import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from bench.contenders import Contender, Row
from bench.networks import NETWORKS
from bench.work import Kind, Work
from bench.works import EXPORTED, OPERATORS, onnxruntime_session

# Beyond its tuning time, for a peer to get ready or to time a round.
PATIENCE_SECONDS = 180


@dataclass(frozen=True)
class Setting:
    threads: int
    # The name of our OpenCL device; none on the CPU.
    device: str | None
    tuning_seconds: float
    # Empty, and the peer's own.
    folder: Path
    has_vnni: bool = False
    precision: str = "fp32"


@dataclass(frozen=True)
class Peer:
    module: str
    on_cpu: bool
    takes: Callable[[Work], bool]
    tunes: bool = False


def has_torch_module(work: Work) -> bool:
    return work.name in {*NETWORKS, *EXPORTED, *OPERATORS}


# The first that takes a work is its main peer.
PEERS = {
    "onnxruntime": Peer("onnx_runtime", on_cpu=True, takes=lambda work: not work.is_tflite),
    "litert": Peer("litert", on_cpu=True, takes=lambda work: work.is_tflite),
    # Of the quantised models it reads one, and answers that one wrongly.
    "openvino": Peer("open_vino", on_cpu=True, takes=lambda work: work.kind != Kind.QUANTISED),
    "tvm": Peer("meta_schedule", on_cpu=True, takes=lambda work: work.name == "resnet18", tunes=True),
    "torch": Peer("torch_cuda", on_cpu=False, takes=has_torch_module),
    "torch.compile": Peer("torch_compile", on_cpu=False, takes=has_torch_module, tunes=True),
    "tinygrad": Peer("tinygrad_beam", on_cpu=False, takes=lambda work: work.name == "resnet18", tunes=True),
}


def with_norms_folded(work: Work, folder: Path) -> Path:
    """Still plain ONNX, for the peers that would not fold batch norms themselves."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folder / "folded.onnx")
    onnxruntime_session(work.model, options)
    # It lists every domain that it knows, and peers refuse those that they do not.
    model = onnx.load(folder / "folded.onnx")
    standard = [entry for entry in model.opset_import if not entry.domain]
    model.ClearField("opset_import")
    model.opset_import.extend(standard)
    onnx.save(model, folder / "folded.onnx")
    return folder / "folded.onnx"


def serve(module: str, connection: Connection) -> None:
    # A process group of its own, so that the workers that it starts can be ended with it.
    os.setpgrp()
    peer = importlib.import_module(f"bench.peers.{module}")
    contenders: list[Contender] = []
    with contextlib.suppress(EOFError):
        while True:
            subject, argument = connection.recv()
            answer: list[Row] | float | RuntimeError
            try:
                if isinstance(subject, Work):
                    contenders = peer.contenders(subject, argument)
                    answer = [contender.row for contender in contenders]
                else:
                    answer = contenders[subject].time_round(argument)
            except Exception:
                answer = RuntimeError(traceback.format_exc())
            connection.send(answer)


class PeerProcess:
    """Starts at once, so that its imports overlap other work, and again after a crash."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(self._peer.module, theirs))
        self._process.start()
        theirs.close()

    def close(self) -> None:
        if self._process.pid is not None and not self._connection.closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()
            self._connection.close()

    def _ask(self, subject: Work | int, argument: Setting | float, seconds: float = 0) -> Any:
        try:
            self._connection.send((subject, argument))
            if not self._connection.poll(seconds + PATIENCE_SECONDS):
                self.close()
                raise RuntimeError(f"no answer within {seconds + PATIENCE_SECONDS:.0f} s")
            answer = self._connection.recv()
        except (EOFError, OSError):
            self.close()
            raise RuntimeError("its process ended; bench/requirements.txt lists what peers need") from None
        if isinstance(answer, RuntimeError):
            raise answer
        return answer

    def contenders(self, work: Work, setting: Setting) -> list[Contender]:
        """They last until the next call."""
        if self._connection.closed:
            self._start()
        rows = self._ask(work, setting, setting.tuning_seconds if self._peer.tunes else 0)
        return [Contender(row, partial(self._ask, index)) for index, row in enumerate(rows)]
