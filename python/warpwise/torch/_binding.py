"""Defines operators, and hands them to the native code of binding/ when the first of them is called.

Until then an operator has kernels in Python, so importing needs no compiler. The native kernels have more
specific dispatch keys, and take over from them.
"""

import contextlib
import ctypes
import functools
import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._build import Library, load_library
from ._autograd import autograd_kernel
from ._variants import ready_library

TORCH_FOLDER = Path(torch.__path__[0])
# The stable ABI of this version is all that the binding uses, so one build serves it and every later one.
OLDEST_TORCH = (2, 10)
BINDING = Library(
    "the operators' binding",
    "#include <torch/binding/binding.cpp>\n",
    None,
    (
        "-DUSE_CUDA",
        f"-DTORCH_TARGET_VERSION=0x{OLDEST_TORCH[0]:02x}{OLDEST_TORCH[1]:02x}000000000000",
        "-isystem=pytorch/include",
        # Through this library the loader finds all of PyTorch's, and it is loaded before the binding.
        "-Xlinker=--no-as-needed,-Lpytorch/lib,-ltorch,--as-needed",
    ),
    (("pytorch", str(TORCH_FOLDER)),),
)

if torch.__version__ < OLDEST_TORCH:
    raise ImportError(f"warpwise.torch needs PyTorch 2.10 or later, and this is {torch.__version__}")


class TensorUse(NamedTuple):
    """How a formula uses a tensor: the last members of `parameter` in binding/signature.hpp."""

    use: str = "none"
    is_written: bool = False
    group_size: int = 0
    pinned_type: str = "any"


@dataclass
class Overload:
    space: str
    name: str
    overload: str
    schema: str
    given_results: int
    uses: Mapping[str, TensorUse]

    @property
    def full_name(self) -> str:
        return f"{self.name}.{self.overload}" if self.overload else self.name

    @property
    def operator(self) -> Any:
        return getattr(getattr(getattr(torch.ops, self.space), self.name), self.overload or "default")

    def describe_parameters(self) -> str:
        def line(parameter: Any) -> str:
            kind = str(parameter.real_type)
            kind = f"{kind[len('Optional[') : -1]}?" if kind.startswith("Optional[") else kind
            use, is_written, group_size, pinned_type = self.uses.get(parameter.name, TensorUse())
            return f"{parameter.name} {kind} {use} {is_written:d} {group_size} {pinned_type}\n"

        return "".join(map(line, self.operator._schema.arguments))


@dataclass
class ThreadState(threading.local):
    kept_error: BaseException | None = None
    is_retrying: bool = False


@dataclass
class Registry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    waiting: list[Overload] = field(default_factory=list)
    # For each formula's operator: from the C++ types of its tensors and an architecture to its library.
    formulas: dict[str, Callable[[Sequence[str], int], Library]] = field(default_factory=dict)


_thread = ThreadState()
registry = Registry()


@functools.cache
def _namespace(space: str) -> torch.library.Library:
    return torch.library.Library(space, "FRAGMENT")


def _raise_error(kind: str, message: str) -> None:
    """See binding/errors.hpp."""
    if kind == "kept" and (kept := _thread.kept_error) is not None:
        _thread.kept_error = None
        raise kept
    known = (ValueError, TypeError, torch.OutOfMemoryError)
    raise next((each for each in known if each.__name__ == kind), RuntimeError)(message)


@functools.cache
def _launcher(name: str, parameters: tuple[str, ...], device: int) -> int | None:
    major, minor = torch.cuda.get_device_capability(device)
    library_for = registry.formulas.get(name, functools.partial(ready_library, name))
    library = load_library(library_for(parameters, 10 * major + minor))
    return ctypes.cast(library.warpwise_launch, ctypes.c_void_p).value


def _find_launcher(words: Any, count: int, device: int) -> int | None:
    name, *parameters = (each.decode() for each in words[:count])
    try:
        return _launcher(name, tuple(parameters), device)
    except BaseException as error:
        _thread.kept_error = error
        return None


_FINDER = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.POINTER(ctypes.c_char_p), ctypes.c_int, ctypes.c_int)
_find_launcher_from_native = _FINDER(_find_launcher)


