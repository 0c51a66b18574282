"""PyTorch with a process for each device. usage: ranks_test.py CHECKER PYTHON [Two | Eight]"""

import json
import os
import sys
import tempfile
import unittest
from pathlib import Path

from routes import HERE, Route

PYTHON = Path(sys.argv[2]).absolute()
SCRIPT = HERE / "with_ranks.py"
# For ninja.
os.environ["PATH"] = f"{PYTHON.parent}:{os.environ['PATH']}"
CACHE = tempfile.TemporaryDirectory()
os.environ["WARPWISE_CACHE_DIR"] = CACHE.name


def marks_of(site):
    """The comments at the ends of its lines in the script."""
    text = SCRIPT.read_text().splitlines()
    own = (text[each["line"] - 1] for each in site["lines"] if each["file"].endswith(SCRIPT.name))
    return "".join(each.partition("  # ")[2] for each in own)


class RightPrograms:
    def torchrun(self, *arguments):
        launcher = PYTHON, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", str(self.RANKS)
        return self.check("--devices", str(self.RANKS), "--json", "report.json", "--", *launcher, *arguments)

    def test_nccl_and_symmetric_memory_between_kernels(self):
        result = self.torchrun(
            SCRIPT, "collectives", "ring", "pairs", "graph", "awaited", "symmetric", "signals"
        )
        self.expect(result, 0, "(?s)not checked.*ncclAllReduce.*kernels ran.*no findings")
        self.assertEqual(result.stdout.count(" is right"), self.RANKS)

    def test_our_all_reduce(self):
        result = self.torchrun(HERE.parents[1] / "pytorch/all_reduce_ranks.py")
        self.expect(result, 0, f"{5 * self.RANKS} kernels ran.*no findings")
        self.assertEqual(result.stdout.count(": right"), self.RANKS)

    def test_a_shared_tensor(self):
        result = self.check(PYTHON, HERE / "with_shared_tensor.py", str(self.RANKS), "careful")
        self.expect(result, 0, "no findings")
        self.assertEqual(json.loads(result.stdout), list(range(110, 109 + self.RANKS)))


class Two(RightPrograms, Route):
    RANKS = 2

    def findings_of(self, *cases):
        result = self.torchrun(SCRIPT, *cases)
        self.assertEqual(result.returncode, 66, result.stderr)
        return json.loads((self.folder / "report.json").read_text())["findings"]

    def test_races_and_a_mismatch_name_their_ranks_and_lines(self):
        found = {
            (each["kind"], *sorted(marks_of(site) for site in each["sites"])): each["sites"]
            for each in self.findings_of(
                "not_awaited", "ring_in_place", "without_closing_barrier", "mismatch"
            )
        }
        within_rank, refill = ("data-race", "", "adds up"), ("data-race", "fills", "sums")
        mismatch = "collective-mismatch", "broadcasts", "reduces"
        self.assertEqual(set(found), {within_rank, refill, mismatch, ("data-race", "shifts", "shifts")})
        for key in refill, mismatch:
            self.assertEqual({site["process"] for site in found[key]}, {"rank 0", "rank 1"})

    def test_a_rank_that_dies_leaves_a_report_of_who_waits(self):
        (hang,) = self.findings_of("failure")
        self.assertEqual(hang["summary"], "the work of rank 0 cannot go on; rank 1 has died")
        self.assertEqual([marks_of(site) for site in hang["sites"]], ["waits"])

    def test_a_tensor_that_its_receiver_has_let_go_may_be_used_again(self):
        self.expect(self.check(PYTHON, HERE / "with_recycled_tensor.py"), 0, "3 kernels ran.*no findings")

    def test_devices_may_be_chosen_after_an_id_is_made(self):
        script = (
            "import ctypes, os, torch\n"
            "assert ctypes.CDLL('libnccl.so.2').ncclGetUniqueId(ctypes.create_string_buffer(128)) == 0\n"
            "os.environ['CUDA_VISIBLE_DEVICES'] = '1'\n"
            "print(torch._C._cuda_getDeviceCount(), 'device')"
        )
        self.expect(self.check("--devices=2", "--allow-unchecked", PYTHON, "-c", script), 0, "^1 device")

    def test_a_race_on_a_shared_tensor(self):
        result = self.check(PYTHON, HERE / "with_shared_tensor.py", "2", "racy")
        self.expect(result, 66, r"(?s)data-race.*process [12].*# races.*process [12].*# races")


class Eight(RightPrograms, Route):
    RANKS = 8


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
