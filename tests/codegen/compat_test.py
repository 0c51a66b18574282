"""Each name of the drop-in headers, beside the same job written by hand.

Ours must have the same memory, barrier and warp instructions in its PTX, and no more machine instructions.
"""

import re
import sys
from collections import Counter

from toolkit import compile_kernels

HEADERS = "".join(
    f"#include <warpwise/compat/{name}.cuh>\n" for name in ("cute", "deepspeed", "mooncake", "sglang")
)
PRELUDE = """#include <cuda_bf16.h>
using namespace mem_access;
using namespace mooncake::device;
using namespace device::warp;
namespace newer = sglang::device::warp;
enum class choice { SUM, MAX, MIN };
"""
# Each body works on r, which comes from memory and goes back. g is global, and s is shared, at address a.
KERNEL = """extern "C" __global__ void %s(uint4* g, uint4* out, int n, bool p, bool q) {
  __shared__ uint4 tile[64];
  [[maybe_unused]] uint4* s = tile + threadIdx.x;
  [[maybe_unused]] const unsigned a = __cvta_generic_to_shared(s);
  g += threadIdx.x;
  uint4 r = out[threadIdx.x];
  [[maybe_unused]] auto& wide = reinterpret_cast<std::uint64_t&>(r);
  [[maybe_unused]] auto& narrow = reinterpret_cast<unsigned short&>(r);
  [[maybe_unused]] auto& f = reinterpret_cast<float&>(r);
  [[maybe_unused]] auto& pair = reinterpret_cast<__nv_bfloat162&>(r);
  %s
  out[threadIdx.x] = r;
}
"""
SHAPES = {
    2: ("b16", ["narrow"]),
    4: ("b32", ["r.x"]),
    8: ("v2.b32", ["r.x", "r.y"]),
    16: ("v4.b32", ["r.x", "r.y", "r.z", "r.w"]),
}
GLOBAL, SHARED = '"l"(g)', '"r"(a)'


def asm(text, outputs="", inputs=""):
    return f'asm volatile("{text}" : {outputs} : {inputs});'


def guarded(number, text):
    return f"{{ .reg .pred p; setp.ne.b32 p, %{number}, 0; @p {text} }}"


def registers(size, mode, first=0):
    kind, names = SHAPES[size]
    places = ", ".join(f"%{first + i}" for i in range(len(names)))
    operands = ", ".join(f'"{mode}{"h" if size == 2 else "r"}"({name})' for name in names)
    return kind, places if size <= 4 else f"{{{places}}}", operands, len(names)


def loads(call, pointer, opcode, size, address):
    kind, places, operands, count = registers(size, "=")
    text = f"{opcode}.{kind} {places}, [%{count}];"
    yield f"{call}(&r, {pointer});", asm(text, operands, address)
    zeros = "".join(f"{name} = 0; " for name in SHAPES[size][1])
    text = text.replace(".ca", "")
    yield (
        f"{call}(&r, {pointer}, p);",
        zeros + asm(guarded(count + 1, text), registers(size, "+")[2], f'{address}, "r"(+p)'),
    )


def store(opcode, size, address):
    kind, places, operands, _ = registers(size, "", 1)
    return asm(f"{opcode}.{kind} [%0], {places};", "", f"{address}, {operands}")


def copies(size, cache, suffix):
    text, both = f"cp.async.{cache}.shared.global [%0], [%1], {size}", f"{SHARED}, {GLOBAL}"
    zeroing = f'{both}, "r"(p ? {size} : 0)'
    yield f"memcpy_async{suffix}(s, g);", asm(f"{text};", "", both)
    yield f"memcpy_async_nop{suffix}(s, g, p);", asm(guarded(2, f"{text};"), "", f'{both}, "r"(+p)')
    yield f"memcpy_async_zero{suffix}(s, g, p);", asm(f"{text}, %2;", "", zeroing)
    yield (
        f"memcpy_async_zero_nop{suffix}(s, g, p, q);",
        asm(guarded(3, f"{text}, %2;"), "", f'{zeroing}, "r"(+q)'),
    )


