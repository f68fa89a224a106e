"""The vendors' kernels on the tools that stand in for their hardware."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from bench.mobile.compilers import set_up
from bench.mobile.survey import summarise, survey
from tests.cli.support import BIN, ROOT, as_json, intel_runtime, oclgrind

FULL = "TILEWRIGHT_FULL" in os.environ
DEVICES = ROOT.parent / "shared" / "devices.json"


def run_operator_cases(suites, env, prefix=()):
    command = [*prefix, BIN / "relay_lite_test", f"--gtest_filter={suites}"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[       OK ]" in done.stdout
    return done


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    names = ["mobilenet_v2", "resnet50"] if FULL else ["mobilenet_v2"]
    for name in names:
        subprocess.run([sys.executable, "-m", "bench.networks", name, folder / f"{name}.onnx"], check=True)
    return [folder / f"{name}.onnx" for name in names]


def sources(model, *flags, **options):
    kernels = as_json("inspect", model, "--source", *flags, **options)["kernels"]
    return sorted(
        {text for kernel in kernels for text in re.findall(r".*?^}\n", kernel["source"], re.S | re.M)}
    )


def test_subgroups_and_half_arithmetic_run_on_intels_runtime(networks):
    env = intel_runtime()
    subgroups = "".join(sources(networks[0], "--target", "intel_gen9", env=env))
    assert "intel_sub_group_shuffle" in subgroups
    assert "intel_sub_group_block_read" in subgroups
    assert "cl_khr_fp16" in "".join(sources(networks[0], "--target", "mali", "--precision", "fp16", env=env))
    quick = "intel_gen9_fp32.*:intel_gen9_fp16.*:mali_fp16.*:adreno_fp16.dense"
    run_operator_cases("intel_gen9_*:mali_fp16*:adreno_fp16.*" if FULL else quick, env)


def test_oclgrind_finds_no_race_and_no_access_out_of_bounds():
    quick = "*.depthwise_separable:*_fp32.conv_prime_channels_batch:*_fp32.normalizations"
    quick += ":*_fp32.attention:opencl_fusions.dense_block"
    quick += ":*_fusions.one_row:opencl_prefetch.*:opencl_fusions.small_maps:*_in_place.*"
    # Its API may be called from one thread only, and programs are built on every core that there is.
    core = str(min(os.sched_getaffinity(0)))
    done = run_operator_cases(
        f"{'*_fp32.*:*_configs.*' if FULL else quick}-cpu_*:*.long_sum*",
        oclgrind() | {"TILEWRIGHT_CACHE_DIR": ""},
        ["taskset", "-c", core],
    )
    # It reports on the standard error and exits with 0. A log file would be emptied by each new context.
    assert [line for line in done.stderr.splitlines() if not line.endswith(" generated.")] == []


def test_intels_compiler_keeps_the_pinned_width_and_spills_nothing(networks, tmp_path):
    if not shutil.which("ocloc"):
        pytest.skip("ocloc is not installed")
    for model in networks:
        programs = sources(model, "--simulate", "intel-gen9-24eu")
        for source in programs if FULL else programs[::6]:
            (tmp_path / "k.cl").write_text(source)
            compile_it = [
                "ocloc",
                "compile",
                "-file",
                "k.cl",
                "-device",
                "skl",
                "--format",
                "zebin",
                "-output",
                "k",
                "-output_no_suffix",
            ]
            subprocess.run(compile_it, cwd=tmp_path, check=True, capture_output=True)
            facts = subprocess.run(
                ["readelf", "-p", ".ze_info", "k"], cwd=tmp_path, capture_output=True, text=True
            ).stdout
            width = re.search(r"simd_size:\s*(\d+)", facts)
            assert width, facts
            assert "intel_reqd_sub_group_size" not in source or width[1] == "16"
            assert not re.search(r"type:\s+scratch", facts), source


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("gpu", ["t860", "g52", "g610", "a660"])
def test_mesa_compiles_the_defaults_without_spills(networks, gpu, precision):
    if not FULL:
        pytest.skip("Mesa's compilers are a large download: scripts/test --full")
    set_up()
    total = summarise([kernel for model in networks for kernel in survey(model, gpu, precision, every=3)])
    assert total.programs > 10
    assert total.failed == 0
    assert (total.spilling_convolutions if gpu == "t860" else total.spilling) == 0


@pytest.mark.parametrize("profile", ["mali-g52", "adreno-650", "intel-gen9-24eu"])
def test_a_large_depthwise_convolution_and_its_1x1_are_one_launch(networks, profile):
    kernel = as_json("inspect", networks[0], "--simulate", profile)["kernels"][1]
    assert (kernel["ops"].count("Conv"), kernel["launches"]) == (2, 1)


@pytest.mark.parametrize("level", ["-O2", "-O3"])
def test_the_hd4600_gets_intels_library_without_subgroups(networks, level):
    flags = ["--simulate", "intel-hd4600", level]
    kernels = as_json("inspect", networks[-1], *flags)["kernels"]
    assert all(kernel["target"] == "intel_gen9" for kernel in kernels if "Conv" in kernel["ops"])
    assert "lacks cl_intel_subgroups" in kernels[0]["reason"]
    assert "sub_group" not in "".join(sources(networks[-1], *flags))
    if FULL:
        assert as_json("check", networks[-1], *flags)["passed"]


def test_auto_recognises_every_known_device():
    if not DEVICES.exists():
        pytest.skip("../shared/devices.json is missing")
    libraries = {"intel": "intel_gen9", "mali": "mali", "adreno": "adreno"}
    for device in json.loads(DEVICES.read_text()):
        found = as_json("devices", "--simulate", device["id"])["devices"][0]
        assert found["target"] == libraries[device["id"].split("-")[0]], device["id"]
