"""Importing this registers the ready kernels as `torch.ops.warpwise.*`. They have no gradients.

`row_kernel` makes an operator of your own formula, which can use the functions that are exported beside it.
"""

from . import _operators  # noqa: F401
from ._all_reduce import all_reduce_workspace_bytes as all_reduce_workspace_bytes
from ._formula.functions import *  # noqa: F403
from ._formula.kernel import row_kernel as row_kernel
