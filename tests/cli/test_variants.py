"""One package for several devices, and its self-test."""

import fcntl
import json
import signal

import numpy as np
import onnx
import pytest

import tilewright as tw
from tests.cli.support import TOKEN, agent, as_json, faults, require_opencl, save_model, tilewright
from tests.relay_lite import quantized_cases
from tests.relay_lite.support import SHARED, needs_shared, slow

ARM = "cpu -mtriple=aarch64-linux-android -mattr=+dotprod,+fullfp16"
PHONES = f"mali-g52,mali-g610,adreno-730,{ARM}"


class Phones:
    """A package of two convolutions, the second of which takes Winograd."""

    def __init__(self, folder):
        random = np.random.default_rng(0)
        weights = {
            "a": random.normal(size=(128, 16, 1, 1)) / 8,
            "b": random.normal(size=(256, 128, 3, 3)) / 30,
        }
        nodes = [
            ("Conv", "widen", ["x", "a"]),
            ("Tanh", "squash", ["widen"]),
            ("Conv", "mix", ["squash", "b"]),
        ]
        self.model = save_model(folder / "model.onnx", nodes, [1, 16, 10, 10], weights)
        self.weight_bytes = 4 * sum(array.size for array in weights.values())
        self.x = {"x": random.standard_normal((1, 16, 10, 10), np.float32)}
        self.y = tw.Session(tw.compile(tw.load(self.model), "reference")).run(self.x)["y"]
        self.inputs, self.package = folder / "in.npz", folder / "model.twp"
        np.savez(self.inputs, **self.x)
        tilewright(
            "compile", self.model, "--for", f"{PHONES}, cpu", "--self-test", self.inputs, "-o", self.package
        )

    def start(self, cache, *flags, env=None, package=None, error=1e-4):
        outputs = cache / "out.npz"
        arguments = [package or self.package, "--input", self.inputs, "--output", outputs, *flags]
        result = as_json("run", *arguments, env=(env or {}) | {"TILEWRIGHT_CACHE_DIR": str(cache)})
        np.testing.assert_allclose(np.load(outputs)["y"], self.y, atol=error * np.abs(self.y).max())
        return (
            result["variant"],
            result["variant_reason"],
            {v["variant"]: v["reason"] for v in result["passed_over"]},
        )


@pytest.fixture(scope="module")
def phones(tmp_path_factory):
    require_opencl()
    return Phones(tmp_path_factory.mktemp("phones"))


def test_variants_share_one_copy_of_the_weights(phones):
    assert phones.package.stat().st_size < 1.1 * phones.weight_bytes
    names = [variant["name"] for variant in as_json("inspect", phones.package)["variants"]]
    assert names == ["mali-g52", "mali-g610", "adreno-730", ARM, "cpu"]


def test_halves_are_rounded_from_the_floats_that_another_variant_needs(phones, tmp_path):
    package = tmp_path / "half.twp"
    tilewright("compile", phones.model, "--for", "opencl,cpu", "--precision", "fp16", "-o", package)
    assert package.stat().st_size < 1.1 * phones.weight_bytes
    assert phones.start(tmp_path, package=package, error=2e-2)[0] == "opencl"
    assert phones.start(tmp_path, "--variant", "cpu", package=package)[0] == "cpu"


@pytest.mark.parametrize("make", [quantized_cases.narrow_weights, quantized_cases.byte_products])
def test_a_quantised_variant_equals_a_package_of_its_own(make, tmp_path):
    model, _, inputs = make().saved(tmp_path)
    inputs = dict(np.load(inputs))
    graph = tw.load(model, inputs=inputs)
    tw.compile(graph, variants=["cpu -mcpu=x86-64-v3", "cpu"]).save(tmp_path / "both.twp")
    both = tw.Package.load(tmp_path / "both.twp")
    for name in both.variants:
        np.testing.assert_equal(
            tw.Session(both, variant=name).run(inputs), tw.Session(tw.compile(graph, name)).run(inputs)
        )


@pytest.mark.parametrize(
    ("device", "variant", "words"),
    [
        ("mali-g52", "mali-g52", "compiled for"),
        ("mali-g610", "mali-g610", "compiled for"),
        ("mali-g720", "mali-g610", "another generation"),
        ("adreno-750", "adreno-730", "family"),
        ("intel-gen9-24eu", "mali-g52", "made for another device"),
    ],
)
def test_a_session_takes_the_nearest_variant(phones, tmp_path, device, variant, words):
    chosen, reason, _ = phones.start(tmp_path, "--simulate", device)
    assert chosen == variant and words in reason and "passed its self-test" in reason
    assert as_json("inspect", phones.package, "--simulate", device)["variant"] == variant


@pytest.mark.parametrize("env", [{}, {"OCL_ICD_VENDORS": "/nonexistent"}])
def test_without_a_gpu_the_processor_runs(phones, tmp_path, env):
    if any(device["kind"] == "gpu" for device in as_json("devices", env=env)["devices"]):
        pytest.skip("this machine has a GPU")
    chosen, _, others = phones.start(tmp_path, env=env)
    assert chosen == "cpu" and len(others) == 4 and "arm-64-android" in others[ARM]


