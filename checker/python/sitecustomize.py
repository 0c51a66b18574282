"""warpwise-check puts this folder first on PYTHONPATH, so Python runs this file as it starts."""

import importlib.machinery
import importlib.util
import os
import sys

from _warpwise_check import imports

imports.install()

# The environment's own file of this name, which ours hides.
_elsewhere = [each for each in sys.path if each != os.path.dirname(__file__)]
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", _elsewhere)
if _hidden is not None and _hidden.loader is not None:
    sys.modules["sitecustomize"] = importlib.util.module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules["sitecustomize"])
