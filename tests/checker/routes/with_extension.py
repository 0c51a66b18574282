"""usage: with_extension.py BUILD_FOLDER racy|careful"""

import sys
from pathlib import Path

import torch
from torch.utils import cpp_extension

SOURCE = """
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>
#include "rotate.cuh"

TORCH_LIBRARY(routes, library) {
  library.def("rotate(Tensor(a!) values, bool is_careful) -> ()",
              [](const at::Tensor& values, bool is_careful) {
    rotate_values<<<1, 64, 0, c10::cuda::getCurrentCUDAStream()>>>(values.data_ptr<int>(), is_careful);
  });
}
"""

file = Path(sys.argv[1], "extension.cu")
if not file.exists():
    file.write_text(SOURCE)
cpp_extension.load(
    "routes",
    [str(file)],
    extra_include_paths=[str(Path(__file__).parent)],
    build_directory=sys.argv[1],
    is_python_module=False,
)
values = torch.arange(64, dtype=torch.int32, device="cuda")
torch.ops.routes.rotate(values, sys.argv[2] == "careful")
print(values[0].item(), values[63].item())