@pytest.mark.parametrize(
    ("fault", "ends_on", "words"),
    [
        ({"find": "tanh(", "put": "sinh("}, "cpu", "wrong output"),
        ({"skip": "tanh("}, "cpu", "wrong output"),
        ({"call": "clBuildProgram"}, "cpu", "clBuildProgram"),
        ({"call": "clEnqueueNDRangeKernel"}, "cpu", "clEnqueueNDRangeKernel"),
        ({"find": "write_imagef", "put": "unknown"}, "mali-g52", "clBuildProgram"),
    ],
)
def test_a_failed_variant_is_passed_over_and_remembered(phones, tmp_path, fault, ends_on, words):
    flags = ["--simulate", "adreno-730"]
    options = {"package": phones.package if ends_on == "cpu" else tmp_path / "phones.twp"}
    if ends_on != "cpu":
        tilewright(
            "compile", phones.model, "--for", PHONES, "--self-test", phones.inputs, "-o", options["package"]
        )
    chosen, _, others = phones.start(tmp_path, *flags, env=faults(**fault), **options)
    assert chosen == ends_on and words in others["adreno-730"]
    # Any launch of the failed variant would now take the process down.
    chosen, reason, others = phones.start(tmp_path, *flags, env=faults(crash="image2d_t"), **options)
    assert chosen == ends_on and "before" in reason and "at an earlier start" in others["adreno-730"]


def test_after_a_crash_the_next_start_leaves_the_driver_alone(phones, tmp_path):
    flags, env = (
        ["--simulate", "mali-g52"],
        faults(crash="__kernel") | {"TILEWRIGHT_CACHE_DIR": str(tmp_path)},
    )
    tilewright("run", phones.package, "--input", phones.inputs, *flags, env=env, status=-signal.SIGKILL)
    chosen, _, others = phones.start(tmp_path, *flags, env=env)
    assert (
        chosen == "cpu" and "never returned" in others["mali-g52"] and "never returned" in others["mali-g610"]
    )


def test_a_test_that_another_process_is_running_is_no_crash(phones, tmp_path):
    phones.start(tmp_path, "--simulate", "mali-g52")
    (verdict,) = (tmp_path / "self-tests").iterdir()
    verdict.write_text("running\n")
    with verdict.open() as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        assert phones.start(tmp_path, "--simulate", "mali-g52")[0] == "mali-g52"


def test_the_processor_gets_another_try_when_nothing_else_runs(phones, tmp_path):
    phones.start(tmp_path, "--variant", "cpu")
    (verdict,) = (tmp_path / "self-tests").iterdir()
    verdict.write_text("running\n")
    assert phones.start(tmp_path, "--variant", "cpu")[0] == "cpu"


def test_an_only_variant_does_not_run_while_it_is_wrong(net, tmp_path):
    package = tmp_path / "net.twp"
    env = faults(call="clEnqueueNDRangeKernel") | {"TILEWRIGHT_CACHE_DIR": str(tmp_path)}
    tilewright("compile", *net.arguments, "--target", "opencl", "--self-test", net.inputs, "-o", package)
    assert "no variant" in tilewright("run", package, "--input", net.inputs, env=env, status=3).stderr
    assert "passed its" in net.assert_runs(model=package, env={"TILEWRIGHT_CACHE_DIR": str(tmp_path)}).stderr
    assert "at every start" in net.assert_runs(model=package, env=faults()).stderr


def test_an_agent_chooses_for_its_own_device(phones, tmp_path):
    with agent(env={"TILEWRIGHT_CACHE_DIR": str(tmp_path)}) as url:
        assert (
            phones.start(tmp_path, "--remote", url, "--simulate", "adreno-750", env=TOKEN)[0] == "adreno-730"
        )


def test_the_self_test_leaves_no_trace_in_the_session(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 18]> graph (float[3] x, float[3] past) => (y, present) {
        noise = RandomUniformLike(x)
        present = Add(past, x)
        y = Add(present, noise)
    }"""
    graph = tw.load(onnx.parser.parse_model(text).SerializeToString(), state={"past": "present"})
    x = {"x": np.float32([1, 2, 3])}
    tested = tw.Session(tw.compile(graph, "cpu", self_test=x), seed=7, cache_folder=tmp_path)
    assert "passed its self-test" in tested.variant_reason
    with pytest.raises(tw.InputError, match="missing"):
        tested.run()
    np.testing.assert_equal(tested.run(x), tw.Session(tw.compile(graph, "cpu"), seed=7).run(x))


@slow
@needs_shared
def test_a_quantised_detector_has_a_self_test(tmp_path):
    folder, package = SHARED / "models/ssd-mobilenet-v1-uint8", tmp_path / "ssd.twp"
    inputs = folder / "inputs.npz"
    tilewright(
        "compile", folder / "model.tflite", "--for", "opencl,cpu", "--self-test", inputs, "-o", package
    )
    result = as_json("run", package, "--input", inputs, env=faults(skip="__kernel"))
    assert result["variant"] == "cpu" and "wrong output" in json.dumps(result["passed_over"])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--for", "mali-g25"], "unknown profile"),
        (["--for", "cpu,,mali-g52"], "unknown profile"),
        (["--for", "cpu,cpu"], "twice"),
        (["--for", "cpu", "--target", "opencl"], "name their own targets"),
        (["--target", "cpu", "--self-test", "wrong.npz"], "do not suit the model"),
        (["--target", "cpu", "--self-test", "nan.npz"], "give it a typical input"),
    ],
)
def test_bad_flags_are_refused(net, tmp_path, flags, words):
    np.savez(tmp_path / "wrong.npz", x=net.x[:, :5])
    np.savez(tmp_path / "nan.npz", x=net.x * np.nan)
    assert (
        words in tilewright("compile", *net.arguments, *flags, "-o", "net.twp", cwd=tmp_path, status=2).stderr
    )
    assert not (tmp_path / "net.twp").exists()


def test_an_unknown_variant_lists_the_others(phones):
    assert '"mali-g610"' in tilewright("bench", phones.package, "--variant", "mali", status=2).stderr
