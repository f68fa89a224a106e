"""ONNX Runtime's own quantisers, at the settings with which it runs fastest."""

import logging
from collections.abc import Sequence
from pathlib import Path

import onnx
from onnxruntime import quantization

from bench.work import Arrays


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: Sequence[Arrays]) -> None:
        self._rest = iter(samples)

    def get_next(self) -> Arrays | None:
        return next(self._rest, None)


def static_int8(model: Path, samples: Sequence[Arrays], result: Path) -> None:
    """QDQ nodes, with unsigned activations and a scale for each channel of the weights."""
    quantization.quant_pre_process(model, result, skip_symbolic_shape=True)
    quantization.quantize_static(
        result, result, Samples(samples), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )


def dynamic_int8(model: Path, result: Path) -> None:
    logging.disable(logging.WARNING)
    quantization.quantize_dynamic(model, result, per_channel=True)


def in_blocks(model: Path, result: Path, bits: int = 4, block: int = 32, symmetric: bool = True) -> None:
    """MatMulNBits, with activations in floats."""
    from onnxruntime.quantization.matmul_nbits_quantizer import (
        DefaultWeightOnlyQuantConfig,
        MatMulNBitsQuantizer,
    )

    logging.disable(logging.INFO)
    config = DefaultWeightOnlyQuantConfig(block_size=block, is_symmetric=symmetric, bits=bits)
    quantizer = MatMulNBitsQuantizer(onnx.load(model), bits=bits, algo_config=config)
    quantizer.process()
    onnx.save(quantizer.model.model, result)
