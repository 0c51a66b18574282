"""Computes PyTorch's own CUDA operators on the CPU, as its wheels carry no PTX for them.

The report lists each one. Allocation, plain copies, streams and events stay PyTorch's own, and every other
kernel is simulated.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator
from operator import attrgetter
from types import ModuleType
from typing import Any

import torch

from . import graphs, operators, pools, tensors
from .calls import Call, device_among
from .runtime import expect_success, library, note_unchecked, relying_on

# They have a CUDA version, which launches no kernel.
KERNEL_FREE = {
    "_efficientzerotensor", "_fused_sdp_choice", "_local_scalar_dense", "_pin_memory", "_resize_output_",
    "empty", "empty_strided", "is_pinned", "is_set_to", "record_stream", "resize_", "set_",
}  # fmt: skip

# They have no CUDA version of their own, but choose kernels by the device.
CHOOSING_BY_DEVICE = ("aten::convolution", "aten::convolution_backward")

# The private names that are used only once an operator runs, where the program could catch the error.
PRIVATE_NAMES = (
    "_C._cuda_getCurrentRawStream", "_C._set_conj", "_C._set_neg", "_C.DisableTorchFunction",
    "_C._construct_storage_from_data_pointer",
    "_C._construct_CUDA_Tensor_From_Storage_And_Metadata",
    "_C.DispatchKey.CompositeExplicitAutograd",
    "ops.aten.copy_.default._op_dk", "ops.aten.copy_.default._schema",
)  # fmt: skip

# Registrations last as long as this does.
_registrations: list[torch.library.Library] = []


def compute_on_cpu(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    call = Call(operator, args, kwargs)
    # The program's default device must not apply to the tensors that are made here.
    with torch._C.DisableTorchFunction():
        call.expect_one_device()
        note_unchecked(call.name)
        return graphs.capture(call) if torch.cuda.is_current_stream_capturing() else operators.compute(call)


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


def profile_only_the_host() -> None:
    """CUPTI cannot run here, and ends the process if it is started."""
    profile = torch.autograd.profiler.profile
    prepare = profile._prepare_trace

    @functools.wraps(prepare)
    def prepare_on_cpu(self: Any) -> None:
        activity = torch.profiler.ProfilerActivity
        if activity.CUDA in self.kineto_activities:
            note_unchecked("torch.profiler")
            self.kineto_activities = self.kineto_activities - {activity.CUDA} | {activity.CPU}
        prepare(self)

    profile._prepare_trace = prepare_on_cpu


def adapt(_: ModuleType) -> None:
    if torch.version.cuda is None:
        return
    # So that composite operators choose parts that the CPU has.
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    torch.backends.cuda.enable_cudnn_sdp(False)
    profile_only_the_host()
    # Its kernel has no PTX, and only passes time.
    torch._C._cuda_sleep = lambda cycles: None
    torch.cuda._lazy_call(start)
