"""Runs real compilers for phones' and Intel's GPUs, with no GPU: Mesa's behind its shims, and ocloc."""

import hashlib
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.mobile.listings import Facts, read_facts

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "build" / "mobile"


@dataclass(frozen=True)
class Gpu:
    # The profile whose kernels it gets, and the compiler's own name for it.
    profile: str
    model: str
    # The most threads of a core or an execution unit.
    threads: int


GPUS = {
    "t860": Gpu("mali-t860", "860", 256),
    "g52": Gpu("mali-g52", "7212", 768),
    "g610": Gpu("mali-g610", "a867", 2048),
    "g720": Gpu("mali-g720", "c800:4", 2048),
    "a660": Gpu("adreno-650", "660", 1024),
    "a740": Gpu("adreno-740-mesa", "740", 1024),
    "gen9": Gpu("intel-gen9-24eu", "skl", 7 * 32),
    "gen12": Gpu("intel-gen12-96eu", "tgllp", 7 * 32),
}


def set_up(*flags: str) -> None:
    subprocess.run([ROOT / "scripts" / "mobile-compilers", *flags], check=True)


def version_of(folder: str) -> str:
    return (TOOLS / folder / "version").read_text().strip()


def with_libraries_of(folder: str, *arguments: str | Path) -> list[str | Path]:
    """The command that runs a program on Debian 13's libraries."""
    libraries = TOOLS / folder / "usr" / "lib" / "x86_64-linux-gnu"
    return [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, *arguments]


def run_mesa(gpu: Gpu, files: list[Path]) -> str:
    root = TOOLS / ("amd64" if gpu.profile.startswith("adreno") else "arm64")
    settings = {"MESA_SHADER_CACHE_DISABLE": "true", "OCL_ICD_VENDORS": f"{root}/etc/OpenCL/vendors"}
    if root.name == "amd64":
        settings |= {"RUSTICL_ENABLE": "freedreno", "FD_GPU_ID": gpu.model, "MESA_ROOT": str(root)}
        settings |= {"IR3_SHADER_DEBUG": "cs", "FD_MESA_DEBUG": "serialc"}
        shim = root / "usr" / "lib" / "x86_64-linux-gnu" / "libfreedreno_noop_drm_shim.so"
        command = with_libraries_of("amd64", "--preload", f"{TOOLS / 'redirect.so'}:{shim}")
    else:
        settings |= {"RUSTICL_ENABLE": "panfrost", "PAN_GPU_ID": gpu.model}
        settings |= {
            "BIFROST_MESA_DEBUG": "shaders,internal,shaderdb",
            "MIDGARD_MESA_DEBUG": "shaders,internal",
        }
        command = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", root, "-E", "LD_LIBRARY_PATH="]
        command += ["-E", "LD_PRELOAD=libpanfrost_noop_drm_shim.so"]
    return subprocess.run(
        [*command, TOOLS / f"build_kernels.{root.name}", *files],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=os.environ | settings,
    ).stdout


def list_with_mesa(gpu: Gpu, files: list[Path]) -> None:
    while files:
        output = run_mesa(gpu, files)
        listings = output.split("@file ")[1:]
        if not listings:
            raise RuntimeError(f"Mesa did not start: {output}")
        for file, listing in zip(files, listings, strict=False):
            file.with_suffix(".s").write_text(listing)
        # A kernel that crashes the compiler ends its batch.
        files = files[len(listings) :]


def list_with_ocloc(gpu: Gpu, files: list[Path]) -> None:
    for file in files:
        binary = file.with_suffix(".bin")
        command: list[str | Path] = [
            "ocloc",
            "compile",
            "-file",
            file.name,
            "-device",
            gpu.model,
            "--format",
            "zebin",
        ]
        command += ["-output", binary.name, "-output_no_suffix"]
        done = subprocess.run(command, cwd=file.parent, capture_output=True, text=True)
        if done.returncode == 0:
            done = subprocess.run(["readelf", "-p", ".ze_info", binary], capture_output=True, text=True)
        file.with_suffix(".s").write_text(done.stdout + done.stderr)
        binary.unlink(missing_ok=True)


def read_intel_facts(text: str, most_threads: int) -> Facts:
    width = re.search(r"simd_size:\s*(\d+)", text)
    if not width:
        return Facts(failure=text[-400:])
    return Facts(spills=bool(re.search(r"type:\s+scratch", text)), threads=most_threads * int(width[1]) // 32)


def file_of(name: str, source: str) -> Path:
    """Where a source is kept. Its listing lies beside it, and is made only once."""
    return TOOLS / "kernels" / name / f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.cl"


def compile_all(name: str, sources: set[str]) -> dict[str, Facts]:
    gpu = GPUS[name]
    is_intel = gpu.profile.startswith("intel")
    files = {source: file_of(name, source) for source in sources}
    for source, file in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source)
    waiting = [file for file in files.values() if not file.with_suffix(".s").exists()]
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        shares = [waiting[core::cores] for core in range(cores)]
        list(pool.map(list_with_ocloc if is_intel else list_with_mesa, [gpu] * cores, shares))
    read = read_intel_facts if is_intel else read_facts
    return {source: read(file.with_suffix(".s").read_text(), gpu.threads) for source, file in files.items()}
