"""How few launches a GPU needs, and that the kernels which save them agree with ONNX Runtime."""

import numpy as np
import pytest

import tilewright as tw
from tests.cli.support import as_json
from tests.relay_lite.support import FULL, assert_agree, floats, run_onnxruntime
from tests.relay_lite.varying_support import assert_follows_onnx_runtime, model_of

GPUS = ["opencl", *(["intel_gen9", "mali", "adreno"] if FULL else [])]
WIDTH, HEAD = 64, 16


def last_variants(kernels):
    """These run at the smallest sizes."""
    return [
        kernel
        for kernel, after in zip(kernels, [*kernels[1:], None], strict=True)
        if not (after and after["variant"])
    ]


def inspect(model, folder, *flags):
    (folder / "model.onnx").write_bytes(model)
    return last_variants(as_json("inspect", folder / "model.onnx", *flags)["kernels"])


def decoder_layer():
    """As Llama's, with four heads."""

    def norm(y, x):
        return (
            f"{y}0 = Mul({x}, {x}) {y}1 = ReduceMean({y}0, last) {y}2 = Add({y}1, small) {y}3 = Sqrt({y}2)"
            f" {y}4 = Div({x}, {y}3) {y} = Mul({y}4, gain)"
        )

    def heads(y):
        return (
            f"{y}0 = MatMul(n, w{y}) {y}1 = Reshape({y}0, split) {y} = Transpose <perm = [0, 2, 1, 3]> ({y}1)"
        )

    def rotated(y, x):
        return (
            f"{y}0, {y}1 = Split <axis = 3, num_outputs = 2> ({x}) {y}2 = Neg({y}1)"
            f" {y}3 = Concat <axis = 3> ({y}2, {y}0) {y}4 = Mul({y}3, sine) {y}5 = Mul({x}, cosine)"
            f" {y} = Add({y}4, {y}5)"
        )

    sizes = dict.fromkeys("qkvo", (WIDTH, WIDTH)) | {"g": (WIDTH, 96), "u": (WIDTH, 96), "d": (96, WIDTH)}
    return model_of(
        f"""(float[1, t, {WIDTH}] x, float[t, {HEAD}] sine, float[t, {HEAD}] cosine,
             float[1, 4, p, {HEAD}] past_k, float[1, 4, p, {HEAD}] past_v) => (y, present_k, present_v) {{
            {norm("n", "x")} {heads("q")} {heads("k")} {heads("v")} {rotated("rq", "q")} {rotated("rk", "k")}
            present_k = Concat <axis = 2> (past_k, rk) present_v = Concat <axis = 2> (past_v, v)
            kt = Transpose <perm = [0, 1, 3, 2]> (present_k) s = MatMul(rq, kt) w = Softmax(s)
            a = MatMul(w, present_v) at = Transpose <perm = [0, 2, 1, 3]> (a) am = Reshape(at, merged)
            o = MatMul(am, wo) r = Add(o, x) {norm("m", "r")}
            g = MatMul(m, wg) gs = Sigmoid(g) ga = Mul(g, gs) u = MatMul(m, wu) h = Mul(ga, u)
            d = MatMul(h, wd) y = Add(d, r)
        }}""",
        last=np.array([-1]),
        small=np.float32(1e-5),
        gain=floats(WIDTH),
        split=np.array([1, -1, 4, HEAD]),
        merged=np.array([1, -1, WIDTH]),
        **{f"w{name}": floats(*shape, seed=seed) / 8 for seed, (name, shape) in enumerate(sizes.items())},
    )


@pytest.mark.parametrize("profile", ["mali-g610", "adreno-730", "intel-gen12-96eu"])
def test_a_token_takes_six_launches_a_layer(profile, tmp_path):
    flags = [
        "--shape",
        f"x=1x1..8x{WIDTH}",
        "--shape",
        f"*sine=1..8x{HEAD}",
        "--shape",
        f"past*=1x4x0..32x{HEAD}",
    ]
    flags += ["--state", "past_*=present_*", "--quantize", "w4", "--precision", "fp16", "--simulate", profile]
    assert [kernel["launches"] for kernel in inspect(decoder_layer(), tmp_path, *flags)] == [1] * 6


