"""Runs nvcc and cuobjdump, and splits what they print by kernel."""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

INCLUDE = Path(os.environ.get("WARPWISE_INCLUDE", Path(__file__).resolve().parents[2] / "include"))
NVCC = os.environ.get("NVCC", "nvcc")


@dataclass
class Kernel:
    """One instruction a line in `ptx` and `sass`; `resources` is what `ptxas -v` reports."""

    ptx: str
    sass: str
    resources: str


def run(*command: str | Path, folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def output_of(*command: str | Path, folder: Path | None = None) -> str:
    result = run(*command, folder=folder)
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{result.stdout}")
    return result.stdout


def targets() -> list[int]:
    """The targets that the library supports and this nvcc knows, unless the build has chosen one."""
    if only := os.environ.get("WARPWISE_ONLY_TARGET"):
        return [int(only)]
    known = output_of(NVCC, "--list-gpu-code").split()
    return [sm for sm in (75, 80, 90, 100, 120) if f"sm_{sm}" in known]


def front_end_only() -> list[str]:
    """The flags with which this nvcc checks device code as quickly as it can. Older ones also optimise it."""
    return ["-ptx", *re.findall(r"^-(-fdevice-syntax-only)\b", output_of(NVCC, "--help"), re.M)]


def try_compile(source: str, *flags: str) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.cu").write_text(source)
        return run(NVCC, "-std=c++17", f"-I{INCLUDE}", *flags, "case.cu", folder=Path(folder))


def _by_kernel(heading: str, text: str) -> dict[str, str]:
    parts = re.split(heading, text)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def _ptx_instructions(body: str) -> str:
    # Inline asm may also have a brace at the start of a line, but no empty line follows that.
    body = re.split(r"^}\n(?:\n|\t// \.globl|\.)", body, flags=re.M)[0]
    lines = (" ".join(line.split()) for line in body.splitlines())
    return "\n".join(line for line in lines if ";" in line and not line.startswith(("ld.param", ".reg")))


def _sass_instructions(body: str) -> str:
    lines = [line for line in re.findall(r"^\s+/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", body, re.M) if line != "NOP"]
    # Every kernel ends with a branch to itself that is never reached.
    return "\n".join(lines[:-1])


def _assemble(source: str, target: str, folder: Path) -> dict[str, str]:
    (folder / "case.cu").write_text(source)
    flags = ["-std=c++17", f"-I{INCLUDE}", f"-arch=sm_{target}", "-Werror=all-warnings", "-Xptxas=-v"]
    report = output_of(NVCC, *flags, "-cubin", "--keep", "case.cu", folder=folder)
    return _by_kernel(r"Compiling entry function '(\w+)'", report)


def kernel_resources(source: str, sm: int) -> dict[str, str]:
    """The `resources` of `compile_kernels` alone, which saves disassembling."""
    with tempfile.TemporaryDirectory() as folder:
        return _assemble(source, str(sm), Path(folder))


def compile_kernels(source: str, sm: int, suffix: str = "") -> dict[str, Kernel]:
    """Compiles and assembles `source`, with warnings as errors."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        resources = _assemble(source, f"{sm}{suffix}", folder)
        ptx = _by_kernel(r"\.entry (\w+)", (folder / "case.ptx").read_text())
        sass = _by_kernel(r"Function : (\w+)", output_of("cuobjdump", "-sass", "case.cubin", folder=folder))
    return {k: Kernel(_ptx_instructions(ptx[k]), _sass_instructions(sass[k]), resources[k]) for k in ptx}
