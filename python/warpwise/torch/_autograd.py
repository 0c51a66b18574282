"""The operators have no gradients. This makes autograd say so, where it would drop their terms."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

_library = torch.library.Library("warpwise", "FRAGMENT")


def _refusal(name: str) -> RuntimeError:
    return RuntimeError(f"{name} has no gradient. Call it under torch.no_grad(), or detach its inputs")


def _refuse_gradient(gradient: Tensor, name: str) -> Tensor:
    raise _refusal(name)


# An operator, so that torch.compile can trace a backward pass, and only running that pass fails.
_library.define("_refuse_gradient(Tensor gradient, str name) -> Tensor")
_library.impl("_refuse_gradient", _refuse_gradient, "CompositeExplicitAutograd")
torch.library.register_fake(
    "warpwise::_refuse_gradient",
    lambda gradient, name: gradient.new_empty((), dtype=torch.float32),
    lib=_library,
)


class _HasNoGradient(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """Records that a result depends on some inputs. It takes one result, since autograd lets no function
    change several views in place."""

    @staticmethod
    def forward(context: Any, result: Tensor, name: str, *inputs: Tensor) -> Tensor:
        context.mark_dirty(result)
        context.operator_name = name
        context.forms = [(each.shape, each.dtype) for each in inputs]
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        refused = torch.ops.warpwise._refuse_gradient(gradient, context.operator_name)
        of_inputs = (refused.to(dtype).expand(shape) for shape, dtype in context.forms)
        return refused.to(gradient.dtype).expand(gradient.shape), None, *of_inputs


def _record(name: str, results: Iterable[Tensor | None], inputs: list[Tensor]) -> None:
    for each in results:
        if each is not None and (each.is_floating_point() or each.is_complex()):
            _HasNoGradient.apply(each, name, *inputs)


def autograd_kernel(overload: Any) -> Callable[..., Any]:
    """What the dispatcher calls for an operator whose tensors autograd may follow."""
    name, parameters = overload._schema.name, overload._schema.arguments
    names = [each.name for each in parameters]
    mutated = [each.name for each in parameters if each.alias_info is not None]

    def kernel(*arguments: Any, **named: Any) -> Any:
        given = dict(zip(names, arguments, strict=False)) | named
        tensors = [each for each in given.values() if isinstance(each, Tensor)]
        if any(forward_ad.unpack_dual(each).tangent is not None for each in tensors):
            raise _refusal(name)
        tracked = [each for each in tensors if each.requires_grad] if torch.is_grad_enabled() else []
        written = [given[each] for each in mutated if given.get(each) is not None]
        if tracked:
            # First, so that what autograd forbids in place, such as a leaf, is refused before it is written.
            _record(name, written, tracked)
        with torch._C._AutoDispatchBelowAutograd():
            results = overload(*arguments, **named)
        # Autograd finds by the version that a tensor which it saved has changed.
        torch.autograd.graph.increment_version(written)
        if tracked:
            _record(name, results if isinstance(results, tuple) else [results], tracked)
        return results

    return kernel
