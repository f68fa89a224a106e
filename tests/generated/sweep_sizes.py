"""Runs generated graphs with ranges and state: python -m tests.generated.sweep_sizes --count 100

Each package runs at three sizes, for two steps if it has state, and must agree with ONNX Runtime. With
--check, `tilewright check` judges it instead, and flags after `--` go to that.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import tilewright as tw
from tests.generated.sweep import BINARY, TARGETS
from tests.generated.varying import expected_runs, generate, varying_model
from tests.relay_lite.support import assert_agree

# As `check` allows a quantised model, and the largest scale that the graphs have.
STEPS, LARGEST_SCALE = 8, 0.05


def disagreement(seeds, target, level):
    """How the package differs from ONNX Runtime; empty if it does not."""
    sketches = [generate(seed) for seed in seeds]
    coarse = {name for s in sketches for name in s.coarse}
    model, options = varying_model(sketches)
    try:
        session = tw.Session(
            tw.compile(tw.load(model.SerializeToString(), **options), target, opt_level=level)
        )
        for inputs, runs in expected_runs(sketches, model):
            session.reset()
            for expected in runs:
                outputs = session.run(inputs)
                for name in coarse & set(expected):
                    wanted = expected.pop(name)
                    allowed = STEPS * (LARGEST_SCALE if wanted.dtype.kind == "f" else 1)
                    np.testing.assert_allclose(
                        np.float64(outputs.pop(name)), np.float64(wanted), atol=allowed, rtol=0, err_msg=name
                    )
                assert_agree(outputs, expected)
    except (tw.Error, AssertionError) as error:
        return " ".join(f"{type(error).__name__}: {error}".split())
    return ""


def write_case(seeds, folder):
    """Returns the arguments with which `tilewright check` reads it."""
    sketches = [generate(seed) for seed in seeds]
    model, options = varying_model(sketches)
    stem = folder / f"graphs{seeds[0]}"
    stem.with_suffix(".onnx").write_bytes(model.SerializeToString())
    np.savez(stem, **next(expected_runs(sketches, model))[0])
    flags = [f"--state={before}={after}" for before, after in options["state"].items()]
    for name, shape in options["shapes"].items():
        flags.append(f"--shape={name}=" + "x".join("..".join(map(str, np.atleast_1d(n))) for n in shape))
    return [stem.with_suffix(".onnx"), "--input", stem.with_suffix(".npz"), *flags]


def failed_check(seeds, target, level, flags=()):
    """What `check` finds, or Oclgrind if that is the device; else empty."""
    with tempfile.TemporaryDirectory() as folder:
        command = [
            BINARY,
            "check",
            *write_case(seeds, Path(folder)),
            "--target",
            target,
            f"-O{level}",
            *flags,
        ]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    findings = [line for line in done.stdout.splitlines() if not line.startswith(("  tried", "  output"))]
    is_clean = done.returncode == 0 and "Kernel:" not in done.stderr
    return "" if is_clean else " ".join([done.stderr.strip(), *findings])


def run_batch(problem_with, batch):
    """Prints the failures, and returns how many there are."""
    seeds, target, level = batch
    together = problem_with(seeds, target, level)
    problems = (
        {seed: problem_with([seed], target, level) for seed in seeds} if together and len(seeds) > 1 else {}
    )
    problems = {seed: problem for seed, problem in problems.items() if problem} or {seeds: together}
    for seed, problem in problems.items():
        if problem:
            print(f"FAILED seed {seed} {target} -O{level}: {problem[:500]}", flush=True)
    return len(problems) if together else 0


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--targets", nargs="+", default=TARGETS, help="the models take these in turn")
    parser.add_argument("--levels", nargs="+", type=int, default=[3, 3, 2, 1, 0], help="and these")
    parser.add_argument("--batch", type=int, default=10, help="graphs in a model")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--check", action="store_true")
    parser.add_argument(
        "--save", type=Path, help="only write the models here, and print the arguments of each"
    )
    parser.add_argument("flags", nargs="*")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    groups = [seeds[start : start + options.batch] for start in range(0, len(seeds), options.batch)]
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
        for group in groups:
            print(*write_case(group, options.save))
        return 0
    turns = itertools.cycle(itertools.product(options.levels, options.targets))
    batches = [(group, target, level) for group, (level, target) in zip(groups, turns, strict=False)]
    problem_with = partial(failed_check, flags=options.flags) if options.check else disagreement
    with ProcessPoolExecutor(options.jobs) as pool:
        failed = sum(pool.map(partial(run_batch, problem_with), batches))
    print(f"{len(seeds)} graphs, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
