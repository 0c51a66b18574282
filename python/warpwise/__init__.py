"""Where warpwise keeps its headers and its CMake package. `warpwise.torch` has the PyTorch operators."""

from importlib.metadata import version
from pathlib import Path

__all__ = ["get_cmake_dir", "get_include"]

_PREFIX = Path(__file__).resolve().parent
_IS_INSTALLED = (_PREFIX / "include").is_dir()

__version__ = version("warpwise") if _IS_INSTALLED else "0+checkout"


def get_include() -> str:
    """The folder to put on the compiler's include path."""
    return str((_PREFIX if _IS_INSTALLED else _PREFIX.parents[1]) / "include")


def get_cmake_dir() -> str:
    """The value of `warpwise_DIR` with which `find_package(warpwise)` finds this copy."""
    return str(_PREFIX / "share/cmake/warpwise")
