"""Kernels that multiply bytes, and kernels that unpack their weights."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import tilewright as tw
from tests.cli.support import oclgrind
from tests.cli.support import tilewright as cli
from tests.relay_lite import quantized_cases as cases
from tests.relay_lite import tflite_writer as tflite
from tests.relay_lite.support import FULL, assert_agree, floats, run, run_onnxruntime, tilewright

PROCESSOR = Path("/proc/cpuinfo").read_text()
# The flag that a machine needs to run each.
LEVELS = {"x86-64-v2": "sse4_2", "x86-64-v3": "avx2", "cascadelake": "avx512_vnni"}
GPUS = ["opencl", "mali", "adreno", *(["intel_gen9"] if FULL else [])]
TARGETS = ["cpu", *(f"cpu -mcpu={name}" for name in LEVELS), *GPUS]
INTEL_RUNTIME = Path(sys.prefix) / "lib" / "libintelocl.so"


def compiled(model, target, **options):
    flag = LEVELS.get(target.partition("-mcpu=")[2], "")
    if flag not in PROCESSOR:
        pytest.skip(f"this processor lacks {flag}")
    package = tw.compile(tw.load(model.serialized()), target, **options)
    assert [kernel.ops for kernel in package.kernels if kernel.target == "reference"] == []
    return package


def exact_sums(model):
    """ONNX Runtime's may saturate."""
    evaluator = ReferenceEvaluator(onnx.load_from_string(model.serialized()))
    return dict(zip(model.outputs, evaluator.run(None, model.inputs), strict=True))


@pytest.mark.parametrize("target", TARGETS)
def test_sums_of_bytes_are_exact(target):
    model = cases.byte_products()
    package = compiled(model, target)
    assert_agree(tw.Session(package).run(model.inputs), exact_sums(model))
    # All but the depthwise convolution, and the groups that start within a word.
    assert sum(kernel.schedule.startswith("bytes.") for kernel in package.kernels) == len(model.outputs) - 2


@pytest.mark.parametrize(
    "target", ["cpu", "opencl", "adreno", *(["cpu -mcpu=x86-64-v3", "mali", "intel_gen9"] if FULL else [])]
)
def test_narrow_weights_agree_with_onnx_runtime(target):
    model = cases.narrow_weights()
    assert_agree(
        tw.Session(compiled(model, target)).run(model.inputs),
        run_onnxruntime(model.serialized(), model.inputs),
    )


@pytest.mark.parametrize("make", [cases.byte_products, cases.narrow_weights])
@pytest.mark.parametrize("options", [{"opt_level": 0}, {"opt_level": 1}])
def test_the_plain_schedules_take_them_too(make, options):
    model = make()
    assert tw.check(tw.load(model.serialized()), "cpu", inputs=model.inputs, **options).problems == []


@pytest.mark.parametrize("target", ["adreno", *(["opencl", "mali"] if FULL else [])])
def test_narrow_weights_in_half_precision(target):
    model = cases.narrow_weights()
    assert tw.check(tw.load(model.serialized()), target, inputs=model.inputs, precision="fp16").problems == []


@pytest.mark.parametrize("target", ["cpu", "cpu -mcpu=x86-64-v3", "opencl"])
def test_an_accuracy_level_of_4_lets_the_cpu_round_activations(target):
    model = cases.coarse_products()
    package = compiled(model, target)
    assert (package.kernels[0].schedule == "coarse") == target.startswith("cpu")
    exact = tw.Session(tw.compile(tw.load(model.serialized()), "reference")).run(model.inputs)
    assert_agree(tw.Session(package).run(model.inputs), exact, error=1e-4 if target == "opencl" else 1e-2)
    assert tw.check(tw.load(model.serialized()), target, inputs=model.inputs).problems == []


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_one_package_serves_every_number_of_rows(target):
    m = cases.Model()
    x = m.input(floats(5, 64))
    m.outputs.append(cases.matmul_bits(m, x, 64, 48, 32))
    m.outputs.append(cases.matmul_bits(m, x, 64, 20, 32, accuracy_level=4))
    m.output(
        "com.microsoft.DynamicQuantizeMatMul",
        x,
        m.integers(np.uint8, 64, 24),
        m.scales(24),
        m.integers(np.uint8, 24),
    )
    assert tw.check(tw.load(m.serialized(free_axis=0), shapes={x: ((1, 70), 64)}), target).problems == []


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_dynamic_quantisation_reads_its_input_once_for_its_range(target):
    m = cases.Model()
    m.outputs = m.node("DynamicQuantizeLinear", m.input(floats(3, 50, 40) + 1), outputs=3)
    package = compiled(m, target)
    assert [kernel.schedule for kernel in package.kernels].count("rows") == 1
    assert_agree(tw.Session(package).run(m.inputs), run_onnxruntime(m.serialized(), m.inputs), error=1e-6)