def deepspeed():
    for size in SHAPES:
        for policy, cache in {"CacheAll": "ca", "CacheGlobal": "cg", "CacheStreaming": "cs"}.items():
            yield from loads(
                f"load_global<{size}, LoadPolicy::{policy}>", "g", f"ld.global.{cache}", size, GLOBAL
            )
        for policy, cache in {"Writeback": "wb", "CacheGlobal": "cg", "CacheStreaming": "cs"}.items():
            yield (
                f"store_global<{size}, StorePolicy::{policy}>(g, &r);",
                store(f"st.global.{cache}", size, GLOBAL),
            )
        if size > 2:
            yield from loads(f"load_shared<{size}>", "s", "ld.shared", size, SHARED)
            yield f"store_shared<{size}>(s, &r);", store("st.shared", size, SHARED)
            yield from copies(size, "ca", f"<{size}>")
    yield from copies(16, "cg", "_cg")
    waits = [asm(f"cp.async.wait_group {i};") for i in range(3)]
    yield "memcpy_async_fence(); memcpy_async_wait<2>();", asm("cp.async.commit_group;") + waits[2]
    yield "tail_complete_wait<3>(n);", " else ".join(f"if (n == {i}) {waits[i]}" for i in (2, 1, 0))
    yield "r.x = mem_access::lane_id();", asm("mov.u32 %0, %%laneid;", '"=r"(r.x)')
    yield "BufferTracker<3> t; t.current_state = n; t.get(); r.x = t.get();", "r.x = n + 1 == 3 ? 0 : n + 1;"


def mooncake():
    def load(name, kind, opcode, target, letter):
        bits = 64 if letter == "l" else 32
        return f"{target} = {name}(({kind}*)g);", asm(
            f"{opcode}.b{bits} %0, [%1];", f'"={letter}"({target})', GLOBAL
        )

    yield load("mc_ld_acquire", "int", "ld.acquire.sys.global", "r.x", "r")
    yield load("mc_ld_acquire_u64", "uint64_t", "ld.acquire.sys.global", "wide", "l")
    streaming = "ld.global.nc.L1::no_allocate"
    yield load("mc_ld_nc_s32", "int", streaming, "r.x", "r")
    yield load("mc_ld_nc_f32", "float", streaming, "f", "f")
    yield load("mc_ld_nc_s64", "int64_t", streaming, "wide", "l")
    yield "(int4&)r = mc_ld_nc((int4*)g);", next(loads("", "", f"{streaming}.L2::256B", 16, GLOBAL))[1]
    yield "mc_st_na((int4*)g, (int4&)r);", store("st.global.L1::no_allocate", 16, GLOBAL)
    release = "st.release.sys.global.L1::no_allocate"
    yield "mc_st_release((int*)g, r.x);", store(release, 4, GLOBAL)
    yield "mc_st_release_u32((uint32_t*)g, r.x);", store(release, 4, GLOBAL)
    yield (
        "mc_st_release_u64((uint64_t*)g, wide);",
        asm(f"{release}.b64 [%0], %1;", "", f'{GLOBAL}, "l"(wide)'),
    )
    yield (
        "r.x = mc_atomic_add_release((int*)g, n);",
        asm("atom.release.sys.global.add.u32 %0, [%1], %2;", '"=r"(r.x)', f'{GLOBAL}, "r"(n)'),
    )
    yield "mc_bar_init(); mc_bar_sync(n, r.x);", asm("bar.sync %0, %1;", "", '"r"(n), "r"(r.x)')
    yield "mc_fence(); mc_fence_barrier_fence();", "__syncthreads();"
    yield "mc_grid_sync();", "cooperative_groups::this_grid().sync();"
    yield "r.x = mc_bswap16(narrow);", "r.x = (unsigned short)__byte_perm(narrow, 0, 1);"
    yield "r.x = mc_bswap32(r.x);", "r.x = __byte_perm(r.x, 0, 0x123);"
    yield (
        "wide = mc_bswap64(wide);",
        "r = {__byte_perm(r.y, 0, 0x123), __byte_perm(r.x, 0, 0x123), r.z, r.w};",
    )


