"""The `warpwise-check` command, which hands over to the real one inside the package."""

import os
import signal
import sys

from . import _PREFIX

CANNOT_RUN = 69


def main() -> None:
    checker = _PREFIX / "bin/warpwise-check"
    if not checker.exists():
        print("warpwise-check: this warpwise was built with WARPWISE_BUILD_CHECKER=OFF", file=sys.stderr)
        sys.exit(CANNOT_RUN)
    # Python ignores these, and the checked program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(checker, [str(checker), *sys.argv[1:]])