def test_bytes_stay_bytes_through_pools_views_and_concats(tmp_path):
    m = cases.Model()
    steps = np.float32(0.05), np.uint8(3)

    def between(kind, operands, *more, **attributes):
        reals = [m.node("DequantizeLinear", each, *steps) for each in operands]
        return m.node("QuantizeLinear", m.node(kind, *reals, *more, **attributes), *steps)

    pooled = between(
        "MaxPool", [m.input(m.integers(np.uint8, 1, 8, 9, 9))], kernel_shape=[3, 3], pads=[1] * 4
    )
    both = between("Concat", [pooled, between("Transpose", [pooled], perm=[0, 1, 3, 2])], axis=1)
    m.outputs = [between("Reshape", [both], np.int64([16, 81]))]
    package = compiled(m, "cpu")
    assert_agree(tw.Session(package).run(m.inputs), run_onnxruntime(m.serialized(), m.inputs))
    assert "float32" not in tilewright("inspect", *m.saved(tmp_path), "--target", "cpu", "--source")


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_quantising_rounds_ties_to_even_and_saturates(dtype, target):
    m = cases.Model()
    x = np.float32([*np.arange(-300, 300, 0.5), 1e30, -1e30, np.inf, -np.inf, np.nan])
    m.output("QuantizeLinear", m.input(x), np.float32(1), dtype(3))
    limits = np.iinfo(dtype)
    expected = np.nan_to_num(np.clip(np.round(x) + 3, limits.min, limits.max)).astype(dtype)
    assert_agree(tw.Session(compiled(m, target)).run(m.inputs), {m.outputs[0]: expected})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: cases.matmul_bits(m, m.input(floats(2, 60)), 64, 8, 32), "K is 64"),
        (lambda m: cases.matmul_bits(m, m.input(floats(2, 64)), 64, 8, 32, bits=3), "2, 4 or 8 bits"),
        (
            lambda m: m.node(
                "DequantizeLinear", m.four_bits(True, 64, 4), m.scales(4, 4), axis=0, block_size=32
            ),
            "blocks of 32",
        ),
        (
            lambda m: m.node("DequantizeLinear", m.integers(np.int8, 64, 4), m.scales(2), axis=1),
            "does not suit",
        ),
        (lambda m: m.node("Transpose", m.four_bits(True, 4, 4)), "has 4 bits"),
    ],
)
def test_weights_that_do_not_fit_their_description_are_refused(change, message):
    m = cases.Model()
    m.outputs = [change(m)]
    with pytest.raises(tw.InputError, match=message):
        tw.load(m.serialized())


@pytest.mark.parametrize("target", ["reference", "cpu", "mali"])
def test_tflite_weights_in_blocks(target, tmp_path):
    random = np.random.default_rng(0)
    steps, scales = random.integers(-8, 8, (24, 64)), random.uniform(0.01, 0.1, (24, 2)).astype(np.float16)
    packed = (steps.ravel()[::2] & 15 | (steps.ravel()[1::2] & 15) << 4).astype(np.uint8)
    weights = tflite.Tensor(
        packed, "constant", fields={"shape": [24, 64], "type": tflite.schema.TensorType.INT4}
    )

    def add_blocks(model):
        graph, blocks = model.subgraphs[0], tflite.schema.BlockwiseQuantizationT()
        blocks.scales, blocks.zeroPoints, blocks.blockSize = len(graph.tensors), -1, 32
        graph.tensors.append(tflite.stored(tflite.Tensor(scales, "constant"), "scales", model.buffers))
        rule = graph.tensors[1].quantization = tflite.schema.QuantizationParametersT()
        rule.detailsType, rule.details = tflite.schema.QuantizationDetails.BlockwiseQuantization, blocks

    layer = tflite.layer(
        "FULLY_CONNECTED", [tflite.real(3, 64), weights, None], tflite.options("FullyConnected")
    )
    inputs = tflite.write_model(tmp_path / "m.tflite", [layer], edit=add_blocks)
    expected = inputs["t:0"] @ (steps * np.repeat(scales.astype(np.float64), 32, axis=1)).T
    assert_agree(run(tmp_path / "m.tflite", inputs, target), {"t:2": np.float32(expected)})


