"""What `check` must not pass, and the other commands' agreement with it."""

import numpy as np
import pytest

import tilewright as tw
from tests.cli.support import as_json, faults, require_opencl, tilewright
from tests.relay_lite.support import SHARED, floats, needs_shared, slow
from tests.relay_lite.test_onnx import save
from tests.relay_lite.test_shared_models import model_in

ONE, LOWEST = np.float32(1), np.finfo(np.float32).min


def report_of(model, *flags, **options):
    return as_json("check", model, *flags, cwd=model.parent, **options)["targets"][0]


def test_nothing_finite_is_no_pass(tmp_path):
    model = save(tmp_path, "(float[4,8] x) => (y) { d = Sub(x, far)  y = Log(d) }", far=np.float32(100))
    refusal = tilewright("check", model, "--target", "cpu", status=2).stderr
    assert 'nothing in output "y" is finite' in refusal and "--input" in refusal
    assert (
        "--input" in tilewright("tune", model, "--target", "cpu", "--db", tmp_path / "r.db", status=2).stderr
    )
    np.savez(tmp_path / "in.npz", x=floats(4, 8))
    report = report_of(model, "--target", "cpu", "--input", tmp_path / "in.npz", status=1)
    assert "nothing in it is finite" in report["problems"][0]
    assert report["kernels_checked"] == 0


@pytest.mark.parametrize("name", ["attention_mask", "input_1"])
def test_a_seeded_mask_lets_a_wrong_kernel_show(name, tmp_path):
    text = f"""(float[2,8,8] x, int64[2,1,8] {name}) => (y) {{
        f = Cast<to=1>({name})  i = Sub(one, f)  b = Mul(i, lowest)  m = Add(x, b)
        p = Softmax(m)  y = Tanh(p) }}"""
    model = save(tmp_path, text, one=ONE, lowest=LOWEST)
    assert report_of(model, "--target", "cpu")["notes"] == []
    assert not report_of(model, "--target", "opencl", env=faults(skip="tanh("), status=1)["passed"]


def test_a_variance_is_seeded_above_zero(tmp_path):
    model = save(
        tmp_path, "(float[64] x, float[64] v) => (y) { r = Sqrt(v)  q = Div(x, r)  y = ReduceSum(q) }"
    )
    report = report_of(model, "--target", "cpu")
    assert report["notes"] == [] and report["kernels_checked"] == 1


@pytest.fixture
def sentinel(tmp_path):
    x = floats(1, 64, 32, 32)
    x[0, 5, 9, 9] = 1e9
    np.savez(tmp_path / "in.npz", x=x)
    text = "(float[1,64,32,32] x) => (y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    return [
        save(tmp_path, text, w=floats(64, 64, 3, 3) / 24),
        "--input",
        tmp_path / "in.npz",
        "--target",
        "cpu",
    ]


def test_one_large_value_hides_nothing_and_winograd_is_named(sentinel):
    problems = report_of(*sentinel, status=1)["problems"]
    assert "elements are far off for their size" in problems[0]
    assert "Winograd is the cause" in problems[-1] and "--winograd 0" in problems[-1]
    assert report_of(*sentinel, "--winograd", 0)["passed"]
    assert tw.check(tw.load(sentinel[0]), "cpu", inputs=dict(np.load(sentinel[2])), winograd=0)


def test_a_large_expected_value_hides_nothing(tmp_path):
    model, x = save(tmp_path, "(float[16,16] x) => (y) { y = Neg(x) }"), floats(16, 16)
    x[0, 0] = 1e9
    np.savez(tmp_path / "in.npz", x=x)
    np.savez(tmp_path / "out.npz", y=np.where(x < 1e8, x, -x))
    flags = ["--input", tmp_path / "in.npz", "--expect", tmp_path / "out.npz", "--target", "cpu"]
    assert "far off" in report_of(model, *flags, status=1)["problems"][0]


def test_large_values_that_cancel_are_no_false_alarm(tmp_path):
    x, w = floats(64, 32), floats(32, 64)
    x[:4, 3], x[:4, 20], x[5, 7], w[20] = 1e7, -1e7, 1e9, w[3]
    np.savez(tmp_path / "in.npz", x=x)
    model = save(tmp_path, "(float[64,32] x) => (y) { y = MatMul(x, w) }", w=w)
    assert report_of(model, "--input", tmp_path / "in.npz", "--target", "cpu")["passed"]


@pytest.fixture
def overflowing(tmp_path):
    """In half the first product overflows, which the tanh after it hides from the output."""
    require_opencl()
    np.savez(tmp_path / "in.npz", x=np.abs(floats(8, 16)) * 100 + 100)
    text = "(float[8,16] x) => (y) { h = MatMul(x, w)  g = ReduceMax<axes=[1]>(h)  y = Tanh(g) }"
    model = save(tmp_path, text, 17, w=np.full((16, 16), 100, np.float32))
    return [model, "--input", tmp_path / "in.npz", "--target", "opencl"]


def test_tune_agrees_with_check(overflowing, tmp_path):
    assert not report_of(*overflowing, "--precision", "fp16", status=1)["passed"]
    flags = ["--precision", "fp16", "--trials", 2, "--db", tmp_path / "r.db"]
    assert as_json("tune", *overflowing, *flags, status=1)["verdict"] == "wrong"


def test_the_chosen_precision_passes_the_check(overflowing):
    assert report_of(*overflowing, "--precision", "auto")["passed"]
    assert "h" in as_json("inspect", *overflowing, "--precision", "auto")["fp32_layers"]


def test_a_precision_is_chosen_on_a_stand_in_and_the_kernels_are_the_phones(net):
    require_opencl()

    def sources(*flags):
        package = net.model.with_suffix(".twp")
        tilewright("compile", *net.arguments, "--simulate", "adreno-730", "-o", package, *flags)
        return tilewright("inspect", package, "--source").stdout

    chosen = sources("--precision", "auto", "--device", "portable")
    assert "cl_khr_fp16" in chosen
    assert chosen == sources("--precision", "fp16")


@slow
@needs_shared
@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("folder", sorted(SHARED.glob("models/*/")), ids=lambda folder: folder.name)
def test_public_models_raise_no_false_alarm(folder, target):
    assert as_json("check", model_in(folder), "--input", folder / "inputs.npz", "--target", target)["passed"]
