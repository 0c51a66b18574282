#include <cstring>

#include <fmt/core.h>

#include "ptx/errors.hpp"
#include "runtime/api/kernels.hpp"

using namespace checker::runtime;

namespace {

/// A launch's arguments may launch kernels themselves, between its push and its pop.
struct configuration_stack {
  std::array<cudaLaunchConfig_t, 16> entries;
  std::size_t size = 0;
};

constinit thread_local configuration_stack configurations{};

void launch(state& s, const cudaLaunchConfig_t& config, const void* function, void** arguments) {
  const stream_ptr on = s.stream_of(config.stream);
  require(on->device == s.current_device(), cudaErrorInvalidResourceHandle);
  const kernel_info kernel(s, function);
  if (!kernel.code.unsupported.empty())
    throw checker::refusal(fmt::format("cannot run {}: {}", kernel.code.name, kernel.code.unsupported));
  kernel_call call = kernel.configure(config);

  const auto room = kernel.resident_blocks(call.shape);
  require(!call.cooperative || call.shape.grid.volume() <= room, cudaErrorCooperativeLaunchTooLarge);
  if (room == 0)
    throw checker::refusal(fmt::format("cannot run {}: a cluster does not fit on {} SMs. Raise --sms",
                                       kernel.code.name, s.model.sms));

  call.parameters.resize(kernel.code.parameter_bytes);
  for (const auto& [offset, size] : kernel.code.parameters) {
    require(arguments != nullptr && *arguments != nullptr);
    std::memcpy(call.parameters.data() + offset, *arguments++, size);
  }
  s.submit(*on, {on->device, std::move(call)});
}

}  // namespace

RUNTIME_ENTRY cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                              void** arguments) {
  return api_call([&](state& s) { launch(s, given(config), function, arguments); });
}
RUNTIME_PER_THREAD_FORM(cudaLaunchKernelExC, _ptsz)

RUNTIME_ENTRY cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                                           std::size_t shared, cudaStream_t on) {
  return api_call([&](state& s) { launch(s, {grid, block, shared, on, nullptr, 0}, function, arguments); });
}
RUNTIME_PER_THREAD_FORM(cudaLaunchKernel, _ptsz)

RUNTIME_ENTRY cudaError_t cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block,
                                                      void** arguments, std::size_t shared, cudaStream_t on) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeCooperative;
  attribute.val.cooperative = 1;
  return api_call(
      [&](state& s) { launch(s, {grid, block, shared, on, &attribute, 1}, function, arguments); });
}
RUNTIME_PER_THREAD_FORM(cudaLaunchCooperativeKernel, _ptsz)

// NOLINTBEGIN(bugprone-reserved-identifier): the names are NVIDIA's.

RUNTIME_ALIAS(__cudaLaunchKernel, cudaLaunchKernel)
RUNTIME_ALIAS(__cudaLaunchKernel_ptsz, with_per_thread_default<cudaLaunchKernel>::call)

RUNTIME_ENTRY unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared,
                                                   cudaStream_t on) {
  return api_call([&](state&) {
    if (configurations.size == configurations.entries.size())
      throw checker::refusal("launches nest too deeply in each other's arguments");
    configurations.entries[configurations.size++] = {grid, block, shared, on, nullptr, 0};
  });
}

RUNTIME_ENTRY cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared,
                                                     cudaStream_t* on) {
  return api_call([&](state&) {
    require(configurations.size != 0, cudaErrorMissingConfiguration);
    const cudaLaunchConfig_t& top = configurations.entries[--configurations.size];
    std::tie(*grid, *block, *shared, *on) =
        std::tie(top.gridDim, top.blockDim, top.dynamicSmemBytes, top.stream);
  });
}

// NOLINTEND(bugprone-reserved-identifier)
