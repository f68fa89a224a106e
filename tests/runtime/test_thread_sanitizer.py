"""The session and thread-pool tests under ThreadSanitizer, in a build of the runtime alone."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.support import ROOT


@pytest.mark.skipif(not os.environ.get("TILEWRIGHT_FULL"), reason="a build of its own: scripts/test --full")
def test_no_data_race():
    cmake, build = Path(sys.executable).with_name("cmake"), ROOT / "build/thread-sanitizer"
    options = ["-DTILEWRIGHT_COMPILER=OFF", "-DTILEWRIGHT_AGENT=OFF", "-DTILEWRIGHT_TESTS=ON"]
    options += [f"-DCMAKE_{language}_FLAGS=-fsanitize=thread -g1" for language in ("C", "CXX")]
    subprocess.check_call([cmake, "-S", ROOT, "-B", build, "-GNinja", "-DCMAKE_BUILD_TYPE=None", *options])
    subprocess.check_call([cmake, "--build", build, "--target", "runtime_test", "-j", str(os.cpu_count())])
    # The driver is not instrumented, so its own threads' synchronisation cannot be seen.
    environment = os.environ | {"TSAN_OPTIONS": "halt_on_error=1 ignore_noninstrumented_modules=1"}
    # Intel's driver opens a library in a way that the sanitizer refuses.
    environment["OCL_ICD_VENDORS"] = "pocl.icd"
    del environment["TILEWRIGHT_FULL"]
    # The sanitizer needs a fixed layout of the address space.
    subprocess.check_call(["setarch", "-R", build / "bin/runtime_test", "--gtest_brief=1"], env=environment)
