"""Judges a contender's outputs. An error is the largest difference over the largest expected value."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.work import Arrays

FP32_TOLERANCE = 1e-4
# TF32 and fp16 both keep 10 bits of mantissa.
TENSOR_CORE_TOLERANCE = 2e-2
TOLERANCES = {"fp32": FP32_TOLERANCE, "fp16": TENSOR_CORE_TOLERANCE}
# TFLite's own integer kernels differ from each other by nearly as much.
QUANTISED_TOLERANCE = 5e-2

# Boxes, classes, scores and their count.
DETECTIONS = [f"TFLite_Detection_PostProcess{suffix}" for suffix in ("", ":1", ":2", ":3")]


def array_error(output: NDArray[Any], expected: NDArray[Any]) -> float:
    if output.shape != expected.shape:
        return math.inf
    difference = float(np.abs(output.astype(np.float64) - expected).max(initial=0))
    if expected.dtype.kind in "iu":
        # Rounding or a cast may land one step away. A quantised value is measured against its type's range.
        largest = 255 if expected.itemsize == 1 else np.abs(expected).max(initial=1)
        return max(difference - 1, 0) / float(largest)
    return math.inf if math.isnan(difference) else difference / float(np.abs(expected).max(initial=1e-30))


def detections_error(outputs: Arrays, expected: Arrays) -> float:
    """Near ties reorder the rows and change the last, so each list's better half is sought in the other."""
    ours, theirs = (
        np.column_stack([arrays[name][0] for name in DETECTIONS[:3]]) for arrays in (outputs, expected)
    )
    distances = np.nan_to_num(np.abs(ours[:, None] - theirs[None]).max(axis=2), nan=math.inf)
    half = len(theirs) // 2
    return float(max(distances[:half].min(axis=1).max(), distances[:, :half].min(axis=0).max()))


def error_of(outputs: Arrays, expected: Arrays) -> float:
    if not expected.keys() <= outputs.keys():
        return math.inf
    if DETECTIONS[0] in expected:
        return detections_error(outputs, expected)
    return max(array_error(outputs[name], values) for name, values in expected.items())
