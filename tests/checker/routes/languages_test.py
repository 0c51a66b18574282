"""CuTe DSL, cuda-tile, JAX, and libraries' tuners. usage: languages_test.py CHECKER PYTHON"""

import os
import sys
import tempfile
import unittest
from pathlib import Path

from routes import HERE, Route

PYTHON = Path(sys.argv[2]).absolute()
CACHE = tempfile.TemporaryDirectory()
os.environ["WARPWISE_CACHE_DIR"] = CACHE.name


class Languages(Route):
    def test_cute_dsl_also_from_its_cache(self):
        for _ in range(2):
            self.expect_route(PYTHON, HERE / "with_cute.py", source=HERE / "with_cute.py")
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_cuda_tile_also_from_its_cache(self):
        script = HERE / "with_cuda_tile.py"
        for _ in range(2):
            self.expect_route(PYTHON, script, source=script, kind="missing-wait")

    def test_jax(self):
        self.expect_route(PYTHON, HERE / "with_jax.py")

    def test_jax_is_never_on_the_cpu_in_silence(self):
        script = "import jax.numpy as jnp; print(jnp.ones(2).sum())"
        no_plugin = "import sys; sys.modules['jax_plugins.xla_cuda13'] = None; "
        self.expect(
            self.check("--allow-unchecked", PYTHON, "-c", no_plugin + script), 69, "JAX would run on the CPU"
        )
        for setting in ("JAX_PLATFORMS=cpu", "JAX_PLATFORMS=cpu,cuda", "JAX_PLATFORM_NAME=cpu"):
            chosen = self.check("--allow-unchecked", "env", setting, PYTHON, "-c", script)
            self.expect(chosen, 0, "computed on the CPU: all of JAX")

    def test_tuners_try_each_configuration_once_in_every_run(self):
        for _ in range(2):
            result = self.check("--allow-unchecked", PYTHON, HERE / "with_library_tuners.py")
            self.expect(result, 0, r"\[1, 2, 3, [123], 4, 5\]")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
