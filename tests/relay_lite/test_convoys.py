"""Short launches that go to an NVIDIA GPU as one. Intel's CPU runtime stands in for it."""

import numpy as np
import pytest

from tests.cli.support import ROOT, as_json, faults, intel_runtime, nvidia_profile, tilewright
from tests.relay_lite.support import assert_agree, floats, run_onnxruntime
from tests.relay_lite.test_launches import HEAD, WIDTH, decoder_layer
from tests.relay_lite.test_loops import LSTM
from tests.relay_lite.varying_support import model_of

LAYERS = 3


def stack():
    """Each layer has four dense ones, and no two of those are alike."""
    widths, text, weights = [16, 24, 32, 40, 16], "", {}
    for index in range(4 * LAYERS):
        text += f"p{index} = MatMul(x{index}, w{index}) x{index + 1} = Tanh(p{index}) "
        weights[f"w{index}"] = floats(*widths[index % 4 : index % 4 + 2], seed=index) / 3
    return model_of(f"(float[n, 16] x0) => (x{4 * LAYERS}) {{ {text} }}", **weights)


class Bench:
    """One model, on a simulated device of NVIDIA's."""

    def __init__(self, folder, model, *flags, units=8):
        self.folder, self.model = folder, model
        (folder / "model.onnx").write_bytes(model)
        # A stand-in joins only launches whose groups are equally large.
        self.device = ["--simulate", nvidia_profile(folder, units, max_work_group_size=32)]
        self.arguments = [folder / "model.onnx", "--target", "opencl", *self.device, *flags]

    def run(self, inputs, package=None, **broken):
        """Checks the outputs, and returns the number of launches and the notes."""
        log = self.folder / "launches.txt"
        log.write_text("")
        np.savez(self.folder / "in.npz", **inputs)
        what = [package, *self.device] if package else self.arguments
        env = (
            intel_runtime() | faults(log=log, **broken) | {"TILEWRIGHT_CACHE_DIR": str(self.folder / "cache")}
        )
        done = tilewright("run", *what, "--input", "in.npz", "-o", "out.npz", env=env, cwd=self.folder)
        assert_agree(dict(np.load(self.folder / "out.npz")), run_onnxruntime(self.model, inputs))
        return len(log.read_text().splitlines()), done.stderr


def test_the_layers_of_a_model_share_one_convoys_program(tmp_path):
    convoys = as_json("inspect", *Bench(tmp_path, stack(), "--shape", "x0=1x16").arguments)["convoys"]
    assert [convoy["kernels"] for convoy in convoys] == np.arange(4 * LAYERS).reshape(-1, 4).tolist()
    assert len({convoy["program"] for convoy in convoys}) == 1


@pytest.mark.parametrize(
    "flags", [["--shape", "x0=1x16", "-O2"], ["--shape", "x0=100000x16"]], ids=["-O2", "long kernels"]
)
def test_there_are_none_for(flags, tmp_path):
    assert "convoys" not in as_json("inspect", *Bench(tmp_path, stack(), *flags).arguments)


def test_a_phone_gets_none(tmp_path):
    (tmp_path / "model.onnx").write_bytes(stack())
    flags = ["--shape", "x0=1x16", "--target", "opencl", "--simulate", "adreno-730"]
    assert "convoys" not in as_json("inspect", tmp_path / "model.onnx", *flags)


def test_a_stored_package_uses_them_at_small_sizes_alone(tmp_path):
    bench, package = Bench(tmp_path, stack(), "--shape", "x0=1..9000x16"), tmp_path / "model.twp"
    tilewright("compile", *bench.arguments, "-o", package)
    assert bench.run({"x0": floats(1, 16)}, package)[0] < 4 * LAYERS
    assert bench.run({"x0": floats(9000, 16)}, package)[0] == 4 * LAYERS


def test_each_trip_of_a_loop_has_its_own_counter(tmp_path):
    bench = Bench(tmp_path, LSTM, "--shape", "x=1..30x1x6")
    inputs = {"x": floats(30, 1, 6), "lengths": np.int32([27])}
    together, _ = bench.run(inputs)
    bench.arguments.append("-O2")
    assert together < bench.run(inputs)[0]


def test_one_that_the_driver_refuses_is_launched_kernel_by_kernel(tmp_path):
    launches, notes = Bench(tmp_path, stack()).run({"x0": floats(1, 16)}, find="end_turn(ended);", put="?")
    assert launches == 4 * LAYERS
    assert "kernel by kernel" in notes


def test_check_finds_one_that_is_miscompiled(tmp_path):
    arguments = ["check", *Bench(tmp_path, stack(), "--shape", "x0=1x16").arguments]
    env = intel_runtime() | faults(find="place = get_group_id(0);", put="place = 1 << 20;")
    assert "convoys" in tilewright(*arguments, env=env, cwd=tmp_path, status=1).stdout


def test_a_decoder_passes_check_with_its_keys_in_parts(tmp_path):
    shapes = [f"x=1x1x{WIDTH}", f"*sine=1x{HEAD}", f"past*=1x4x0..150x{HEAD}"]
    flags = ["--state", "past_*=present_*", *(f"--shape={shape}" for shape in shapes)]
    arguments = Bench(tmp_path, decoder_layer(), *flags, units=16).arguments
    plan = as_json("inspect", *arguments)
    (split,) = [kernel for kernel in plan["kernels"] if kernel["schedule"] == "split_attention"]
    assert split["index"] in plan["convoys"][0]["kernels"]
    assert as_json("check", *arguments, "--steps", 150, env=intel_runtime())["passed"]


def test_those_of_an_earlier_release_still_run(tmp_path):
    launches, _ = Bench(tmp_path, stack()).run(
        {"x0": floats(2, 16)}, ROOT / "tests/fixtures/version2/convoys.twp"
    )
    assert launches < 4 * LAYERS
