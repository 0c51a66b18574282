"""Computes PyTorch's own CUDA operators on the CPU, as its wheels carry no PTX for them.

The report lists each one. Allocation, plain copies, streams and events stay PyTorch's own, and every other
kernel is simulated.
"""

from __future__ import annotations

import contextlib
import functools
import os
import warnings
from collections.abc import Iterator
from operator import attrgetter
from types import ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from . import pools, tensors, unwritten
from .runtime import expect_success, library, refuse, relying_on

CPU = torch.device("cpu")

# They have a CUDA version, which launches no kernel.
KERNEL_FREE = {
    "_efficientzerotensor", "_fused_sdp_choice", "_local_scalar_dense", "_pin_memory", "_resize_output_",
    "empty", "empty_strided", "is_pinned", "is_set_to", "record_stream", "resize_", "set_",
}  # fmt: skip

# They are often given a fresh tensor as their first argument, and never read it.
OVERWRITING = (
    "aten::copy_",
    "aten::fill_",
    "aten::normal_",
    "aten::random_",
    "aten::uniform_",
    "aten::zero_",
)

# They have no CUDA version of their own, but choose kernels by the device.
CHOOSING_BY_DEVICE = ("aten::convolution", "aten::convolution_backward")

# The private names that are used only once an operator runs, where the program could catch the error.
PRIVATE_NAMES = (
    "_C._cuda_getCurrentRawStream", "_C._set_conj", "_C._set_neg", "_C.DispatchKey.CompositeExplicitAutograd",
    "ops.aten.copy_.default._op_dk", "ops.aten.copy_.default._schema",
)  # fmt: skip

# Registrations last as long as this does.
_registrations: list[torch.library.Library] = []


@functools.cache
def note_unchecked(name: str) -> None:
    library.warpwise_note_unchecked(name.encode())


def next_seed_of(generator: torch.Generator) -> int:
    """The CPU's draws follow a device's generator. They repeat with its seed, but are not a GPU's."""
    offset = generator.get_offset()
    generator.set_offset(offset + 4)
    return hash((generator.initial_seed(), offset))


def device_among(values: list[Any]) -> torch.device:
    devices = (each.device if isinstance(each, torch.Tensor) else each for each in values)
    found = next((each for each in devices if isinstance(each, torch.device) and each.type == "cuda"), None)
    return (
        found
        if found is not None and found.index is not None
        else torch.device("cuda", torch.cuda.current_device())
    )


def overload_for(operator: Any, given: dict[str, Any]) -> Any:
    """A number that PyTorch has wrapped in a tensor arrives unwrapped, and so needs another overload."""
    tensors_given = (
        given.get(each.name) for each in operator._schema.arguments if str(each.type) == "Tensor"
    )
    has_number = any(isinstance(each, (int, float, complex)) for each in tensors_given)
    return operator.overloadpacket if has_number else operator


def written_by(operator: Any, given: dict[str, Any]) -> list[Any]:
    arguments = operator._schema.arguments
    # These update their statistics without saying so.
    names = ["running_mean", "running_var"] if given.get("training") else []
    names += [each.name for each in arguments if each.alias_info and each.alias_info.is_write]
    return list(tree_leaves([given.get(each) for each in names]))


def read_by(operator: Any, given: dict[str, Any]) -> list[Any]:
    arguments = operator._schema.arguments[operator._schema.name in OVERWRITING :]
    return list(tree_leaves([given.get(each.name) for each in arguments if not each.is_out]))


def call_with_twins(
    operator: Any, args: Any, kwargs: Any, twins: dict[int, torch.Tensor], seed: int | None
) -> Any:
    def to_host(value: Any) -> Any:
        if isinstance(value, torch.Generator):
            return None
        return CPU if isinstance(value, torch.device) else twins.get(id(value), value)

    with contextlib.nullcontext() if seed is None else torch.random.fork_rng(devices=[]):
        if seed is not None:
            torch.default_generator.manual_seed(seed)
        return operator(*tree_map(to_host, args), **tree_map(to_host, kwargs))


