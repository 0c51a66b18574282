"""Installs warpwise each way that the manual offers, outside the checkout, and runs its first kernel.

usage: packages_test.py BUILD_FOLDER
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path
from unittest import mock

from manual import PROJECT, blocks
from reuse_objects import launcher_for
from toolkit import output_of, run

BUILD = Path(sys.argv[1]).resolve()
FOLDER = tempfile.TemporaryDirectory(prefix="warpwise-")
REPOSITORY, PREFIX = Path(FOLDER.name, "repository"), Path(FOLDER.name, "installed here")
KERNEL = blocks("docs/first-kernel.md", "cuda")[0]
RACY_KERNEL = re.sub(r".*ww::sync\(.*\n", "", KERNEL)
CMAKE_LISTS = blocks("docs/first-kernel.md", "cmake")[0]
FETCH = blocks("docs/installing.md", "cmake")[0]
FIND = "find_package(warpwise REQUIRED)"


def setUpModule():
    os.environ["WARPWISE_SIMULATE"] = "ON"
    os.environ.pop("PYTHONPATH", None)
    os.environ["CMAKE_CXX_COMPILER_LAUNCHER"] = launcher_for(BUILD, Path(FOLDER.name, "objects.json"))
    for name in output_of("git", "ls-files", "-co", "--exclude-standard", folder=PROJECT).splitlines():
        if (PROJECT / name).exists():
            (REPOSITORY / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, REPOSITORY / name)
    git = ["git", "-C", REPOSITORY, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Copy the working tree"]):
        output_of(*git, *step)
    output_of("cmake", "--install", BUILD, "--prefix", Path(FOLDER.name, "moved"))
    Path(FOLDER.name, "moved").rename(PREFIX)


def path_with(folder):
    return mock.patch.dict(os.environ, PATH=f"{folder}:{os.environ['PATH']}")


class Consumer(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=FOLDER.name))
        (self.folder / "first.cu").write_text(KERNEL)
        (self.folder / "racy.cu").write_text(RACY_KERNEL)

    def build(self, finding=FIND, *flags, more=""):
        self.assertIn(FIND, CMAKE_LISTS)
        racy = "warpwise_add_test(racy SOURCES racy.cu OPTIONS --arch 80)\n"
        (self.folder / "CMakeLists.txt").write_text(CMAKE_LISTS.replace(FIND, finding) + racy + more)
        output_of("cmake", "-B", "build", *flags, folder=self.folder)
        output_of("cmake", "--build", "build", folder=self.folder)

    def ctest(self, name, **environment):
        with mock.patch.dict(os.environ, environment):
            return run("ctest", "--test-dir", self.folder / "build", "-V", "--no-tests=error", "-R", name)

    def expect(self, result, passes, pattern):
        self.assertEqual(result.returncode == 0, passes, result.stdout)
        self.assertRegex(result.stdout, pattern)

    def expect_checked_tests(self):
        self.expect(self.ctest("first"), True, "1 kernel ran")
        self.expect(self.ctest("racy"), False, r"(?s)data-race.*racy\.cu:\d+.*sm_80")

    def expect_command(self, checker):
        self.expect(run(checker, "first.cu", folder=self.folder), True, "1 kernel ran")
        self.assertEqual(run(checker, "racy.cu", folder=self.folder).returncode, 66)


class CMake(Consumer):
    def test_find_package(self):
        mine = "add_executable(mine first.cu)\ntarget_link_libraries(mine m)\nwarpwise_add_test(mine)"
        self.build(FIND, f"-DCMAKE_PREFIX_PATH={PREFIX}", more=mine)
        self.expect_checked_tests()
        self.expect(self.ctest("mine"), True, "1 kernel ran")
        self.expect_command(PREFIX / "bin/warpwise-check")

    def test_the_machine_that_tests_decides_where(self):
        self.build(FIND, f"-DCMAKE_PREFIX_PATH={PREFIX}")
        smi = self.folder / "nvidia-smi"
        for answer, visible, simulated in (("GPU 0", "0", False), ("GPU 0", "", True), ("None", "0", True)):
            smi.write_text(f"#!/bin/sh\necho {answer}\n")
            smi.chmod(0o755)
            with path_with(self.folder):
                output = self.ctest("first", WARPWISE_SIMULATE="", CUDA_VISIBLE_DEVICES=visible).stdout
            self.assertEqual("kernel ran" in output, simulated, output)
            self.assertIn("rows are right", output)
        self.expect(self.ctest("first", WARPWISE_SIMULATE="perhaps"), False, "ON or OFF")

    def test_add_subdirectory_uses_an_installed_checker(self):
        with path_with(PREFIX / "bin"):
            self.build(f'add_subdirectory("{REPOSITORY}" warpwise)')
        self.expect_checked_tests()
        output_of("cmake", "--install", "build", "--prefix", "theirs", folder=self.folder)
        self.assertFalse((self.folder / "theirs").exists())

    def test_fetch_content_builds_the_checker(self):
        # The checker would not build if it took its caller's flags.
        flags = ["-DCMAKE_CXX_FLAGS=-fno-exceptions", "-DCMAKE_CXX_FLAGS_RELEASE=-O0"]
        self.build(re.sub("<.*>", REPOSITORY.as_uri(), FETCH), *flags)
        self.expect_checked_tests()

    def test_missing_libraries_are_named(self):
        hidden = ["-DCMAKE_FIND_ROOT_PATH=/nowhere", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
        result = run("cmake", "-S", REPOSITORY, "-B", self.folder, "-DWARPWISE_BUILD_CHECKER=ON", *hidden)
        self.expect(result, False, r"(?s)libzstd-dev.*nlohmann-json3-dev.*WARPWISE_BUILD_CHECKER")


class Pip(Consumer):
    def setUp(self):
        super().setUp()
        self.bin = self.folder / "venv/bin"
        output_of(sys.executable, "-m", "venv", self.bin.parent)

    def python(self, *arguments):
        return output_of(self.bin / "python", *arguments, folder=self.folder).strip()

    def expect_whole_package(self):
        self.expect_command(self.bin / "warpwise-check")
        include = self.python("-c", "import warpwise; print(warpwise.get_include())")
        self.assertEqual(include, self.python("-m", "warpwise", "--include-dir"))
        output_of("nvcc", f"-I{include}", "first.cu", "-o", "first", folder=self.folder)
        self.expect(run(self.bin / "warpwise-check", self.folder / "first"), True, "1 kernel ran")
        self.build(FIND, f"-Dwarpwise_DIR={self.python('-m', 'warpwise', '--cmake-dir')}")
        self.expect_checked_tests()

    def test_wheel(self):
        self.python("-m", "pip", "install", "build")
        # By way of the source distribution, which must so be whole.
        self.python("-m", "build", "--outdir", ".", REPOSITORY)
        (wheel,) = self.folder.glob("warpwise-*-py3-none-linux_*.whl")
        self.assertEqual({name.split("/")[0][:8] for name in zipfile.ZipFile(wheel).namelist()}, {"warpwise"})
        self.python("-m", "pip", "install", wheel)
        self.expect_whole_package()
        binaries = [
            *self.bin.parent.rglob("libwarpwise-[lr]*.so"),
            *self.bin.parent.rglob("warpwise-compile"),
            *self.bin.parent.glob("lib/**/bin/warpwise-check"),
        ]
        self.assertEqual(len(binaries), 4)
        needed = set(re.findall(r"NEEDED +([a-z+0-9]+)", output_of("objdump", "-p", *binaries)))
        self.assertLessEqual(needed, {"libc", "libm", "ld"})
        # The operators' sources are there too, and build on the installed headers.
        source = "#include <torch/kernels/launchers.cuh>\nWARPWISE_EXPORT_LAUNCHER(transpose<std::uint8_t>)\n"
        with mock.patch.dict(os.environ, WARPWISE_CACHE_DIR=str(self.folder / "cache")):
            built = self.python(
                "-c",
                "from warpwise import _build; "
                f"print(_build.shared_library(_build.Library('', {source!r}, 90)))",
            )
        self.assertIn("warpwise_launch", output_of("nm", "-D", built.splitlines()[-1]))
        version = self.python("-c", "import warpwise; print(warpwise.__version__)")
        self.assertEqual(output_of(self.bin / "warpwise-check", "--version").split()[1], version)
        killed = subprocess.run(
            [self.bin / "warpwise-check", "sh", "-c", "kill -PIPE $$"], stderr=subprocess.PIPE
        )
        self.assertEqual(killed.returncode, 141)

    def test_git_url(self):
        self.python("-m", "pip", "install", f"git+{REPOSITORY.as_uri()}")
        self.expect_whole_package()

    def test_headers_alone(self):
        self.python("-m", "pip", "install", "-U", "pip")
        self.python("-m", "pip", "install", "-C", "cmake.define.WARPWISE_BUILD_CHECKER=OFF", REPOSITORY)
        self.assertEqual(run(self.bin / "warpwise-check", "first.cu").returncode, 69)
        self.build(FIND, f"-Dwarpwise_DIR={self.python('-m', 'warpwise', '--cmake-dir')}")
        self.expect(self.ctest("first"), False, "without a GPU this test needs warpwise-check")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
