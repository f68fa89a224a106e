"""Runs a LiteRT interpreter's model through the package that was compiled from it.

delegate = tilewright.litert.delegate("model.twp")
interpreter = Interpreter("model.tflite", experimental_delegates=[delegate])
"""

import os
from pathlib import Path
from typing import Any

LIBRARY = Path(__file__).with_name("libtilewright-runtime.so")


def delegate(package: str | os.PathLike[str], **options: str | int | os.PathLike[str]) -> Any:
    """The options are threads, max_kernel_ms, device, variant and cache_folder."""
    from ai_edge_litert.interpreter import load_delegate

    return load_delegate(str(LIBRARY), {"package": os.fspath(package), **options})
