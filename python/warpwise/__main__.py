import argparse
import re
import sys

from . import get_cmake_dir, get_include


def architecture(text: str) -> int:
    if named := re.fullmatch(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d)[af]?", text.lower()):
        return int(named[1] + named[2])
    raise argparse.ArgumentTypeError(f"{text!r} is no architecture, such as 80, 9.0 or sm_100a")


parser = argparse.ArgumentParser("python -m warpwise", description="Prints where warpwise is installed.")
choice = parser.add_mutually_exclusive_group()
choice.add_argument("--include-dir", action="store_true", help="the folder for the include path")
choice.add_argument("--cmake-dir", action="store_true", help="the value for warpwise_DIR")
purpose = "builds the PyTorch operators ahead of time. It needs nvcc and PyTorch, but no GPU"
build = parser.add_subparsers(dest="command").add_parser("build", help=purpose, description=f"It {purpose}.")
build.add_argument("--arch", nargs="+", type=architecture, required=True, help="GPUs, such as 80 90")
build.add_argument(
    "--types",
    nargs="+",
    default=["bfloat16", "float32", "float8_e4m3fn"],
    help="the types of the operators' inputs, and of their results in fp8 and fp4 (default: %(default)s)",
)
build.add_argument("--operators", nargs="*", metavar="NAME", help="only these ready operators (default: all)")
build.add_argument(
    "--formulas",
    nargs="+",
    default=[],
    metavar="MODULE",
    help="also the row kernels of these modules or files",
)
build.add_argument(
    "--wheel", metavar="FOLDER", help="also puts a wheel of all that was asked for in this folder"
)
build.add_argument("--jobs", type=int, help="how many builds run at once (default: one for each core)")

asked = parser.parse_args()
if asked.command == "build":
    try:
        from .torch._ahead import build_ahead

        build_ahead(asked.arch, asked.types, asked.operators, asked.formulas, asked.wheel, asked.jobs)
    except (ImportError, OSError, RuntimeError, TypeError, ValueError) as error:
        sys.exit(f"python -m warpwise build: {error}")
elif asked.include_dir or asked.cmake_dir:
    print(get_include() if asked.include_dir else get_cmake_dir())
else:
    parser.error("give --include-dir, --cmake-dir or the command build")
