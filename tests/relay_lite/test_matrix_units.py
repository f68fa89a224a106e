"""Default kernels for NVIDIA's GPUs. On any other device their own stand-ins do its instructions' work."""

import numpy as np
import pytest

import tilewright as tw
from tests.cli.support import nvidia_profile
from tests.relay_lite.support import assert_agree, floats, run_onnxruntime
from tests.relay_lite.varying_support import model_of

BLOCK = """(float[n, 72] x) => (float[n, 48] y) {
    h = MatMul(x, first) q, k, v = Split <axis = 1, num_outputs = 3> (h) t = Transpose(k)
    s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v)
}"""


@pytest.fixture
def device(tmp_path):
    return nvidia_profile(tmp_path)


def compiled(model, device, rows, precision):
    graph = tw.load(model, shapes={"x": (rows, 72)})
    return tw.compile(graph, "opencl", simulate=device, precision=precision)


def test_fp32_stays_off_the_units(device):
    package = compiled(model_of(BLOCK, first=floats(72, 144)), device, 40, "fp32")
    assert not any("matrix" in kernel.schedule for kernel in package.kernels)


def test_a_package_with_a_range_has_them_too(device):
    model = model_of(BLOCK, first=floats(72, 144) / 8)
    package = compiled(model, device, (33, 40), "fp16")
    assert {kernel.schedule for kernel in package.kernels} == {"matrix", "matrix_attention"}
    session = tw.Session(package, simulate=device)
    for rows in 33, 40:
        inputs = {"x": floats(rows, 72)}
        expected = run_onnxruntime(model, inputs)["y"]
        assert np.abs(session.run(inputs)["y"] - expected).max() < 5e-3 * np.abs(expected).max()


def test_the_warps_of_a_long_row_join_their_parts(device):
    model = model_of(
        "(float[3, 1001] x) => (y) { n = LayerNormalization(x, gain) y = Softmax(n) }", gain=floats(1001)
    )
    package = tw.compile(tw.load(model), "opencl", simulate=device)
    assert all(kernel.config["workers"] > 32 for kernel in package.kernels)
    inputs = {"x": floats(3, 1001)}
    assert_agree(tw.Session(package, simulate=device).run(inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("masked", [-np.inf, np.finfo(np.float32).min])
def test_keys_in_parts_allow_for_parts_that_are_all_masked(masked, tmp_path):
    model = model_of(
        """(float[b, 1, 8] q, float[b, 8, 130] k, float[b, 130, 4] v, float[b, 1, 130] mask) => (y) {
            s = MatMul(q, k) m = Add(s, mask) p = Softmax(m) y = MatMul(p, v)
        }"""
    )
    device = nvidia_profile(tmp_path, compute_units=16)
    package = tw.compile(tw.load(model, shapes={"q": ((0, 3), 1, 8)}), "opencl", simulate=device)
    assert {kernel.schedule for kernel in package.kernels} == {"split_attention"}
    mask = np.full((3, 1, 130), masked, np.float32)
    mask[0, :, :3] = mask[1, :, -1] = 0
    inputs = {"q": floats(3, 1, 8), "k": floats(3, 8, 130), "v": floats(3, 130, 4), "mask": mask}
    assert_agree(tw.Session(package, simulate=device).run(inputs), run_onnxruntime(model, inputs))
