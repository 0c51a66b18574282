"""Where the installed warpwise keeps its headers and its CMake package."""

from importlib.metadata import version
from pathlib import Path

__all__ = ["get_cmake_dir", "get_include"]
__version__ = version("warpwise")

_PREFIX = Path(__file__).resolve().parent


def get_include() -> str:
    """The folder to put on the compiler's include path."""
    return str(_PREFIX / "include")


def get_cmake_dir() -> str:
    """The value of `warpwise_DIR` with which `find_package(warpwise)` finds this copy."""
    return str(_PREFIX / "share/cmake/warpwise")
