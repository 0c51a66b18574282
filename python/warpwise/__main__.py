import argparse

from . import get_cmake_dir, get_include

parser = argparse.ArgumentParser("python -m warpwise", description="Prints where warpwise is installed.")
choice = parser.add_mutually_exclusive_group(required=True)
choice.add_argument("--include-dir", action="store_true", help="the folder for the include path")
choice.add_argument("--cmake-dir", action="store_true", help="the value for warpwise_DIR")
print(get_include() if parser.parse_args().include_dir else get_cmake_dir())