@pytest.mark.parametrize("target", GPUS)
def test_that_layer_decodes_as_onnx_runtime_does(target):
    model, empty = decoder_layer(), np.zeros((1, 4, 0, HEAD), np.float32)
    shapes = {"x": (1, (1, 5), WIDTH), "*sine": ((1, 5), HEAD), "past*": (1, 4, (0, 12), HEAD)}
    package = tw.compile(tw.load(model, shapes=shapes, state={"past_*": "present_*"}), target)
    assert any(kernel.schedule.startswith("held.") for kernel in package.kernels)
    session, cache = tw.Session(package), {"past_k": empty, "past_v": empty}
    for seed, tokens in enumerate([5, 1, 2, 1]):
        inputs = {"x": floats(1, tokens, WIDTH, seed=seed)}
        inputs |= {"sine": floats(tokens, HEAD, seed=seed), "cosine": floats(tokens, HEAD, seed=seed + 9)}
        expected = run_onnxruntime(model, inputs | cache)
        cache = {"past_k": expected.pop("present_k"), "past_v": expected.pop("present_v")}
        assert_agree(session.run(inputs), expected)


@pytest.mark.parametrize("target", GPUS)
def test_a_norm_joins_a_flattened_product_whatever_the_order_of_its_rows(target):
    model = model_of(
        """(float[n, 30, b] x) => (y) {
            t = Transpose <perm = [2, 0, 1]> (x) l = LayerNormalization(t, gain, bias)
            f = Reshape(l, flat) y = Gemm(f, w)
        }""",
        gain=floats(30),
        bias=floats(30, seed=1),
        flat=np.array([-1, 30]),
        w=floats(30, 18),
    )
    runs = [{"x": floats(n, 30, b)} for n, b in [(1, 1), (1, 2), (2, 1), (7, 3)]]
    package = assert_follows_onnx_runtime(model, {"x": ((1, 7), 30, (1, 3))}, runs, target)
    assert sum(kernel.variant == 0 for kernel in package.kernels) == 1


@pytest.mark.parametrize("between", ["m = ReduceMean(x, rows) n = Sub(x, m)", "n = Softmax <axis = 1> (x)"])
def test_what_reduces_across_the_rows_stays_out_of_the_product(between):
    text = f"(float[1, r, 8] x) => (y) {{ {between} y = MatMul(n, w) }}"
    model = model_of(text, rows=np.array([1]), w=floats(8, 8))
    runs = [{"x": floats(1, rows, 8)} for rows in (1, 4)]
    package = assert_follows_onnx_runtime(model, {"x": (1, (1, 4), 8)}, runs, "opencl")
    assert sum(kernel.variant == 0 for kernel in package.kernels) == 2


@pytest.mark.parametrize(
    ("rest", "depth"),
    [("s = MatMul(n, w) p = Softmax(s) y = MatMul(p, v)", 8), ("y = MatMul(n, w)", 1)],
    ids=["attention over constant keys", "a row of one element"],
)
def test_a_norm_stays_out_of_what_is_no_plain_product(rest, depth):
    model = model_of(
        f"(float[1, {depth}] x) => (y) {{ n = LayerNormalization(x, gain, gain) {rest} }}",
        gain=floats(depth),
        w=floats(depth, 12),
        v=floats(12, 8),
    )
    package = assert_follows_onnx_runtime(model, {}, [{"x": floats(1, depth)}], "opencl")
    assert len(package.kernels) == 2


