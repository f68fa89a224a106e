"""Where the progress and the notes of long calls go."""

import logging
import sys

_CLEAR_LINE = "\r\033[K"


def show(activity: str, done: int, total: int) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        line = f"{activity} ({done}/{total})" if done < total else ""
        print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)


def note(message: str) -> None:
    show("", 0, 0)
    logging.getLogger("tilewright").warning("%s", message)
