"""Every legal mix of options at one size, and every size once, becomes the right PTX and assembles."""

import itertools
import re
import unittest

from toolkit import compile_kernels, targets

L1 = {f"l1::{name}": f"L1::{name}" for name in ("no_allocate", "evict_first", "evict_last")}
LOAD_CACHES = {"cache::all": "ca", "cache::l2": "cg", "cache::streaming": "cs", "cache::last_use": "lu", **L1}
STORE_CACHES = {"cache::write_back": "wb", "cache::l2": "cg", "cache::streaming": "cs"}
STORE_CACHES |= {"cache::write_through": "wt", **L1}
PREFETCHES = {f"l2::prefetch_{size}": f"L2::{size}B" for size in (64, 128, 256)}
EVICTIONS = {"l2::evict_first": "L2::cache_hint", "l2::evict_last": "L2::cache_hint"}
QUALIFIERS = LOAD_CACHES | STORE_CACHES | PREFETCHES | EVICTIONS | {"read_only": "nc"}
NEED_SM_80 = {"l2::prefetch_256", *EVICTIONS}
SPACES = {"generic": "", "global": ", ww::space::global", "shared": ", ww::space::shared"}
PROLOGUE = (
    "[[maybe_unused]] const bool on = threadIdx.x < n; to += threadIdx.x * 32; from += threadIdx.x * 32;"
)


def mixes(*kinds):
    for mix in itertools.product(*([None, *kind] for kind in kinds)):
        options = [option for option in mix if option]
        if not {"read_only", "cache::last_use"} <= set(options):
            yield options or ["space::global"]


LOADS = list(mixes(["read_only"], LOAD_CACHES, PREFETCHES, EVICTIONS))
STORES = list(mixes(STORE_CACHES, EVICTIONS))


def arguments(options):
    return "".join(f", ww::{option}" for option in options)


def kernel(name, body):
    return f'extern "C" __global__ void {name}(char* to, const char* from, int n) {{ {PROLOGUE}{body} }}\n'


def source():
    text = "#include <warpwise/warpwise.cuh>\nnamespace ww = warpwise;\n"
    for i, options in enumerate(LOADS):
        # The predicated form gets its options backwards: order must not matter.
        plain, backwards = arguments(options), arguments(reversed(options))
        body = f"ww::store(to, ww::load_vec<16>(from{plain}));"
        body += f"ww::store(to + 16, ww::load_vec_or<16>(on, from + 16, 0{backwards}));"
        text += kernel(f"load_{i}", body)
    for i, options in enumerate(STORES):
        body = f"auto v = ww::load_vec<16>(from); ww::store(to, v{arguments(options)});"
        text += kernel(f"store_{i}", body + f"ww::store_if(on, to + 16, v{arguments(reversed(options))});")
    for size, (space, option) in itertools.product(range(1, 33), SPACES.items()):
        body = f"ww::store(to, ww::load_vec<{size}>(from{option}){option});"
        text += kernel(f"size_{size}_{space}", body)
    return text


def accesses(ptx, verb):
    """The qualifiers of each ld or st."""
    return [found.split(".") for found in re.findall(rf"\b{verb}\.(\S+)", ptx)]


def width(qualifiers):
    count = next((int(q[1:]) for q in qualifiers if re.fullmatch(r"v\d", q)), 1)
    return count * int(qualifiers[-1][1:]) // 8


class EveryForm(unittest.TestCase):
    def check_options(self, sm, compiled, verb, options):
        kept = [
            option for option in options if option in QUALIFIERS and (sm >= 80 or option not in NEED_SM_80)
        ]
        expected = sorted(["global", "v4", "b32", *(QUALIFIERS[option] for option in kept)])
        self.assertEqual([sorted(found) for found in accesses(compiled.ptx, verb)], [expected, expected])
        self.assertEqual(compiled.ptx.count(f"@p {verb}."), 1)
        policies = {option.removeprefix("l2::") for option in kept if option in EVICTIONS}
        self.assertEqual(set(re.findall(r"createpolicy\.fractional\.L2::(\w+)", compiled.ptx)), policies)
        self.assertNotRegex(compiled.ptx, r"\bbra\b")

    def check_size(self, sm, compiled, size, space):
        widest = 32 if sm >= 100 and space != "shared" else 16
        piece = min(size & -size, widest)
        for verb in ("ld", "st"):
            self.assertEqual(
                [width(found) for found in accesses(compiled.ptx, verb)], [piece] * (size // piece)
            )
        if piece >= 4:
            self.assertNotIn("PRMT", compiled.sass, "bytes were taken apart and joined again")
        self.assertIn(" 0 bytes stack frame", compiled.resources)

    def test_on_each_target(self):
        self.assertEqual((len(LOADS), len(STORES)), (180, 24))
        for sm in targets():
            kernels = compile_kernels(source(), sm)
            for name, verb, all_options in (("load", "ld", LOADS), ("store", "st", STORES)):
                for i, options in enumerate(all_options):
                    with self.subTest(sm=sm, verb=verb, options=options):
                        self.check_options(sm, kernels[f"{name}_{i}"], verb, options)
            for size, space in itertools.product(range(1, 33), SPACES):
                with self.subTest(sm=sm, size=size, space=space):
                    self.check_size(sm, kernels[f"size_{size}_{space}"], size, space)


if __name__ == "__main__":
    unittest.main()