def sglang(sm):
    def butterfly(value, form, *distances):
        return "".join(
            f"{value} = {form % (value, f'__shfl_xor_sync(~0U, {value}, {each})')};" for each in distances
        )

    whole = (16, 8, 4, 2, 1)
    yield "f = reduce_sum(f);", butterfly("f", "%s + %s", *whole)
    yield "f = reduce_max<8>(f);", butterfly("f", "fmaxf(%s, %s)", 4, 2, 1)
    yield "f = reduce<choice::MIN, 8, false>(f);", butterfly("f", "fminf(%s, %s)", 8, 16)
    yield "pair = reduce_max(pair);", butterfly("pair", "__hmax2(%s, %s)", *whole)
    yield "r.x = reduce_sum(r.x);", "r.x = __reduce_add_sync(~0U, r.x);"
    yield "r.x = reduce_min(r.x, n);", "r.x = __reduce_min_sync(n, r.x);"
    # A redux on keys takes the place of the shuffles.
    yield "f = reduce_max(f); // differs", butterfly("f", "fmaxf(%s, %s)", *whole)
    steps = (
        f"{{ unsigned x = __shfl_up_sync(~0U, r.x, {d}); if (r.y >= {d}) r.x += x; }}"
        for d in (1, 2, 4, 8, 16)
    )
    scan = "".join(steps)
    yield "r.x = inclusive_sum(r.y, r.x);", scan
    yield "r.x = newer::inclusive_sum(r.x, r.y);", scan
    yield "f = newer::reduce_max<4, 32>(f);", butterfly("f", "fmaxf(%s, %s)", 4, 8, 16)
    yield "r.x = newer::broadcast<8>(r.x, n);", "r.x = __shfl_sync(~0U, r.x, n, 8);"
    for size, kind, width in ((1024, "uint4", 16), (768, "uint2", 8), (576, "unsigned", 4)):
        rounds = range(0, size // width, 32)
        moves = "".join(f"if ({i} + lane < {size // width}) to[{i}] = from[{i}];" for i in rounds)
        pointers = f"auto* to = ({kind}*)tile + lane; auto* from = ({kind}*)(g - threadIdx.x) + lane;"
        use = " r.x = tile[n].x;"
        yield (
            f"copy_bytes<{size}>(g - threadIdx.x, tile);{use}",
            f"const unsigned lane = lane_id(); {pointers} {moves}{use}",
        )
    if sm >= 90:
        elect = asm("{ .reg .pred p; elect.sync _|p, -1; selp.b32 %0, 1, 0, p; }", '"=r"(n)')
        yield "if (elect_one_lane()) g->x = 1;", f"{elect} if (n) g->x = 1;"


def cute():
    call = "cute::SM50_Shuffle_U32_2x2Trans_XOR%d::copy(r.x, r.y, r.x, r.y);"
    both = "unsigned x = __shfl_xor_sync(~0U, r.x, 1), y = __shfl_xor_sync(~0U, r.y, 1);"
    yield call % 1, f"{both} if (lane_id() & 1) r.x = y; else r.y = x;"
    one = "unsigned x = __shfl_xor_sync(~0U, lane_id() & 4 ? r.x : r.y, 4);"
    yield call % 4, f"{one} if (lane_id() & 4) r.x = x; else r.y = x;"


def opcodes(kernel):
    """Without the type's letter, and with the qualifiers in one order."""
    found = re.findall(r"\b((?:ld|st|atom|cp|bar|shfl|redux|elect)\.[\w.:]+)", kernel.ptx)
    return Counter(
        frozenset(re.sub(r"\.[usf](\d+)", r".b\1", each).replace("v2.b32", "b64").split("."))
        for each in found
    )


def failures(sm):
    cases = [*deepspeed(), *mooncake(), *sglang(sm), *cute()]
    bodies = (KERNEL % (f"k{i}_{j}", body) for i, pair in enumerate(cases) for j, body in enumerate(pair))
    kernels = compile_kernels(HEADERS + PRELUDE + "".join(bodies), sm)
    for i, (call, _) in enumerate(cases):
        ours, by_hand = kernels[f"k{i}_0"], kernels[f"k{i}_1"]
        if "differs" not in call and opcodes(ours) != opcodes(by_hand):
            yield f"sm_{sm}: {call} has other instructions:\n{ours.ptx}\nand not\n{by_hand.ptx}"
        if ours.sass.count("\n") > by_hand.sass.count("\n"):
            yield f"sm_{sm}: {call} is longer:\n{ours.sass}\nthan\n{by_hand.sass}"


if __name__ == "__main__":
    sys.exit("\n\n".join([*failures(80), *failures(90)]) or None)
