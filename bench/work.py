"""A work is a model file, its inputs, and the outputs that every contender must give."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


class Kind(StrEnum):
    FLOAT = "float models"
    QUANTISED = "quantised models"
    OPERATOR = "operators"


@dataclass(frozen=True)
class Work:
    name: str
    kind: Kind
    model: Path
    inputs_file: Path
    expected_file: Path

    @property
    def is_tflite(self) -> bool:
        return self.model.suffix == ".tflite"

    def inputs(self) -> Arrays:
        return load_arrays(self.inputs_file)

    def expected(self) -> Arrays:
        return load_arrays(self.expected_file)


def load_arrays(path: Path) -> Arrays:
    with np.load(path) as arrays:
        return dict(arrays)
