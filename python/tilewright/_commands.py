"""The installed commands, which hand over to the programs in this package."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    program = Path(__file__).with_name(name)
    os.execv(program, [name, *sys.argv[1:]])


def tilewright() -> NoReturn:
    _become("tilewright")


def agent() -> NoReturn:
    _become("tilewright-agent")
