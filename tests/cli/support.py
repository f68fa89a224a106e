"""Runs the built programs as users do, on small models that are made on the spot."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build" / "bin"
LIB = ROOT / "build" / "lib"
TOKEN = {"TILEWRIGHT_TOKEN": "secret"}


def tilewright(*arguments, status=0, env=None, cwd=None, prefix=()):
    command = [*prefix, BIN / "tilewright", *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | (env or {}), cwd=cwd, timeout=600
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def as_json(*arguments, **options):
    return json.loads(tilewright(*arguments, "--json", **options).stdout)


def require_opencl():
    if all(device["target"] == "cpu" for device in as_json("devices")["devices"]):
        pytest.skip("no OpenCL driver")


def faults(**settings):
    """The environment for a driver with these faults: see tests/runtime/fault_layer.hpp."""
    require_opencl()
    chosen = {f"FAULT_{name.upper()}": str(value) for name, value in settings.items()}
    return {"OPENCL_LAYERS": str(LIB / "libfault_layer.so"), "TILEWRIGHT_CACHE_DIR": "", **chosen}


def oclgrind():
    """The environment in which Oclgrind is the driver, and reports races and stray accesses on stderr."""
    library = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
    if not library.exists():
        pytest.skip("Oclgrind is not installed")
    return {"OCL_ICD_VENDORS": str(library), "OCLGRIND_DATA_RACES": "1", "OCLGRIND_UNIFORM_WRITES": "1"}


def intel_runtime():
    """The environment in which Intel's CPU runtime is the driver."""
    library = Path(sys.prefix) / "lib" / "libintelocl.so"
    if not library.exists():
        pytest.skip("the intel-opencl-rt package is not installed")
    return {"OCL_ICD_VENDORS": str(library)}


def nvidia_profile(folder, compute_units=1, max_work_group_size=256):
    """The file of a device for which kernels use NVIDIA's instructions."""
    profile = {"device_name": "With tensor cores", "compute_units": compute_units, "compute_capability": 8}
    profile |= {
        "local_mem_size": 49152,
        "local_mem_type": "local",
        "max_work_group_size": max_work_group_size,
    }
    (folder / "device.json").write_text(json.dumps(profile))
    return str(folder / "device.json")


def save_model(path, nodes, shape, weights=None):
    """A float model from "x" to "y". Each node is (operator, name, inputs), and its output takes its name."""
    made = [helper.make_node(operator, inputs, [name], name=name) for operator, name, inputs in nodes]
    made[-1].output[0] = "y"
    graph = helper.make_graph(
        made,
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32(array), name) for name, array in (weights or {}).items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


class Network:
    """y = softmax(tanh(x @ first) @ second) for any batch, with 24 inputs and NumPy's result."""

    def __init__(self, folder):
        random = np.random.default_rng(1)
        first, second = random.normal(size=(40, 64)) / 4, random.normal(size=(64, 10)) / 4
        nodes = [
            ("MatMul", "dense1", ["x", "first"]),
            ("Tanh", "squash", ["dense1"]),
            ("MatMul", "dense2", ["squash", "second"]),
            ("Softmax", "scores", ["dense2"]),
        ]
        self.model = save_model(folder / "net.onnx", nodes, ["batch", 40], {"first": first, "second": second})
        self.x = np.float32(random.normal(size=(24, 40)))
        powers = np.exp(np.tanh(self.x @ first) @ second)
        self.y = powers / powers.sum(axis=1, keepdims=True)
        self.inputs, self.outputs = folder / "in.npz", folder / "out.npz"
        np.savez(self.inputs, x=self.x)
        self.arguments = [self.model, "--input", self.inputs]

    def assert_right(self, y):
        np.testing.assert_allclose(y, self.y, atol=1e-5)

    def assert_runs(self, *flags, model=None, **options):
        self.outputs.unlink(missing_ok=True)
        arguments = [model or self.model, "--input", self.inputs, "--output", self.outputs]
        done = tilewright("run", *arguments, *flags, **options)
        self.assert_right(np.load(self.outputs)["y"])
        return done


@contextlib.contextmanager
def agent(*flags, **options):
    """Gives the URL of an agent on loopback."""
    with agent_process(*flags, **options) as (_, url):
        yield url


@contextlib.contextmanager
def agent_process(*flags, command=(BIN / "tilewright-agent",), env=None):
    process = subprocess.Popen(
        [*command, "--port", "0", *flags],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | TOKEN | (env or {}),
    )
    try:
        yield process, process.stdout.readline().split()[-1]
    finally:
        process.kill()
        process.communicate()
