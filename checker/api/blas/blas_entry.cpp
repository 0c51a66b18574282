#include "api/blas/blas_entry.hpp"

#include <cstring>

#include <fmt/core.h>
#include <library_types.h>

#include "api/own_symbol.hpp"
#include "machine/instructions/floats.hpp"
#include "ptx/errors.hpp"

namespace checker::api {
namespace {

struct blas_status {
  int code;
  const char* name;
};

constexpr blas_status blas_not_initialised{1, "NOT_INITIALIZED"}, blas_invalid_value{7, "INVALID_VALUE"},
    blas_execution_failed{13, "EXECUTION_FAILED"}, blas_not_supported{15, "NOT_SUPPORTED"};

constexpr ptx::type bf16{ptx::type_kind::bf16, 16}, s8{ptx::type_kind::signed_integer, 8},
    s32{ptx::type_kind::signed_integer, 32};

thread_local constinit std::string_view blas_call_under_way;

blas_status blas_status_of(error cause) {
  switch (cause) {
    case error::not_initialised: return blas_not_initialised;
    case error::invalid_value: return blas_invalid_value;
    case error::not_supported: return blas_not_supported;
    default: return blas_execution_failed;
  }
}

/// What a function of cuBLAS is to lead to.
void* blas_function(const char* name) {
  if (void* ours = own_symbol(std::string("warpwise_") + name)) return ours;
  blas_call_under_way = name;
  return reinterpret_cast<void*>(
      +[] { return run_blas_call(blas_call_under_way, [](process&) { refuse_blas_feature(""); }); });
}

}  // namespace

int run_blas_call(std::string_view name, const std::function<void(process&)>& body) {
  blas_call_under_way = name;
  int code = 0;
  const bool has_ended = run_aside([&](process& p) {
    this_thread.style = {};
    p.is_initialised = true;
    try {
      body(p);
    } catch (const device::failure& failure) {
      const blas_status status = blas_status_of(failure.cause);
      const std::string text =
          fmt::format("{} returned CUBLAS_STATUS_{}{}{}", current_blas_call(), status.name,
                      failure.reason.empty() ? "" : ", since ", failure.reason);
      if (p.failed_calls.insert(text).second) p.folder.note_failed_call(text);
      code = status.code;
    }
  });
  return has_ended ? code : blas_not_supported.code;
}

std::string current_blas_call() {
  return std::string(blas_call_under_way.substr(0, blas_call_under_way.find('_')));
}

void refuse_blas_feature(std::string_view feature) {
  throw refusal(
      fmt::format("the program calls {}{}{}, which is not simulated. Of cuBLAS, only the common products of "
                  "real matrices are. "
                  "Compute that part on the CPU, or leave the tests that need it out of the checked run",
                  current_blas_call(), feature.empty() ? "" : " with ", feature));
}

handle_table<void*, blas_handle>& blas_handles() {
  static auto* const all = new handle_table<void*, blas_handle>(error::not_initialised);
  return *all;
}

ptx::type element_named(int data_type) {
  switch (data_type) {
    case CUDA_R_16F: return ptx::f16;
    case CUDA_R_16BF: return bf16;
    case CUDA_R_32F: return ptx::f32;
    case CUDA_R_64F: return ptx::f64;
    case CUDA_R_8I: return s8;
    case CUDA_R_32I: return s32;
    case CUDA_R_8F_E4M3: return {ptx::type_kind::e4m3, 8};
    case CUDA_R_8F_E5M2: return {ptx::type_kind::e5m2, 8};
    default: refuse_blas_feature(fmt::format("the cudaDataType {}", data_type));
  }
}

ptx::type scalar_type_for(int compute_type, ptx::type left, ptx::type right, ptx::type result) {
  const auto provided = [](bool is_supported, ptx::type scalar) {
    require(is_supported, error::not_supported, "it has no product of these types");
    return scalar;
  };
  const auto is_fp8 = [](ptx::type each) { return each.is_float() && each.bits == 8; };
  const bool is_uniform = left == right && left == result;
  // Each has a pedantic form, and the later ones may use narrower arithmetic, which is not imitated.
  enum : int {
    half = 64,
    single = 68,
    wide = 70,
    integer = 72,
    fast_f16 = 74,
    emulated_single = 78,
    emulated_wide = 79
  };
  switch (compute_type) {
    case half:
    case half + 1: return provided(is_uniform && left == ptx::f16, ptx::f16);
    case wide:
    case wide + 1:
    case emulated_wide: return provided(is_uniform && left == ptx::f64, ptx::f64);
    case integer:
    case integer + 1: return provided(left == s8 && right == s8 && !result.is_float(), s32);
    default:
      require(compute_type == single || compute_type == single + 1 ||
                  (compute_type >= fast_f16 && compute_type <= emulated_single),
              error::not_supported, "it has no such compute type");
      if (is_fp8(left) && is_fp8(right))
        return provided(
            (left.kind == ptx::type_kind::e4m3 || left != right) && result.is_float() && result != ptx::f64,
            ptx::f32);
      return provided(left == right && left != ptx::f64 && left != s32 &&
                          (result == ptx::f32 || (is_uniform && left != s8)),
                      ptx::f32);
  }
}

device::factor scalar_at(const void* pointer, ptx::type type, bool is_on_device) {
  require(pointer != nullptr, error::invalid_value, "alpha or beta is null");
  const auto address = std::bit_cast<machine::u64>(pointer);
  if (is_on_device) return device::strided_matrix{address, type};
  require(!machine::window::is_device_address(address), error::invalid_value,
          "alpha or beta is on the device, but the pointer mode says that it is on the host");
  machine::u64 bits = 0;
  std::memcpy(&bits, pointer, type.bytes());
  return type.is_float() ? machine::to_double(bits, type) : static_cast<std::int32_t>(bits);
}

bool transposes(int operation) {
  require(operation >= 0 && operation <= 2);
  return operation != 0;
}

void submit_product(process& p, CUstream on, device::product what) {
  const device::stream_ptr stream = p.stream_of(on);
  p.engine.note_unchecked(current_blas_call());
  device::multiply(p, *stream, current_blas_call(), std::move(what));
}

EXPORT("warpwise_blas_function", blas_function)

}  // namespace checker::api
