"""ONNX's own tests, read from the onnx package. Each one passes or is refused by name.

`python -m tests.relay_lite.test_onnx_conformance TARGET` prints the counts that docs/models.md gives.
"""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.relay_lite.support import RefusedError, assert_agree, kernels, run, slow, with_inputs

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
TYPES = {getattr(onnx.TensorProto, name) for name in ["BOOL", "FLOAT16", "FLOAT", "DOUBLE"]} | {
    getattr(onnx.TensorProto, f"{sign}INT{bits}") for sign in ["", "U"] for bits in [8, 16, 32, 64]
}
# ONNX's own tolerance, which these tests are written to: some expected values have only four digits.
RTOL = 1e-3
# The operators that refusals may name. docs/operators.md says what each lacks.
REFUSED = [
    "BitCast",
    "Det",
    "Dropout",
    "ImageDecoder",
    "MaxUnpool",
    "Resize",
    "TfIdfVectorizer",
    "Unique",
]


def is_in_scope(folder):
    graph = onnx.load(folder / "model.onnx").graph
    return all(node.domain in ("", "ai.onnx") for node in graph.node) and all(
        value.type.tensor_type.elem_type in TYPES for value in [*graph.input, *graph.output]
    )


def read_tensors(folder, kind, values):
    paths = (folder / "test_data_set_0" / f"{kind}_{index}.pb" for index in range(len(values)))
    return {
        value.name: numpy_helper.to_array(onnx.load_tensor(path))
        for value, path in zip(values, paths, strict=True)
    }


def outcome(folder, target):
    """'kernels' if it passes wholly as kernels, else 'passed', 'random', 'refused', or the fault."""
    graph = onnx.load(folder / "model.onnx").graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = read_tensors(folder, "input", [value for value in graph.input if value.name not in constants])
    expected = read_tensors(folder, "output", graph.output)
    # The expected float16 values were themselves rounded after every step.
    error = 2e-3 if any(array.dtype == np.float16 for array in expected.values()) else 1e-4
    try:
        if folder.name.startswith("test_bernoulli"):
            # Its expected values are one draw of NumPy's. test_loops.py tests the distribution.
            ((name, drawn),) = run(folder / "model.onnx", inputs, target).items()
            assert (drawn.dtype, drawn.shape) == (expected[name].dtype, expected[name].shape)
            assert set(drawn.ravel()) <= {0, 1}
            return "random"
        if target == "reference":
            assert_agree(run(folder / "model.onnx", inputs), expected, error=error, relative=RTOL)
            return "passed"
        with TemporaryDirectory() as scratch:
            package = Path(scratch) / "model.twp"
            with_inputs("compile", folder / "model.onnx", inputs, "--target", target, "-o", package)
            assert_agree(run(package, inputs, "auto"), expected, error=error, relative=RTOL)
            return (
                "passed"
                if any(kernel["target"] == "reference" for kernel in kernels(package, {}, "auto"))
                else "kernels"
            )
    except RefusedError as refusal:
        named = any(f"{name}:" in str(refusal) or f'{name} "' in str(refusal) for name in REFUSED)
        return "refused" if named else f"{folder.name}: {refusal}"
    except AssertionError as failure:
        return f"{folder.name}: {' '.join(str(failure).split())[:300]}"


def outcomes(suite, target, every=1):
    folders = [folder for folder in sorted((DATA / suite).iterdir())[::every] if is_in_scope(folder)]
    with ThreadPoolExecutor(cpu_count()) as pool:
        return Counter(pool.map(lambda folder: outcome(folder, target), folders))


def assert_none_wrong(counts):
    assert set(counts) <= {"kernels", "passed", "random", "refused"}


@pytest.mark.parametrize(("target", "every"), [("reference", 3), ("cpu", 61)])
def test_a_slice_of_the_node_tests(target, every):
    counts = outcomes("node", target, every)
    assert_none_wrong(counts)
    assert counts["refused"] < counts.total() / 10


@slow
@pytest.mark.parametrize(("target", "as_kernels"), [("reference", 0), ("cpu", 1300)])
def test_node_tests(target, as_kernels):
    counts = outcomes("node", target)
    assert_none_wrong(counts)
    assert counts["kernels"] + counts["passed"] >= 1476
    assert counts["kernels"] >= as_kernels


@pytest.mark.parametrize("target", ["reference", pytest.param("cpu", marks=slow)])
@pytest.mark.parametrize("suite", ["pytorch-converted", "pytorch-operator", "simple"])
def test_old_opsets_and_whole_models(suite, target):
    counts = outcomes(suite, target)
    assert counts and set(counts) <= {"kernels", "passed"}


if __name__ == "__main__":
    for suite in ["node", "pytorch-converted", "pytorch-operator"]:
        for result, count in outcomes(suite, sys.argv[1]).most_common():
            print(suite, count, result)
