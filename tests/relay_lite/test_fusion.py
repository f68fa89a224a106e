"""What becomes one kernel, and that it then still agrees with ONNX Runtime."""

import numpy as np
import pytest

import tilewright as tw
from tests.relay_lite.support import assert_agree, floats
from tests.relay_lite.varying_support import TARGETS, assert_follows_onnx_runtime, model_of

LOWEST = np.finfo(np.float32).min


def kernels_of(model, inputs, target="cpu"):
    """The schedule of each step, of a package that is right."""
    shapes = {name: array.shape for name, array in inputs.items()}
    package = assert_follows_onnx_runtime(model, shapes, [inputs], target)
    return [kernel.schedule for kernel in package.kernels]


NORMS = {
    "pytorch": "m = ReduceMean(x, last) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p, last)"
    " e = Add(v, small) s = Sqrt(e) n = Div(d, s) y = Mul(n, gain)",
    "keras": "m = ReduceMean(x, last) d = Sub(x, m) p = Mul(d, d) v = ReduceMean(p, last) e = Add(v, small)"
    " s = Sqrt(e) r = Reciprocal(s) g = Mul(r, gain) a = Mul(x, g) b = Mul(m, g) y = Sub(a, b)",
    "moments": "m = ReduceMean(x, last) p = Mul(x, x) q = ReduceMean(p, last) n = Mul(m, m) v = Sub(q, n)"
    " s = Sqrt(v) d = Sub(x, m) y = Div(d, s)",
    "rms": "p = Pow(x, two) v = ReduceMean(p, last) e = Add(v, small) s = Sqrt(e) r = Reciprocal(s)"
    " n = Mul(x, r) y = Mul(gain, n)",
    "l2": "s = ReduceL2(x, last) e = Max(s, small) y = Div(x, e)",
    "softmax": "m = ReduceMax(x, last) d = Sub(x, m) e = Exp(d) s = ReduceSum(e, last) y = Div(e, s)",
}


def norm(spelling):
    constants = {"last": np.array([-1]), "two": np.float32(2), "small": np.float32(1e-5), "gain": floats(24)}
    return model_of(f"(float[b, n, 24] x) => (y) {{ {NORMS[spelling]} }}", **constants)


@pytest.mark.parametrize("spelling", NORMS)
def test_a_norm_is_one_kernel_however_it_is_spelt(spelling):
    assert kernels_of(norm(spelling), {"x": floats(2, 7, 24) + 1}) == ["rows"]


def test_a_norm_is_one_kernel_over_ranges():
    runs = [{"x": floats(b, n, 24)} for b, n in [(1, 1), (3, 40), (2, 7)]]
    package = assert_follows_onnx_runtime(norm("pytorch"), {"x": ((1, 3), (1, 40), 24)}, runs)
    assert [kernel.schedule for kernel in package.kernels if kernel.variant == 0] == ["rows"]


def test_reductions_along_other_axes_stay_apart():
    model = model_of(
        """(float[6, 6] x) => (y) {
            a = ReduceSum(x, rows) d = Sub(x, a) b = ReduceSum(d, columns) y = Mul(d, b)
        }""",
        rows=np.array([0]),
        columns=np.array([1]),
    )
    assert len(kernels_of(model, {"x": floats(6, 6)})) > 1


def attention(between="p = Softmax(s)", more="", **weights):
    return model_of(
        f"""(float[b, 2, n, 16] q, float[b, 2, m, 16] k, float[b, 2, m, 8] v {more}) => (y) {{
            t = Transpose <perm = [0, 1, 3, 2]> (k)
            s = MatMul(q, t)
            {between}
            y = MatMul(p, v)
        }}""",
        **weights,
    )


def heads(batch, queries, keys):
    return {
        "q": floats(batch, 2, queries, 16),
        "k": floats(batch, 2, keys, 16, seed=1),
        "v": floats(batch, 2, keys, 8),
    }


def is_one_attention(kernels):
    return len(kernels) == 1 and kernels[0].endswith("attention")


