"""TVM on the CPU: Relax in NHWC with its weights packed ahead of time, tuned by MetaSchedule."""

import importlib
import logging
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import ModuleType
from typing import Any

import onnx

from bench.contenders import Contender, checked, median_ms
from bench.networks import INPUT, OUTPUT
from bench.peers import Setting, with_norms_folded
from bench.work import Work

# Or each of its processes would import PyTorch, where that is installed.
os.environ["TVM_FFI_DISABLE_TORCH_C_DLPACK"] = "1"
sys.modules["torch"] = None  # type: ignore[assignment]
tvm, relax, onnx_frontend, meta_schedule, codegen = (
    importlib.import_module(f"tvm{name}")
    for name in ("", ".relax", ".relax.frontend.onnx", ".s_tir.meta_schedule", ".target.codegen")
)

# Parsing the intrinsics of devices that are not in use would take a good part of the tuning time.
sys.modules |= {
    f"tvm.s_tir.tensor_intrin.{name}": ModuleType(name) for name in ("cuda", "rocm", "hexagon", "riscv_cpu")
}
importlib.import_module("tvm.s_tir.tensor_intrin")

# With its defaults, made for runs of hours, the time would be up before most kernels had had one trial.
SECONDS_PER_TRIAL, POPULATION, TIMING_MILLISECONDS = 2, 64, 20
# Kernels that differ only in what is fused after them share their trials.
EQUALITY = "anchor-block"
# Of an exception, only the message passes through TVM.
TIME_IS_UP = "the tuning time is up"


def stop_at(deadline: float, tasks: int) -> Any:
    """Not before each task has had a turn, since one without a schedule runs as plain loops."""
    served: set[int] = set()

    def apply(scheduler: Any, task: int, *results: Any) -> None:
        served.add(task)
        if len(served) == tasks and time.monotonic() > deadline:
            raise RuntimeError(TIME_IS_UP)

    return meta_schedule.measure_callback.measure_callback._PyMeasureCallback(apply)


def builder(threads: int) -> Any:
    """In this process: TVM's own starts new ones for every batch, and their imports outlast a small batch."""
    local = meta_schedule.builder.local_builder

    def build(job: Any) -> Any:
        try:
            return local.BuilderResult(
                local.default_export(local.default_build(job.mod, job.target, None)), None
            )
        except Exception as error:
            return local.BuilderResult(None, str(error))

    def build_all(jobs: Any) -> list[Any]:
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(build, jobs))

    return meta_schedule.builder.builder._PyBuilder(build_all)


def tune(module: Any, target: Any, setting: Setting) -> Any:
    deadline, folder = time.monotonic() + setting.tuning_seconds, str(setting.folder)
    tasks, weights = meta_schedule.relax_integration.extracted_tasks_to_tune_contexts(
        meta_schedule.relax_integration.extract_tasks(module, target, module_equality=EQUALITY),
        folder,
        strategy=meta_schedule.search_strategy.EvolutionarySearch(
            population_size=POPULATION, init_min_unmeasured=POPULATION // 4
        ),
        num_threads=setting.threads,
        seed=1,
    )
    database = meta_schedule.database.JSONDatabase(work_dir=folder, module_equality=EQUALITY)
    timing = meta_schedule.runner.EvaluatorConfig(min_repeat_ms=TIMING_MILLISECONDS)
    try:
        meta_schedule.tune_tasks(
            tasks=tasks,
            task_weights=weights,
            work_dir=folder,
            max_trials_global=1_000_000,
            num_trials_per_iter=min(max(int(setting.tuning_seconds / SECONDS_PER_TRIAL / len(tasks)), 1), 64),
            builder=builder(setting.threads),
            runner=meta_schedule.runner.LocalRunner(timeout_sec=120, evaluator_config=timing),
            database=database,
            measure_callbacks=[
                *meta_schedule.MeasureCallback.create("default"),
                stop_at(deadline, len(tasks)),
            ],
            module_equality=EQUALITY,
        )
    except RuntimeError as error:
        if TIME_IS_UP not in str(error):
            raise
    return database


def contenders(work: Work, setting: Setting) -> list[Contender]:
    logging.disable(logging.INFO)
    os.environ["TVM_NUM_THREADS"] = str(setting.threads)
    target = tvm.target.Target(
        {"kind": "llvm", "mcpu": codegen.llvm_get_system_cpu(), "num-cores": setting.threads}
    )
    passes = relax.transform
    with target:
        module = onnx_frontend.from_onnx(onnx.load(with_norms_folded(work, setting.folder)))
        module = passes.ConvertLayout({"relax.nn.conv2d": ["NHWC", "HWIO"]})(module)
        module = passes.AttachAttrLayoutFreeBuffers()(relax.get_pipeline("zero")(module))
        start = time.monotonic()
        database = tune(module, target, setting)
        seconds = time.monotonic() - start
        with database:
            module = passes.MetaScheduleApplyDatabase()(module)
        module = passes.FoldConstant()(passes.SplitLayoutRewritePreproc()(module))
    machine = relax.VirtualMachine(tvm.compile(module, target=target), tvm.cpu())
    run = partial(machine["main"], tvm.runtime.tensor(work.inputs()[INPUT]))
    name = f"TVM {tvm.__version__} MetaSchedule, {len(database)} trials"
    return [
        Contender(checked(name, work, {OUTPUT: run().numpy()}, tuning_s=seconds), partial(median_ms, run))
    ]