def test_a_row_that_local_memory_cannot_hold_gets_a_launch_of_its_own(tmp_path):
    text = "(float[1, 20000] x) => (y) { n = LayerNormalization(x, gain) y = MatMul(n, w) }"
    model = model_of(text, gain=floats(20000), w=floats(20000, 8))
    assert not any(
        kernel["schedule"].startswith("held.")
        for kernel in inspect(model, tmp_path, "--simulate", "adreno-730")
    )


def test_malis_dot_does_not_repeat_a_gate_in_every_thread(tmp_path):
    text = "(float[1, 1024] g, float[1, 1024] u) => (y) { s = Sigmoid(g) h = Mul(s, u) y = MatMul(h, w) }"
    (kernel,) = inspect(model_of(text, w=floats(1024, 512)), tmp_path, "--simulate", "mali-g610")
    assert kernel["schedule"].startswith(("apart.", "held."))


MAPS = "(float[n, 6] x, float[m] z) => (a, b, c) { a = Relu(x) b = Tanh(z) c = Add(a, a) }"


def test_maps_share_a_launch_unless_one_reads_what_another_writes(tmp_path):
    runs = [{"x": floats(n, 6), "z": floats(m)} for n, m in [(1, 1), (40, 3), (2, 90)]]
    assert_follows_onnx_runtime(model_of(MAPS), {"x": ((1, 40), 6), "z": ((1, 90),)}, runs, "opencl")
    kernels = inspect(
        model_of(MAPS), tmp_path, "--shape", "x=3x6", "--shape", "z=5", "--simulate", "mali-g610"
    )
    assert [kernel["ops"] for kernel in kernels] == [["Relu", "Tanh"], ["Add"]]


def test_a_map_that_may_be_empty_does_not_stop_its_neighbour():
    runs = [{"x": floats(n, 6), "z": floats(m)} for n, m in [(0, 4), (3, 0)]]
    assert_follows_onnx_runtime(model_of(MAPS), {"x": ((0, 4), 6), "z": ((0, 9),)}, runs, "opencl")


def test_maps_that_share_a_launch_are_tuned_and_stored(tmp_path):
    model, inputs = model_of(MAPS), {"x": floats(30, 6), "z": floats(50)}
    graph = tw.load(model, shapes={name: array.shape for name, array in inputs.items()})
    result = tw.tune(graph, "opencl", trials=4, db=tmp_path / "records.db")
    assert (result.trials, result.rejected) == (4, 0)
    tw.compile(graph, "opencl", db=tmp_path / "records.db").save(tmp_path / "maps.twp")
    assert_agree(
        tw.Session(tw.Package.load(tmp_path / "maps.twp")).run(inputs), run_onnxruntime(model, inputs)
    )


@pytest.mark.parametrize("profile", ["mali-g52", "adreno-730"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_phone_packs_neither_keys_nor_values(profile, precision, tmp_path):
    model = model_of(
        """(float[1, 2, 40, 16] q, float[1, 2, 40, 16] k, float[1, 2, 40, 16] v) => (y) {
            t = Transpose <perm = [0, 1, 3, 2]> (k) a = Mul(q, scale) b = Mul(t, scale)
            s = MatMul(a, b) p = Softmax(s) y = MatMul(p, v)
        }""",
        scale=np.float32(0.5),
    )
    (kernel,) = inspect(model, tmp_path, "--simulate", profile, "--precision", precision)
    assert kernel["schedule"].startswith("apart.")
    assert kernel["launches"] == 3


def test_the_parts_of_a_concat_share_a_launch_which_takes_their_source_once(tmp_path):
    model = model_of(
        """(float[70, 128] x) => (y) {
            a, b = Split <axis = 1, num_outputs = 2> (x) y = Concat <axis = 0> (b, a)
        }"""
    )
    assert_follows_onnx_runtime(model, {}, [{"x": floats(70, 128)}], "opencl")
    (kernel,) = inspect(model, tmp_path, "--simulate", "mali-g610", "--source")
    assert kernel["launches"] == 1
    assert kernel["source"].count("restrict input") == 1