MASKED = "a = Add(s, mask) w = Softmax(a)"


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize(
    ("hidden", "after"),
    [
        (LOWEST, "p = Identity(w)"),
        (-np.inf, "p = Identity(w)"),
        (-np.inf, "f = IsNaN(w) p = Where(f, zero, w)"),
    ],
    ids=["evenly", "as NaN", "as zeros"],
)
def test_a_query_that_sees_no_key_comes_out_as_the_model_says(target, hidden, after):
    """The other rows are causal, padded on the left, or see only their last key."""
    mask = np.triu(np.full((40, 300), hidden, np.float32), 100)
    mask[[3, 39]], mask[12:18, :-1], mask[12:18, -1], mask[20:27, :50] = hidden, hidden, 0, hidden
    model = attention(f"{MASKED} {after}", ", float[n, m] mask", zero=np.float32(0))
    assert is_one_attention(kernels_of(model, heads(1, 40, 300) | {"mask": mask}, target))


def test_scores_far_beyond_the_range_of_exp_are_weighed_right():
    inputs = heads(1, 20, 500)
    inputs["k"] *= np.linspace(0.01, 12, 500, dtype=np.float32)[:, None]
    assert is_one_attention(kernels_of(attention(), inputs))


@pytest.mark.parametrize(
    "between",
    [
        "p = Softmax <axis = 2> (s)",
        "p = LogSoftmax(s)",
        "w = Softmax(s) p = Mul(w, w)",
        "w = Softmax(s) p = Add(w, half)",
        "w = Softmax(s) p = Mul(w, by_key)",
        "w = Softmax(s) p = Mul(w, s)",
        "u = Transpose <perm = [0, 1, 3, 2]> (s) p = Softmax(u)",
    ],
)
def test_what_only_looks_like_attention_is_not_taken_for_it(between):
    model = attention(between, half=np.float32(0.5), by_key=floats(12))
    assert not any(name.endswith("attention") for name in kernels_of(model, heads(1, 12, 12)))


def test_windows_with_their_own_masks_are_one_attention():
    """As in Swin, the scores are reshaped so that the mask lines up."""
    model = attention(
        "b = Add(s, bias) r = Reshape(b, windows) a = Add(r, mask) u = Reshape(a, flat) p = Softmax(u)",
        bias=floats(2, 9, 9),
        mask=floats(3, 1, 9, 9),
        windows=np.array([2, 3, 2, 9, 9]),
        flat=np.array([6, 2, 9, 9]),
    )
    assert is_one_attention(kernels_of(model, heads(6, 9, 9)))


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_the_attention_operator_with_grouped_heads_is_one_kernel(target):
    model = model_of(
        """(float[2, 19, 64] q, float[2, 19, 32] k, float[2, 19, 32] v) => (y) {
            y = Attention <q_num_heads = 4, kv_num_heads = 2, is_causal = 1, softcap = 3.0> (q, k, v)
        }""",
        opset=23,
    )
    inputs = {"q": floats(2, 19, 64), "k": floats(2, 19, 32), "v": floats(2, 19, 32, seed=1)}
    graph = tw.load(model)
    package = tw.compile(graph, target)
    assert_agree(tw.Session(package).run(inputs), tw.Session(tw.compile(graph, "reference")).run(inputs))
    assert sum(kernel.schedule.endswith("attention") for kernel in package.kernels) == 1
    assert not any(kernel.schedule == "rows" for kernel in package.kernels)


@pytest.mark.parametrize("target", TARGETS)
def test_attention_takes_ranges_whose_scores_would_take_gigabytes(target):
    shapes = {"q": (1, 2, (1, 30_000), 16), "k": (1, 2, (1, 30_000), 16), "v": (1, 2, (1, 30_000), 8)}
    runs = [heads(1, queries, keys) for queries, keys in [(1, 1), (1, 700), (37, 5), (130, 257)]]
    assert_follows_onnx_runtime(attention(), shapes, runs, target)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_an_encoders_block_is_seven_kernels(target):
    def linear(result, x):
        return f"{result}0 = MatMul({x}, {result}_w) {result} = Add({result}0, {result}_b)"

    def head(name, order):
        split = f"{name}1 = Reshape({name}, split) {name}2 = Transpose <perm = {order}> ({name}1)"
        return f"{linear(name, 'x')} {split}"

    sizes = dict.fromkeys("qkvo", (32, 32)) | {"up": (32, 64), "down": (64, 32)}
    model = model_of(
        f"""(float[1, 10, 32] x) => (y) {{
            {head("q", [0, 2, 1, 3])} {head("k", [0, 2, 3, 1])} {head("v", [0, 2, 1, 3])}
            q3 = Mul(q2, scale) k3 = Mul(k2, scale) s = MatMul(q3, k3) p = Softmax(s) a = MatMul(p, v2)
            t = Transpose <perm = [0, 2, 1, 3]> (a) m = Reshape(t, merged)
            {linear("o", "m")} r = Add(o, x) n = LayerNormalization(r, o_b)
            {linear("up", "n")} g = Gelu(up) {linear("down", "g")} e = Add(down, n)
            y = LayerNormalization(e, down_b)
        }}""",
        scale=np.float32(0.25),
        split=np.array([1, 10, 4, 8]),
        merged=np.array([1, 10, 32]),
        **{f"{name}_w": floats(*shape, seed=seed) / 6 for seed, (name, shape) in enumerate(sizes.items())},
        **{f"{name}_b": floats(shape[1], seed=seed) for seed, (name, shape) in enumerate(sizes.items())},
    )
    assert len(kernels_of(model, {"x": floats(1, 10, 32)}, target)) == 7