@pytest.mark.parametrize(
    ("profile", "call"),
    [
        ("mali-g610", "arm_dot_signed("),
        ("mali-g52", "khr_dot_signed("),
        ("adreno-650", "plain_dot_unsigned("),
    ],
)
def test_each_device_gets_the_dot_product_that_it_declares(profile, call, tmp_path):
    assert call in tilewright(
        "inspect", *cases.byte_products().saved(tmp_path), "--simulate", profile, "--source"
    )


def test_the_khronos_dot_product_runs_on_intels_runtime(tmp_path, monkeypatch):
    if not INTEL_RUNTIME.exists():
        pytest.skip("the intel-opencl-rt package is not installed")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(INTEL_RUNTIME))
    model = cases.byte_products()
    if not FULL:
        # That runtime takes seconds to build each kernel.
        model.outputs = model.outputs[:1]
    arguments = model.saved(tmp_path)
    assert "khr_dot_signed(" in tilewright("inspect", *arguments, "--target", "mali", "--source")
    tilewright("check", *arguments, "--target", "mali", "--target", "intel_gen9", cwd=tmp_path)


@pytest.mark.parametrize("target", ["mali", "adreno"])
def test_words_become_halves_on_intels_runtime(target, tmp_path, monkeypatch):
    """PoCL has no half arithmetic. Sums of these activations by unscaled weights would overflow."""
    if not INTEL_RUNTIME.exists():
        pytest.skip("the intel-opencl-rt package is not installed")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(INTEL_RUNTIME))
    m = cases.Model()
    for bits, zeros in [(4, None), (8, "packed"), *([(4, "packed")] if FULL else [])]:
        m.outputs.append(cases.matmul_bits(m, m.input(floats(301, 64) * 1000), 64, 21, 32, bits, zeros))
    # A window's weights are unpacked one by one. Its four columns are fewer than one load could take.
    weights = m.node("DequantizeLinear", m.integers(np.int8, 4, 16, 2, 1), m.scales(4), axis=0)
    m.output("Conv", m.node("Conv", m.input(floats(1, 3, 5, 4)), floats(16, 3, 1, 1)), weights)
    arguments = [*m.saved(tmp_path), "--target", target, "--precision", "fp16"]
    assert "as_half4(" in tilewright("inspect", *arguments, "--source")
    tilewright("check", *arguments, cwd=tmp_path)


def test_oclgrind_finds_nothing_in_kernels_on_bytes_and_words(tmp_path):
    # Optimised, a test for padding may become a switch on a 3-bit integer, which Oclgrind runs wrongly.
    driver = oclgrind() | {"OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable", "TILEWRIGHT_CACHE_DIR": ""}
    for make in cases.byte_products, cases.narrow_weights:
        model = make()
        if not FULL:
            model.outputs = model.outputs[1:2]
        done = cli("check", *model.saved(tmp_path), "--target", "mali", env=driver, cwd=tmp_path)
        assert "Kernel:" not in done.stderr


@pytest.mark.parametrize(
    ("target", "present", "absent"),
    [
        ("cpu -mcpu=cascadelake", "vpdpbusd", "vpermb"),
        ("cpu -mcpu=icelake-server", "vpdpbusd", "\textrq"),
        ("cpu -mcpu=x86-64-v3", "vpmaddwd", "vpmaddubsw"),
        ("cpu -mtriple=aarch64-linux-gnu -mcpu=cortex-a76", "sdot", "smmla"),
        ("cpu -mtriple=aarch64-linux-gnu -mcpu=cortex-a53", "smull", "sdot"),
    ],
)
def test_each_processor_gets_the_instructions_that_it_has(target, present, absent, tmp_path):
    if not shutil.which("llvm-objdump"):
        pytest.skip("needs llvm-objdump")
    tilewright(
        "compile", *cases.byte_products().saved(tmp_path), "--target", target, "-o", tmp_path / "m.twp"
    )
    contents = (tmp_path / "m.twp").read_bytes()
    (tmp_path / "m.so").write_bytes(contents[contents.index(b"\x7fELF") :])
    flags = ["--mattr=+dotprod,+i8mm"] if "aarch64" in target else []
    listing = subprocess.run(
        ["llvm-objdump", "-d", *flags, tmp_path / "m.so"], capture_output=True, text=True, check=True
    ).stdout
    assert (present in listing, absent in listing) == (True, False)
