import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tilewright as tw
from examples.new_operator import matmul
from tests.cli.support import oclgrind
from tests.python import te_cases
from tests.python.te_cases import assert_close, normal, run
from tilewright import ops, te

FULL = "TILEWRIGHT_FULL" in os.environ
TARGETS = ["cpu", "opencl", "intel_gen9", "mali", "adreno"]


@pytest.mark.parametrize("target", ["reference", "cpu", "opencl"])
@pytest.mark.parametrize("case", te_cases.ALGORITHMS)
def test_an_algorithm_alone_gives_what_numpy_does(case, target):
    op, inputs, expected = case()
    assert_close(run(op, inputs, target), np.asarray(expected))


def network():
    """The operator reads a convolution's output as the target lays it out, and takes a bias of its own."""
    x = te.placeholder((1, 8, 6, 6), name="x")
    k = te.reduce_axis(8)
    out = te.compute(x.shape, lambda n, c, y, z: x[n, c, z, y] * te.sum(abs(x[n, k, y, z]), k), name="out")
    builder = tw.GraphBuilder()
    term = ops.conv(builder.input("x", (1, 4, 6, 6)), builder.constant(normal(8, 4, 1, 1)))
    term = ops.relu(te.Operator("Gate", [x], out)(term) + 1)
    builder.output("y", ops.conv(term, builder.constant(normal(4, 8, 1, 1))))
    return builder.finish()


SETTINGS = [
    (target, level, precision) for target in TARGETS for level in range(4) for precision in ("fp32", "fp16")
]


@pytest.mark.parametrize(
    ("target", "level", "precision"), SETTINGS if FULL else SETTINGS[7::8] + SETTINGS[:9:8]
)
def test_a_node_among_built_in_ones(target, level, precision):
    graph = network()
    report = tw.check(graph, target, opt_level=level, precision=precision)
    assert report, report.problems
    kernels = tw.compile(graph, target, opt_level=level, precision=precision).kernels
    assert "expression" in [kernel.schedule for kernel in kernels]


def test_nan_and_infinity_go_where_the_reference_puts_them():
    x = te.placeholder((4, 2), name="x")
    k = te.reduce_axis(2)
    op = te.Operator(
        "Spread", [x], te.compute(4, lambda i: te.sum(x[i, k], k) - te.min(x[i, k], k), name="y")
    )
    values = np.array([[1, np.nan], [np.inf, 1], [-np.inf, 1], [1, 2]], np.float32)
    for target in ("reference", "cpu", "opencl"):
        np.testing.assert_array_equal(run(op, [values], target), [np.nan, np.inf, np.nan, 2])


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_package_keeps_the_operator(target, tmp_path):
    op, inputs, expected = te_cases.convolution()
    op.register(te_cases.random_schedule(op, "opencl", 0))
    tw.compile(op.graph(), target).save(tmp_path / "conv.twp")
    session = tw.Session(tw.Package.load(tmp_path / "conv.twp"))
    assert_close(session.run(dict(zip(["x", "w", "bias"], inputs, strict=True)))["out"], expected)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("seed", range(60 if FULL else 4))
def test_no_schedule_changes_the_result(seed, target):
    op, inputs, expected = te_cases.convolution()
    op.register(te_cases.random_schedule(op, target, seed))
    assert_close(run(op, inputs, target), expected)