@pytest.mark.parametrize(("target", "per_layer"), [("cpu", 2), ("opencl", 1)])
def test_a_concat_that_grows_is_never_copied(target, per_layer):
    parts, text, weights = ["f0"], "f0 = Conv(x, w0)", {"w0": floats(8, 3, 1, 1)}
    for layer in range(1, 5):
        text += f" c{layer} = Concat <axis = 1> ({', '.join(parts)}) r{layer} = Relu(c{layer})"
        text += f" f{layer} = Conv(r{layer}, w{layer})"
        weights[f"w{layer}"] = floats(8, 8 * layer, 1, 1)
        parts.append(f"f{layer}")
    model = model_of(f"(float[1, 3, 5, 6] x) => (f4) {{ {text} }}", **weights)
    assert len(kernels_of(model, {"x": floats(1, 3, 5, 6)}, target)) == 1 + 4 * per_layer


@pytest.mark.parametrize("bias", [(8,), (1, 8), (1, 1, 8)])
@pytest.mark.parametrize("second", [(8, 8), (1, 8, 8)])
def test_products_that_share_an_input_may_spell_their_constants_differently(bias, second):
    text = """(float[1, 5, 8] x) => (y) {
        p = MatMul(x, u)
        q = Add(p, b)
        k = MatMul(x, v)
        t = Transpose <perm = [0, 2, 1]> (k)
        y = MatMul(q, t)
    }"""
    model = model_of(text, u=floats(8, 8), v=floats(*second, seed=1), b=floats(*bias))
    assert_follows_onnx_runtime(model, {}, [{"x": floats(1, 5, 8)}])


def test_a_rotary_embedding_is_one_kernel():
    model = model_of(
        """(float[2, 5, 32] x) => (y) {
            a, b = Split <axis = 2, num_outputs = 2> (x)
            n = Neg(b) c = Concat <axis = 2> (n, a) s = Mul(c, sine) t = Mul(x, cosine) y = Add(t, s)
        }""",
        sine=floats(5, 32),
        cosine=floats(5, 32, seed=1),
    )
    assert kernels_of(model, {"x": floats(2, 5, 32)}) == ["map"]


@pytest.mark.parametrize("rows", [5, (1, 9)])
def test_a_dense_layer_keeps_its_activation_and_residual_across_reshapes(rows):
    model = model_of(
        """(float[2, n, 8] x) => (y) {
            shape = Shape(x) f = Reshape(x, flat) p = MatMul(f, w) r = Reshape(p, shape)
            b = Add(r, bias) g = Gelu(b) s = Add(g, x) y = Softmax(s)
        }""",
        flat=np.array([-1, 8]),
        w=floats(8, 8),
        bias=floats(1, 1, 8),
    )
    package = assert_follows_onnx_runtime(model, {"x": (2, rows, 8)}, [{"x": floats(2, 5, 8)}])
    assert [kernel.schedule for kernel in package.kernels if kernel.variant == 0] == ["gemm", "rows"]


def test_attention_over_repeated_heads_can_be_tuned(tmp_path):
    """Its keys and values are views in which the repeats share their memory."""
    model = model_of(
        """(float[1, 4, 9, 8] q, float[1, 2, 1, 9, 8] kv) => (y) {
            e = Expand(kv, twice) v = Reshape(e, heads) k = Transpose <perm = [0, 1, 3, 2]> (v)
            s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)
        }""",
        twice=np.array([1, 2, 2, 9, 8]),
        heads=np.array([1, 4, 9, 8]),
    )
    result = tw.tune(tw.load(model), "cpu", trials=4, db=tmp_path / "records.db")
    assert (result.trials, result.rejected) == (4, 0)


