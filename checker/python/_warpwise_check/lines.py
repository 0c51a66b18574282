"""Lets findings give the line of Python that the host was running. See host/python_lines.hpp."""

import atexit
import ctypes
import faulthandler
import functools
import os
import signal
import site
import sys
import sysconfig

from .runtime import library

# It is never sent: the simulator only calls its handler.
SIGNAL = signal.SIGRTMAX - 3


def installed_places() -> list[bytes]:
    """What the names of Python's own files and its packages' files start with."""
    folders = [sysconfig.get_path(each) for each in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), os.path.dirname(__file__)]
    places = [each + os.sep for folder in folders for each in (folder, os.path.realpath(folder))]
    shared_library = os.path.join(os.path.realpath(sys.base_prefix), "lib", "libpython")
    return [
        os.fsencode(each) for each in (*places, os.path.realpath(sys.executable), shared_library, "<frozen ")
    ]


def connect() -> None:
    descriptor = os.memfd_create("python-lines")
    faulthandler.register(SIGNAL, descriptor, all_threads=False)
    places = installed_places()
    library.warpwise_read_lines_by(SIGNAL, descriptor, (ctypes.c_char_p * len(places))(*places), len(places))


@functools.cache
def start() -> None:
    connect()
    # A child must not share its parent's place in the file.
    os.register_at_fork(after_in_child=connect)
    atexit.register(library.warpwise_stop_reading_lines)
