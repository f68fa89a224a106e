"""Runs models through the command line, and compares their outputs."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

ROOT = Path(__file__).parents[2]
BINARY = ROOT / "build" / "bin" / "tilewright"
SHARED = ROOT.parent / "shared"
FULL = os.environ.get("TILEWRIGHT_FULL") == "1"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the models in ../shared")
slow = pytest.mark.skipif(not FULL, reason="slow: scripts/test --full runs it")

# What tests of an importer run on. By default the targets' own tests cover the primitives.
TARGETS = ["reference", "cpu", "opencl"] if FULL else ["reference"]


class RefusedError(Exception):
    """The command exited with 2."""


def tilewright(*arguments, **options):
    done = subprocess.run(
        [BINARY, *map(str, arguments)], capture_output=True, text=True, errors="replace", **options
    )
    if done.returncode == 2:
        raise RefusedError(done.stderr)
    assert done.returncode == 0, f"exit status {done.returncode}: {done.stderr}"
    return done.stdout


def with_inputs(command, model, inputs, *flags):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "inputs.npz", **inputs)
        return tilewright(
            command, model, *(["--input", Path(folder) / "inputs.npz"] if inputs else []), *flags
        )


def run(model, inputs, target="reference", *flags):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "outputs.npz"
        with_inputs("run", model, inputs, "--target", target, "--output", output, *flags)
        return dict(np.load(output))


def kernels(model, inputs, target, *flags):
    return json.loads(with_inputs("inspect", model, inputs, "--target", target, "--json", *flags))["kernels"]


def run_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    return dict(
        zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True)
    )


def assert_agree(outputs, expected, steps=0, error=1e-4, relative=0):
    """Floats may differ by `error` of the largest value plus `relative` of their own; integers by `steps`."""
    assert sorted(outputs) == sorted(expected)
    for name, wanted in expected.items():
        assert (outputs[name].dtype, outputs[name].shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype.kind != "f" and steps == 0:
            np.testing.assert_array_equal(outputs[name], wanted, err_msg=name)
            continue
        wide = wanted.astype(np.float64)
        allowed = (
            error * np.abs(wide[np.isfinite(wide)]).max(initial=0) if wanted.dtype.kind == "f" else steps
        )
        np.testing.assert_allclose(
            outputs[name].astype(np.float64), wide, rtol=relative, atol=allowed, err_msg=name
        )


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)
