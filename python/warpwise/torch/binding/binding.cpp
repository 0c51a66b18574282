// The operators' native kernels, on PyTorch's stable ABI. _binding.py loads this library, and tells it of each operator.
#include <array>
#include <utility>

#include "all_reduce.hpp"
#include "formula.hpp"
#include "layers.hpp"
#include "moe.hpp"
#include "movement.hpp"
#include "rotary.hpp"
#include "sampling.hpp"

namespace warpwise::detail::operators {
namespace {

using ready_function = void (*)(call&, const value*);

template <auto Function>
constexpr ready_function ready = [](call& in, const value* values) { call_with(Function, in, values); };

ready_function find_ready(const std::string& name) {
  static const std::map<std::string, ready_function> all{
      {"add_rms_norm", ready<add_rms_norm>},
      {"add_rms_norm_fp4", ready<add_rms_norm_quantized<to_fp4>>},
      {"add_rms_norm_fp8", ready<add_rms_norm_quantized<to_fp8>>},
      {"all_reduce_add_rms_norm", ready<all_reduce_add_rms_norm>},
      {"all_reduce_add_rms_norm_fp4", ready<all_reduce_add_rms_norm_quantized<to_fp4>>},
      {"all_reduce_add_rms_norm_fp8", ready<all_reduce_add_rms_norm_quantized<to_fp8>>},
      {"decode_layers", ready<decode_layers>},
      {"find_tensor_scale", ready<find_tensor_scale>},
      {"gather_rows", ready<gather_rows>},
      {"gelu_mul", ready<gelu_mul>},
      {"gelu_mul_fp4", ready<gelu_mul_quantized<to_fp4>>},
      {"gelu_mul_fp8", ready<gelu_mul_quantized<to_fp8>>},
      {"layer_norm", ready<layer_norm>},
      {"layer_norm_fp4", ready<layer_norm_quantized<to_fp4>>},
      {"layer_norm_fp8", ready<layer_norm_quantized<to_fp8>>},
      {"linear", ready<linear>},
      {"merge_attention", ready<merge_attention>},
      {"moe_activation", ready<moe_activation>},
      {"moe_activation_fp4", ready<moe_activation_quantized<to_fp4>>},
      {"moe_activation_fp8", ready<moe_activation_quantized<to_fp8>>},
      {"moe_align", ready<moe_align>},
      {"moe_combine", ready<moe_combine>},
      {"moe_scatter", ready<moe_scatter>},
      {"moe_scatter_fp4", ready<moe_scatter_quantized<to_fp4>>},
      {"moe_scatter_fp8", ready<moe_scatter_quantized<to_fp8>>},
      {"paged_attention", ready<paged_attention<false>>},
      {"paged_attention_with_log_sum_exp", ready<paged_attention<true>>},
      {"quantize_fp4", ready<quantize<to_fp4>>},
      {"quantize_fp8", ready<quantize<to_fp8>>},
      {"rms_norm", ready<rms_norm>},
      {"rms_norm_fp4", ready<rms_norm_quantized<to_fp4>>},
      {"rms_norm_fp8", ready<rms_norm_quantized<to_fp8>>},
      {"rotary_embedding", ready<rotary_embedding>},
      {"rotate_and_append", ready<rotate_and_append>},
      {"route_grouped", ready<route_grouped>},
      {"sample", ready<sample<false>>},
      {"sample_with_best", ready<sample_with_best>},
      {"sample_with_log_probability", ready<sample<true>>},
      {"scatter_rows", ready<scatter_rows>},
      {"silu_mul", ready<silu_mul>},
      {"silu_mul_fp4", ready<silu_mul_quantized<to_fp4>>},
      {"silu_mul_fp8", ready<silu_mul_quantized<to_fp8>>},
      {"softmax", ready<softmax>},
      {"softmax_fp4", ready<softmax_quantized<to_fp4>>},
      {"softmax_fp8", ready<softmax_quantized<to_fp8>>},
      {"top_k", ready<top_k>},
      {"top_k_indices", ready<top_k_indices>},
      {"topk_softmax", ready<topk_softmax>},
      {"transpose", ready<transpose>},
      {"verify_draft", ready<verify_draft>},
      {"verify_draft_with_best", ready<verify_draft_with_best>}};
  const auto found = all.find(name);
  return found != all.end() ? found->second : nullptr;
}

struct overload {
  std::string name;
  /// The operator that runs the kernel of _autograd.py.
  std::string twin_name;
  std::string overload_name;
  std::vector<parameter> parameters;
  /// So many of the last parameters are the caller's tensors for the results.
  std::size_t given_results = 0;
  /// Null for a formula.
  ready_function function = nullptr;
};

/// PyTorch gives a kernel nothing but the stack, so each overload needs functions of its own.
constexpr int most_overloads = 1024;
std::array<const overload*, most_overloads> overloads;
int overload_count = 0;

/// `torch_call_dispatcher` would log an exception and drop it. So the kernel that it calls keeps its exception, and sets this.
thread_local bool has_kept_error = false;

[[gnu::noinline]] void cuda_kernel(int slot, StableIValue* stack, std::uint64_t result_count) {
  const overload& own = *overloads[slot];
  std::vector<value> values;
  values.reserve(own.parameters.size());
  for (const parameter& each : own.parameters) values.emplace_back(each, stack[values.size()]);
  call in(own.name.c_str());
  for (value& each : values) {
    each.held.describe();
    in.note_device(each.held);
  }
  for (std::size_t i = values.size() - own.given_results; i < values.size(); ++i)
    in.give_result(values[i].held);
  if (own.function != nullptr) {
    own.function(in, values.data());
  } else {
    formula_call(in, own.parameters, values.data()).launch(own.name.c_str());
  }
  for (std::uint64_t i = 0; i < result_count; ++i) stack[i] = stable::detail::from(in.release_result(i));
}

bool is_plain_call(const overload& own, const StableIValue* stack) {
  for (const parameter& each : own.parameters) {
    const StableIValue boxed = *stack++;
    if (!each.is_tensor || boxed == 0) continue;
    const StableIValue handle = each.is_optional ? *stable::detail::to<const StableIValue*>(boxed) : boxed;
    if (!autograd.is_plain(stable::detail::to<AtenTensorHandle>(handle))) return false;
  }
  return autograd.is_thread_plain();
}

[[gnu::noinline]] void autograd_kernel(int slot, StableIValue* stack, std::uint64_t result_count) {
  const overload& own = *overloads[slot];
  if (is_plain_call(own, stack)) return cuda_kernel(slot, stack, result_count);
  TORCH_ERROR_CODE_CHECK(
      torch_call_dispatcher(own.twin_name.c_str(), own.overload_name.c_str(), stack, TORCH_ABI_VERSION));
  if (!std::exchange(has_kept_error, false)) return;
  for (std::uint64_t i = 0; i < result_count; ++i)
    aoti_torch_delete_tensor_object(stable::detail::to<AtenTensorHandle>(stack[i]));
  throw kept_error();
}

using boxed_kernel = void (*)(StableIValue*, std::uint64_t, std::uint64_t);

template <auto Kernel, int Slot>
void in_slot(StableIValue* stack, std::uint64_t, std::uint64_t result_count) {
  Kernel(Slot, stack, result_count);
}

template <auto Kernel, int... Slots>
boxed_kernel kernel_for(int slot, std::integer_sequence<int, Slots...>) {
  static constexpr boxed_kernel all[] = {in_slot<Kernel, Slots>...};
  return all[slot];
}

template <auto Kernel>
void install(const char* space, const char* key, const std::string& name, int slot) {
  // Never freed, since that would remove the kernel.
  auto* library = new stable::detail::StableLibrary(stable::detail::StableLibrary::Kind::IMPL, space, key,
                                                    __FILE__, __LINE__);
  library->impl(name.c_str(), kernel_for<Kernel>(slot, std::make_integer_sequence<int, most_overloads>{}));
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

/// Returns whether the binding can tell which calls need no Python.
bool warpwise_start(void* raiser, decltype(find_launcher) finder, const char* libtorch,
                    std::size_t keys_offset, std::uint64_t plain_keys) {
  python_raiser = raiser;
  find_launcher = finder;
  return autograd.find(libtorch, keys_offset, plain_keys);
}

/// False if there are too many. An empty `twin_name` leaves autograd to Python.
bool warpwise_add_overload(const char* space, const char* name, const char* overload_name,
                           const char* twin_name, const char* parameters, int given_results) {
  if (overload_count == most_overloads) return false;
  const std::string own_name = name,
                    full_name = *overload_name != 0 ? own_name + "." + overload_name : own_name;
  const int slot = overload_count++;
  overloads[slot] = new overload{own_name,
                                 twin_name,
                                 overload_name,
                                 parse_parameters(parameters),
                                 static_cast<std::size_t>(given_results),
                                 find_ready(own_name)};
  install<cuda_kernel>(space, "CUDA", full_name, slot);
  if (*twin_name != 0) install<autograd_kernel>(space, "AutogradCUDA", full_name, slot);
  return true;
}

/// The kernel of _autograd.py has raised an exception, and kept it.
void warpwise_note_kept_error() { has_kept_error = true; }
}
#pragma GCC visibility pop

}  // namespace warpwise::detail::operators
