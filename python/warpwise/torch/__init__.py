"""Importing this registers the ready kernels as `torch.ops.warpwise.*`. They have no gradients."""

from . import _movement, _quantized, _rotary, _rows, _selection  # noqa: F401
