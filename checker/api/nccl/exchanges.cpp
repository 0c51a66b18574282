// NCCL's collectives, sends and receives.
#include <cstring>

#include "api/nccl/nccl_entry.hpp"
#include "machine/instructions/floats.hpp"
#include "ptx/errors.hpp"

namespace checker::api::nccl_exchange_calls {
namespace {

using device::exchange_kind;
using device::reduction;
using machine::u64;

constexpr int no_operation = -1, first_own_operation = static_cast<int>(reduction::scaled_sum);

/// From an ncclDataType_t.
ptx::type element_of(int data_type) {
  using enum ptx::type_kind;
  constexpr std::array<ptx::type, 12> types{{{signed_integer, 8},
                                             {unsigned_integer, 8},
                                             {signed_integer, 32},
                                             {unsigned_integer, 32},
                                             {signed_integer, 64},
                                             {unsigned_integer, 64},
                                             ptx::f16,
                                             ptx::f32,
                                             ptx::f64,
                                             {bf16, 16},
                                             ptx::e4m3,
                                             ptx::e5m2}};
  require(data_type >= 0 && data_type < std::ssize(types), error::invalid_value, "there is no such type");
  return types[data_type];
}

/// Of the operations that ncclRedOpCreatePreMulSum has made, by their numbers.
std::map<int, double>& scales() {
  static auto* const all = new std::map<int, double>;
  return *all;
}

void create_scaled_sum(process&, int* operation, const void* scalar, int data_type, int is_on_host) {
  if (is_on_host == 0)
    throw refusal(
        "ncclRedOpCreatePreMulSum with a scalar on the device is not simulated. Give one on the host");
  const ptx::type element = element_of(data_type);
  u64 bits = 0;
  std::memcpy(&bits, &given(static_cast<const char*>(scalar)), element.bytes());
  given(operation) = scales().empty() ? first_own_operation : scales().rbegin()->first + 1;
  scales()[*operation] = element.is_float() ? machine::to_double(bits, element)
                                            : static_cast<double>(static_cast<machine::s64>(
                                                  machine::extend(bits, element.bits, element.is_signed())));
}

void destroy_operation(process&, int operation) { require(scales().erase(operation) != 0); }

template <exchange_kind Kind>
void start(process& p, u64 input, u64 output, u64 count, int data_type, int operation, int partner,
           void* among, CUstream on) {
  device::exchange call{
      communicators().at(among), nullptr, {Kind, element_of(data_type), count}, input, output,
      host::capture_stack()};
  require(call.among->team != nullptr, error::illegal_state,
          "the group that makes the communicator has not ended");
  call.on = on == nullptr || on == CU_STREAM_LEGACY ? call.among->owner->legacy_stream : p.stream_of(on);
  require(call.on->device() == call.among->owner->device, error::invalid_value,
          "its stream is on another device than its communicator");
  call.terms.partner = partner;
  if (Kind <= exchange_kind::reduce_scatter) {
    require(scales().contains(operation) || (operation >= 0 && operation < first_own_operation),
            error::invalid_value, "there is no such operation");
    call.terms.reduction = static_cast<reduction>(std::min(operation, first_own_operation));
    if (operation >= first_own_operation) call.terms.scale = scales()[operation];
  }
  device::expect_valid(p, call);
  add_to_group(p, std::move(call));
}

template <exchange_kind Kind>
void reduce_for_all(process& p, u64 input, u64 output, u64 count, int data_type, int operation, void* among,
                    CUstream on) {
  start<Kind>(p, input, output, count, data_type, operation, 0, among, on);
}

template <exchange_kind Kind>
void move_with_root(process& p, u64 input, u64 output, u64 count, int data_type, int root, void* among,
                    CUstream on) {
  start<Kind>(p, input, output, count, data_type, no_operation, root, among, on);
}

template <exchange_kind Kind>
void move_among_all(process& p, u64 input, u64 output, u64 count, int data_type, void* among, CUstream on) {
  move_with_root<Kind>(p, input, output, count, data_type, 0, among, on);
}

template <exchange_kind Kind>
void move_one_buffer(process& p, u64 buffer, u64 count, int data_type, int partner, void* among,
                     CUstream on) {
  move_with_root<Kind>(p, buffer, buffer, count, data_type, partner, among, on);
}

}  // namespace

NCCL_ENTRY("ncclAllReduce", reduce_for_all<exchange_kind::all_reduce>)
NCCL_ENTRY("ncclReduceScatter", reduce_for_all<exchange_kind::reduce_scatter>)
NCCL_ENTRY("ncclReduce", start<exchange_kind::reduce>)
NCCL_ENTRY("ncclAllGather", move_among_all<exchange_kind::all_gather>)
NCCL_ENTRY("ncclAlltoAll", move_among_all<exchange_kind::all_to_all>)
NCCL_ENTRY("ncclGather", move_with_root<exchange_kind::gather>)
NCCL_ENTRY("ncclScatter", move_with_root<exchange_kind::scatter>)
NCCL_ENTRY("ncclBroadcast", move_with_root<exchange_kind::broadcast>)
NCCL_ENTRY("ncclBcast", move_one_buffer<exchange_kind::broadcast>)
NCCL_ENTRY("ncclSend", move_one_buffer<exchange_kind::send>)
NCCL_ENTRY("ncclRecv", move_one_buffer<exchange_kind::receive>)
NCCL_ENTRY("ncclRedOpCreatePreMulSum", create_scaled_sum)
NCCL_ENTRY("ncclRedOpDestroy", destroy_operation)

}  // namespace checker::api::nccl_exchange_calls