def compute_on_cpu(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    name = operator._schema.name
    if torch.cuda.is_current_stream_capturing():
        raise refuse(
            f"{name} is computed on the CPU here, which a graph cannot capture. Call it outside the capture"
        )
    note_unchecked(name)
    given = {operator._schema.arguments[place].name: value for place, value in enumerate(args)} | kwargs
    values = tree_leaves(given)
    device = device_among(values)
    on_device = {id(each): each for each in values if isinstance(each, torch.Tensor) and each.is_cuda}
    twins = {key: tensors.moved(each, CPU) for key, each in on_device.items()}
    seed = None
    if torch.Tag.nondeterministic_seeded in operator.tags:
        usual = torch.cuda.default_generators[device.index]
        seed = next_seed_of(next((each for each in values if isinstance(each, torch.Generator)), usual))
    call = functools.partial(call_with_twins, overload_for(operator, given), args, kwargs, seed=seed)

    marks = {
        id(each): tensors.unwritten_bytes(each) for each in read_by(operator, given) if id(each) in twins
    }
    trial_twins, trial = {}, None
    if any(each is not None for each in marks.values()):
        with contextlib.suppress(RuntimeError, IndexError):
            others = {key: unwritten.with_other_garbage(each, marks.get(key)) for key, each in twins.items()}
            trial_twins, trial = others, call(others)
    try:
        result = call(twins)
    except NotImplementedError as error:
        cause = str(error).partition(". ")[0]
        raise refuse(
            f"PyTorch has no PTX for {name}, and cannot compute it on the CPU either: {cause}"
        ) from error

    originals = {}
    for each in written_by(operator, given):
        twin = twins.get(id(each), each)
        originals[id(twin)] = each
        if twin is not each:
            tensors.write_back(each, twin, unwritten.garbage_in(twin, trial_twins.get(id(each))))
    trials = dict(zip(map(id, tree_leaves(result)), tree_leaves(trial), strict=False))

    def to_device(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) in originals:
            return originals[id(value)]
        return tensors.moved(value, device, unwritten.garbage_in(value, trials.get(id(value))))

    return tree_map(to_device, result)


def copy(target: torch.Tensor, source: Any, non_blocking: bool = False) -> Any:
    operator = torch.ops.aten.copy_.default

    def traits(tensor: torch.Tensor) -> tuple[Any, ...]:
        return tensor.dtype, tensor.shape, tensor.is_conj(), tensor.is_neg()

    if not isinstance(source, torch.Tensor):
        return target.fill_(source)
    if traits(target) == traits(source) and target.is_contiguous() and source.is_contiguous():
        return operator._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, target, source, non_blocking)
    compute_on_cpu(operator, target, source)
    if target.is_cuda != source.is_cuda and not non_blocking:
        torch.cuda.current_stream(device_among([target, source])).synchronize()
    return target


def zero(target: torch.Tensor) -> Any:
    """Benchmarks clear a large buffer before each run, which as a memset costs nothing."""
    if not target.is_contiguous():
        return compute_on_cpu(torch.ops.aten.zero_.default, target)
    with torch.cuda.device(target.device):
        expect_success(
            library.cudaMemsetAsync(target.data_ptr(), 0, target.nbytes, tensors.current_stream(target))
        )
    return target


def operators_with_kernels() -> Iterator[Any]:
    for qualified in (*torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"), *CHOOSING_BY_DEVICE):
        space, _, rest = qualified.partition("::")
        name, _, overload = rest.partition(".")
        if space == "aten" and name not in KERNEL_FREE:
            operator = getattr(getattr(torch.ops.aten, name), overload or "default")
            if not operator.is_view:
                yield operator


def replace_operators() -> None:
    replacements = {each: functools.partial(compute_on_cpu, each) for each in operators_with_kernels()}
    special: dict[Any, Any] = {torch.ops.aten.copy_.default: copy, torch.ops.aten.zero_.default: zero}
    _registrations.append(torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for operator, function in (replacements | special).items():
            _registrations[0].m.impl(operator.name(), "CUDA", function)


def start() -> None:
    with relying_on("torch"):
        attrgetter(*PRIVATE_NAMES)(torch)
        replace_operators()
        pools.watch_pytorch(torch)


def refuse_device_profiles() -> None:
    """CUPTI cannot run here, and ends the process if it is started."""
    profile = torch.autograd.profiler.profile
    prepare = profile._prepare_trace

    @functools.wraps(prepare)
    def prepare_on_cpu(self: Any) -> None:
        if torch.profiler.ProfilerActivity.CUDA in self.kineto_activities:
            raise refuse(
                "torch.profiler cannot time simulated kernels. "
                "Pass activities=[ProfilerActivity.CPU], or skip this test"
            )
        prepare(self)

    profile._prepare_trace = prepare_on_cpu


def adapt(_: ModuleType) -> None:
    if torch.version.cuda is None:
        return
    # To share them between processes, PyTorch asks the management library, and crashes without one.
    os.environ.setdefault("TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC", "0")
    # So that composite operators choose parts that the CPU has.
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    torch.backends.cuda.enable_cudnn_sdp(False)
    refuse_device_profiles()
    torch.cuda._lazy_call(start)