def _offset_of_dispatch_keys() -> int:
    """Where a tensor's C++ object has them, or 0 if that cannot be seen. See binding/autograd.hpp."""
    probes = [torch.empty(0, device=each) for each in ("cpu", "meta")]

    def has_keys_at(offset: int) -> bool:
        words = (ctypes.c_uint64.from_address(each._cdata + offset).value for each in probes)
        return list(words) == [torch._C._dispatch_keys(each).raw_repr() for each in probes]

    with contextlib.suppress(AttributeError):
        return next(filter(has_keys_at, range(8, 208, 8)), 0)
    return 0


def _keys_of_cuda_tensors() -> int:
    names = ("CUDA", "ADInplaceOrView", "AutogradCUDA", "AutocastCUDA")
    with contextlib.suppress(AttributeError):
        sets = (torch.DispatchKeySet(getattr(torch.DispatchKey, each)).raw_repr() for each in names)
        return int(functools.reduce(operator.or_, sets))
    return 0


class Native:
    def __init__(self) -> None:
        self.library = load_library(BINDING)
        self.library.warpwise_start.restype = self.library.warpwise_add_overload.restype = ctypes.c_bool
        self.tells_plain_calls = self.library.warpwise_start(
            ctypes.py_object(_raise_error),
            _find_launcher_from_native,
            bytes(TORCH_FOLDER / "lib/libtorch.so"),
            ctypes.c_size_t(_offset_of_dispatch_keys()),
            ctypes.c_uint64(_keys_of_cuda_tensors()),
        )

    def add(self, new: Overload) -> None:
        twin_name = self._define_twin(new) if self.tells_plain_calls else ""
        texts = (new.space, new.name, new.overload, twin_name, new.describe_parameters())
        if not self.library.warpwise_add_overload(*(each.encode() for each in texts), new.given_results):
            raise RuntimeError("warpwise: a process can have at most 1,024 operators and their overloads")

    def _define_twin(self, original: Overload) -> str:
        """Native code can reach Python with tensors only through an operator."""
        kernel, result_count = autograd_kernel(original.operator), len(original.operator._schema.returns)

        def keeping_errors(*arguments: Any, **named: Any) -> Any:
            try:
                return kernel(*arguments, **named)
            except BaseException as error:
                _thread.kept_error = error
                self.library.warpwise_note_kept_error()
                return (None,) * result_count if result_count > 1 else None

        twins = _namespace(f"{original.space}_with_autograd")
        twins.define(original.full_name + original.schema)
        twins.impl(original.full_name, keeping_errors, "CompositeImplicitAutograd")
        return f"{twins.ns}::{original.name}"


_native = functools.cache(Native)


def _first_call(own: Overload, *arguments: Any, **named: Any) -> Any:
    """It also gets every call whose tensors no native kernel takes."""
    given = dict(zip((each.name for each in own.operator._schema.arguments), arguments, strict=False)) | named
    tensors = {name: each for name, each in given.items() if isinstance(each, Tensor)}
    if _thread.is_retrying or not any(each.is_cuda for each in tensors.values()):
        places = ", ".join(f"{name} is {_place_of(each)}" for name, each in tensors.items())
        raise ValueError(f"warpwise: the tensors must be dense and on one CUDA device, but {places}")
    with registry.lock:
        while own in registry.waiting:
            _native().add(registry.waiting[0])
            del registry.waiting[0]
    _thread.is_retrying = True
    try:
        return own.operator(*arguments, **named)
    finally:
        _thread.is_retrying = False


def _place_of(x: Tensor) -> str:
    return f"on {x.device}" if x.layout == torch.strided else f"{x.layout} on {x.device}"


def define(
    space: str,
    name: str,
    overload: str,
    schema: str,
    fake: Callable[..., Any] = lambda *arguments, **named: None,
    *,
    tags: Sequence[torch.Tag] = (),
    given_results: int = 0,
    uses: Mapping[str, TensorUse] | None = None,
) -> Any:
    """Returns the new overload. `fake` makes its results while torch.compile traces."""
    new = Overload(space, name, overload, schema, given_results, uses or {})
    library = _namespace(space)
    library.define(new.full_name + schema, tags=(*tags, torch.Tag.pt2_compliant_tag))
    library.impl(new.full_name, functools.partial(_first_call, new), "CompositeExplicitAutograd")
    torch.library.register_fake(f"{space}::{new.full_name}", fake, lib=library)
    library.impl(new.full_name, autograd_kernel(new.operator), "Autograd")
    with registry.lock:
        registry.waiting.append(new)
    return new.operator