def test_an_expansion_and_its_window_are_one_kernel_at_any_size():
    model = model_of(
        """(float[b, 4, h, w] x) => (y) {
            e = Conv(x, wide, bias) r = Relu(e)
            y = Conv <auto_pad = "SAME_UPPER", strides = [2, 2], group = 24> (r, window)
        }""",
        wide=floats(24, 4, 1, 1),
        bias=floats(24),
        window=floats(24, 1, 3, 3),
    )
    runs = [{"x": floats(b, 4, h, w)} for b, h, w in [(1, 1, 1), (2, 80, 80), (1, 7, 34), (2, 18, 3)]]
    package = assert_follows_onnx_runtime(model, {"x": ((1, 2), 4, (1, 80), (1, 80))}, runs)
    assert {kernel.schedule for kernel in package.kernels} == {"expansion"}


def test_check_passes_a_kernel_whose_operands_are_views_of_one_tensor():
    """With a state, each kernel is also tried alone, on seeded operands."""
    model = model_of(
        """(float[n, 6] x, float[m, 6] past) => (y, present) {
            present = Concat <axis = 0> (past, x) e = Tanh(present) t = Transpose(e)
            s = MatMul(e, t) p = Softmax(s) y = MatMul(p, e)
        }"""
    )
    graph = tw.load(model, shapes={"x": ((1, 4), 6), "past": ((0, 30), 6)}, state={"past": "present"})
    assert tw.check(graph, "cpu").problems == []


@pytest.mark.parametrize("shapes", [[(6,), (2, 3), (6,)], [(2, 3), (6,), (2, 3)], [(2, 3), (3, 2), (6,)]])
def test_an_attention_in_three_launches_follows_the_reshapes_between_them(shapes):
    before, during, after = shapes
    model = model_of(
        """(float[] q, float[] k, float[] v) => (y) {
            s = MatMul(q, k) a = Reshape(s, during) b = Add(a, bias) p = Softmax(b) w = Reshape(p, after)
            y = MatMul(w, v)
        }""",
        during=np.array([*during, 9, 12]),
        after=np.array([*after, 9, 12]),
        bias=floats(during[-1], 9, 12),
    )
    inputs = {"q": floats(*before, 9, 8), "k": floats(*before, 8, 12), "v": floats(*after, 12, 8)}
    (schedule,) = kernels_of(model, inputs, "mali")
    assert schedule.startswith("apart.")


@pytest.mark.parametrize("target", TARGETS)
def test_a_dense_layer_keeps_its_scale_and_residual_across_a_transpose(target):
    model = model_of(
        """(float[2, 8, 5, 3] x) => (y) {
            t = Transpose <perm = [0, 2, 3, 1]> (x) p = MatMul(t, w)
            back = Transpose <perm = [0, 3, 1, 2]> (p) s = Mul(scale, back) d = Sub(x, s) y = GlobalMaxPool(d)
        }""",
        w=floats(8, 8),
        scale=floats(8, 1, 3),
    )
    assert len(kernels_of(model, {"x": floats(2, 8, 5, 3)}, target)) == 2


@pytest.mark.parametrize("target", TARGETS)
def test_windows_are_put_back_rolled_and_added_in_one_kernel(target):
    model = model_of(
        """(float[2, 2, 3, 3, 8] windows, float[6, 6, 8] x) => (y) {
            t = Transpose <perm = [0, 2, 1, 3, 4]> (windows) whole = Reshape(t, shape)
            top, bottom = Split <axis = 0> (whole, cut) down = Concat <axis = 0> (bottom, top)
            left, right = Split <axis = 1> (down, cut) rolled = Concat <axis = 1> (right, left)
            y = Add(rolled, x)
        }""",
        shape=np.array([6, 6, 8]),
        cut=np.array([4, 2]),
    )
    assert kernels_of(model, {"windows": floats(2, 2, 3, 3, 8), "x": floats(6, 6, 8)}, target) == ["map"]


def test_slices_that_differ_along_another_axis_are_no_roll():
    model = model_of(
        """(float[6, 4, 8] x) => (y) {
            a = Slice(x, first, middle, axes) b = Slice(x, middle, last, axes) y = Concat <axis = 0> (b, a)
        }""",
        first=np.array([0, 0]),
        middle=np.array([3, 2]),
        last=np.array([6, 4]),
        axes=np.array([0, 1]),
    )
    assert kernels_of(model, {"x": floats(6, 4, 8)}) == ["map"]
