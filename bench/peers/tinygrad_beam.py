"""tinygrad's OpenCL back end under its JIT, with a beam search that stops when the tuning time is up."""

import ctypes
import importlib
import itertools
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.metadata import version
from typing import Any

from bench.contenders import Contender, checked, median_ms
from bench.networks import INPUT, OUTPUT
from bench.peers import Setting, with_norms_folded
from bench.work import Work

# It reads these as it is imported. With no cache on disk, no earlier search serves.
os.environ |= {"DEV": "CL", "CACHELEVEL": "0", "JITBEAM": "2", "IGNORE_JIT_FIRST_BEAM": "1"}
tinygrad, onnx_frontend, search, heuristic, back_end = (
    importlib.import_module(f"tinygrad{name}")
    for name in ("", ".nn.onnx", ".codegen.opt.search", ".codegen.opt.heuristic", ".runtime.ops_cl")
)


def select_device(name: str) -> None:
    """tinygrad itself looks at the first platform alone."""
    cl = back_end.cl
    platforms, devices, count = (cl.cl_platform_id * 64)(), (cl.cl_device_id * 64)(), ctypes.c_uint32()
    back_end.check(cl.clGetPlatformIDs(len(platforms), platforms, count))
    for platform in platforms[: count.value]:
        if cl.clGetDeviceIDs(platform, cl.CL_DEVICE_TYPE_ALL, len(devices), devices, count) != 0:
            continue
        for device in devices[: count.value]:
            text = ctypes.create_string_buffer(256)
            back_end.check(cl.clGetDeviceInfo(device, cl.CL_DEVICE_NAME, len(text), text, None))
            if text.value.decode().strip() == name:
                back_end.CLDevice.device_ids = (cl.cl_device_id * 1)(device)
                return
    raise RuntimeError(f"no OpenCL device is called {name}")


class TimedSearch:
    """Takes the place of its beam search, which has no time limit, and of that search's pool of compilers."""

    def __init__(self, seconds: float) -> None:
        self._beam_search, self._pool = search.beam_search, search.get_worker_pool()
        self._seconds = seconds
        self._deadline = math.inf
        self.spent, self.kernels, self.searched = 0.0, 0, 0

    def imap_unordered(self, lower: Callable[[Any], Any], candidates: Iterable[Any]) -> Iterator[Any]:
        if time.monotonic() < self._deadline:
            lowered = self._pool.imap_unordered(lower, candidates)
            yield from itertools.takewhile(lambda _: time.monotonic() < self._deadline, lowered)

    def __call__(self, kernel: Any, buffers: Any, variables: Any, *options: Any) -> Any:
        """The faster of what the search finds and tinygrad's heuristic; once the time is up, the latter."""
        self.kernels += 1
        plain = heuristic.hand_coded_optimizations(kernel.copy())
        if self.spent >= self._seconds:
            return plain
        start = time.monotonic()
        self._deadline = start + self._seconds - self.spent
        found = self._beam_search(kernel, buffers, variables, *options)
        self.spent += time.monotonic() - start
        if self.spent < self._seconds:
            self.searched += 1
        else:
            search.terminate_worker_pool()

        def seconds_of(candidate: Any) -> float:
            _, lowered = search._try_compile((0, candidate))
            return (
                min(search._time_program(lowered[0], variables, buffers, allow_test_size=False))
                if lowered
                else math.inf
            )

        return min(found, plain, key=seconds_of)


def contenders(work: Work, setting: Setting) -> list[Contender]:
    select_device(setting.device or "")
    timed = TimedSearch(setting.tuning_seconds)
    vars(search).update(beam_search=timed, get_worker_pool=lambda: timed)

    runner = onnx_frontend.OnnxRunner(with_norms_folded(work, setting.folder))
    network = tinygrad.TinyJit(lambda image: runner({INPUT: image})[OUTPUT].realize())
    image, device = tinygrad.Tensor(work.inputs()[INPUT]).realize(), tinygrad.Device["CL"]

    def run() -> Any:
        output = network(image)
        device.synchronize()
        return output

    # The JIT searches in its second run, and replays from the third on.
    run()
    run()
    outputs = {OUTPUT: run().numpy()}
    search.terminate_worker_pool()
    name = f"tinygrad {version('tinygrad')}, {timed.searched} of {timed.kernels} kernels searched"
    return [Contender(checked(name, work, outputs, tuning_s=timed.spent), partial(median_ms, run))]
