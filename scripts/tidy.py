"""Runs clang-tidy on the given sources, on all cores, and skips those that have passed before.

A pass is remembered in the user's cache folder under a hash of the preprocessed text, the flags and the
configuration. The checkout's path is left out of the hash, so all checkouts share the passes.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilewright-tidy"
CLANG_TIDY = "clang-tidy-22"
# It includes Arm Compute Library, which Debian 12 has only for Arm.
WITHOUT_HEADERS = ROOT / "bench" / "mobile" / "acl_programs.cpp"


def portable_flags(command: str) -> tuple[str, list[str]]:
    """The compiler, and its flags without the files and GCC's precompiled header, which clang cannot read."""
    words = shlex.split(command)
    flags = []
    remaining = iter(words[1:])
    for word in remaining:
        if word in ("-o", "-c"):
            next(remaining)
        elif word == "-include":
            header = next(remaining)
            if "cmake_pch" not in header:
                flags += [word, header]
        elif word not in ("-Winvalid-pch", "-fpch-preprocess"):
            flags.append(word)
    return words[0], flags


def check(source: Path, command: str, settings: bytes) -> str:
    """clang-tidy's complaints about one source; empty if it has none."""
    compiler, flags = portable_flags(command)
    # Comments and macros stay in the text, since NOLINT and some checks read them.
    text = subprocess.run([compiler, *flags, "-E", "-C", "-dD", source], cwd=BUILD, capture_output=True)
    if text.returncode != 0:
        return text.stderr.decode(errors="replace")
    subject = settings + shlex.join(flags).encode() + text.stdout
    stamp = PASSES / hashlib.sha256(subject.replace(bytes(ROOT), b"")).hexdigest()
    if stamp.exists():
        return ""
    tidy = subprocess.run(
        [CLANG_TIDY, "--quiet", source, "--", *flags, "-Wno-unknown-warning-option"],
        cwd=BUILD,
        capture_output=True,
        text=True,
    )
    if tidy.returncode != 0:
        return f"{source}:\n{tidy.stdout or tidy.stderr}"
    stamp.touch()
    return ""


def main(names: list[str]) -> int:
    database = BUILD / "compile_commands.json"
    if not database.exists():
        print(f"{database} is missing: run scripts/build", file=sys.stderr)
        return 2
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in json.loads(database.read_text())}
    sources = [Path(name).resolve() for name in names if name.endswith((".cpp", ".c"))]
    sources = [path for path in sources if path != WITHOUT_HEADERS]
    complaints = [f"{path} is in no target: run scripts/build" for path in sources if path not in commands]
    for complaint in complaints:
        print(complaint)

    settings = subprocess.check_output([CLANG_TIDY, "--version"]) + (ROOT / ".clang-tidy").read_bytes()
    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        known = [path for path in sources if path in commands]
        for complaint in pool.map(lambda path: check(path, commands[path], settings), known):
            if complaint:
                print(complaint, flush=True)
                complaints.append(complaint)
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
