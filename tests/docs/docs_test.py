"""Compiles the code in the manual, runs its programs, and follows its links.

usage: docs_test.py [CHECKER]      without one, programs run on the GPU

A `cuda` block with a kernel, a formula or a `main` in it is a whole file. Any other is the body of a device
function, and a `cpp` block that of a host function, in which the names of context.cuh are known.
"""

import ast
import re
import sys
import tempfile
import unittest
from pathlib import Path

from manual import PAGES, PROJECT, blocks
from toolkit import front_end_only, output_of, try_compile

CONTEXT = f'#include "{Path(__file__).resolve().with_name("context.cuh")}"\n'
DEVICE = """struct device_{0} : device_context {{
  template <class... Options> __device__ void run(Options... options) {{\n{1}}}
}};
__global__ void kernel_{0}(device_{0}* fragment) {{ fragment->run(); }}
"""
HOST = "struct host_{0} : host_context {{ void run(); }};\nvoid host_{0}::run() {{\n{1}}}\n"
IS_WHOLE = re.compile(r"__global__|operator\(\)|int main")
RUNNER = sys.argv[1:]
INCLUDE_LINE = re.compile(r"^#include .*\n", re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


class Manual(unittest.TestCase):
    def compiles(self, source, *flags):
        result = try_compile(source, "-arch=sm_90", *front_end_only(), *flags)
        self.assertEqual(result.returncode, 0, result.stdout)

    def test_whole_files_compile_and_programs_run(self):
        for page in PAGES:
            for source in filter(IS_WHOLE.search, blocks(page, "cuda")):
                with self.subTest(page=page.name), tempfile.TemporaryDirectory() as folder:
                    if "int main" not in source:
                        self.compiles(source)
                        continue
                    program = Path(folder, "program")
                    result = try_compile(source, "-arch=compute_90", "-o", str(program))
                    self.assertEqual((result.returncode, result.stdout), (0, ""))
                    output_of(*RUNNER, program)

    def test_each_guide_to_the_library_begins_with_a_program(self):
        guides = [page for page in PAGES[1:] if blocks(page, "cuda")]
        self.assertGreaterEqual(len(guides), 13)
        for page in guides:
            self.assertIn("int main", blocks(page, "cuda")[0], page.name)

    def test_python_parses(self):
        sources = [each for page in PAGES for each in blocks(page, "python")]
        self.assertTrue(sources)
        for source in sources:
            self.assertTrue(ast.parse(source).body)

    def test_fragments_compile(self):
        fragments = [
            (form, each)
            for language, form in (("cuda", DEVICE), ("cpp", HOST))
            for page in PAGES
            for each in blocks(page, language)
            if not IS_WHOLE.search(each)
        ]
        self.assertGreaterEqual(len(fragments), 15)
        includes = "".join(line for _, each in fragments for line in INCLUDE_LINE.findall(each))
        bodies = (form.format(i, INCLUDE_LINE.sub("", each)) for i, (form, each) in enumerate(fragments))
        self.compiles(includes + CONTEXT + "".join(bodies), "--extended-lambda")

    def test_links_lead_somewhere(self):
        for page in PAGES:
            prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
            for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
                with self.subTest(page=page.name, link=file, anchor=anchor):
                    target = page.parent / file if file else page
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))

    def test_the_readme_lists_every_page(self):
        listed = set(re.findall(r"docs/[\w-]+\.md", (PROJECT / "README.md").read_text()))
        self.assertEqual(listed, {f"docs/{page.name}" for page in PAGES[1:]})


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
