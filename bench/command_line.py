"""The command line of the benchmarks that take peers."""

import argparse
from collections.abc import Collection


def parse_command_line(description: str | None, benchmarks: Collection[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", help="where the results are kept")
    parser.add_argument("benchmarks", nargs="*", help=f"any of: {' '.join(benchmarks)}")
    parser.add_argument("--peer", metavar="FILE", action="append", default=[])
    arguments = parser.parse_args()
    if unknown := set(arguments.benchmarks) - set(benchmarks):
        parser.error(f"no benchmark is called {', '.join(unknown)}; there are: {' '.join(benchmarks)}")
    return arguments