def test_staged_kernels_have_no_race_and_no_stray_access():
    environment = oclgrind() | {"OCLGRIND_INST_COUNTS": "1", "PYTHONPATH": ":".join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-m", te_cases.__name__],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "barrier" in done.stdout


def test_a_schedule_serves_its_target_from_level_two():
    op = matmul(20, 50, 30)
    s = te.Schedule(op, "mali", "by_rows")
    s.bind("block", s.loops()[0])
    op.register(s)
    schedules = {
        (target, level): tw.compile(op.graph(), target, opt_level=level).kernels[0].schedule
        for target, level in [("cpu", 1), ("cpu", 2), ("adreno", 2), ("mali", 2)]
    }
    assert list(schedules.values()) == ["expression", "own", "own", "by_rows"]
    assert op.check("cpu")


def test_loops_and_source_follow_the_config():
    op = matmul(256, 256, 64)
    config = {"ys": 4, "xs": 8, "depth": 16}
    loops = op.loops("opencl", config)
    assert "local copy of A: 32x16, prefetched" in loops
    assert "private totals of C: 64" in loops
    assert "reqd_work_group_size(32, 1, 1)" in op.source("opencl", config)


def test_defaults_shrink_to_fit_the_device():
    op, a, b = matmul(8, 64, 7000), normal(8, 7000), normal(7000, 64)
    assert tw.compile(op.graph(), "cpu").kernels[0].config["width"] == 1
    assert_close(run(op, [a, b], "cpu"), a @ b)


def test_names_never_reach_the_kernel():
    def source(name):
        x = te.placeholder((4, 4), name=name)
        k = te.reduce_axis(4, name)
        return te.Operator(name, [x], te.compute(4, lambda i: te.sum(x[i, k], k), name=name)).source("opencl")

    assert source('*/ } "\n#error é {0}') == source("x")


def test_tuning_records_serve_the_same_operator_alone(tmp_path):
    options = {"db": tmp_path / "records.db", "threads": 1}
    assert tw.tune(matmul(32, 32, 32).graph(), "cpu", trials=4, **options).rejected == 0
    assert tw.compile(matmul(32, 32, 32).graph(), "cpu", **options).kernels[0].tuned
    changed = matmul(32, 32, 32)
    changed.register(te.Schedule(changed, "cpu"))
    assert not tw.compile(changed.graph(), "cpu", **options).kernels[0].tuned


def custom_model():
    table = numpy_helper.from_array(np.float32([1, 2, 3]))
    nodes = [
        helper.make_node("Relu", ["x"], ["r"]),
        helper.make_node(
            "Roll", ["r", "", "c"], ["y", "z"], "roll", domain="com.example", by=2, gain=0.5, table=table
        ),
    ]
    x, y, z = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2, 3]) for name in "xyz")
    graph = helper.make_graph(nodes, "g", [x], [y, z], [numpy_helper.from_array(np.float32(7), "c")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def test_an_operator_stands_for_an_onnx_one():
    kept = []

    def roll(term, omitted, offset, *, by, gain, table):
        assert omitted is None
        kept.append(term)
        x = te.placeholder(term.shape, term.dtype, name="x")
        out = te.compute(x.shape, lambda i, j: x[i, (j - by) % 3] * gain + offset.value.item(), name="out")
        return te.Operator("Roll", [x], out)(term), term * term.builder.constant(table)

    with pytest.raises(tw.InputError, match=r"com\.example\.Roll"):
        tw.load(custom_model())
    graph = tw.load(custom_model(), operators={"com.example.Roll": roll})
    x = normal(2, 3)
    outputs = tw.Session(tw.compile(graph, "cpu")).run({"x": x})
    assert_close(outputs["y"], np.roll(np.maximum(x, 0), 2, 1) * 0.5 + 7)
    assert_close(outputs["z"], np.maximum(x, 0) * np.float32([1, 2, 3]))
    assert (kept[0] + 1).shape == (2, 3)


@pytest.mark.parametrize(
    ("converter", "error", "message"),
    [
        (lambda x, *_, **__: x, tw.InputError, '"roll".*2 outputs, but its converter gave 1'),
        (lambda *_, **__: 3, tw.InputError, '"roll".*must give a Term'),
        (lambda x, *_, **__: matmul(2, 2, 2)(x, x), tw.InputError, '"roll".*"A" must be'),
        (lambda *_, **__: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_wrong_converter_is_an_error(converter, error, message):
    with pytest.raises(error, match=message):
        tw.load(custom_model(), operators={"com.example.Roll": converter})


def test_a_vector_of_overlapping_blocks_stores_each_element_once():
    x = te.placeholder(5, name="x")
    op = te.Operator("Twice", [x], te.compute(5, lambda i: 2 * x[i], name="y"))
    s = te.Schedule(op, "opencl")
    outer, inner = s.split(s.loops()[0], 3)
    s.reorder(inner, outer)
    s.bind("thread", inner)
    s.vectorize(outer)
    op.register(s)
    values = normal(5)
    assert_close(run(op, [values], "opencl"), 2 * values)
