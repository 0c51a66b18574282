// PyTorch tells of its tensors and events by calling Python, even while an exception is on its way. That call would replace the
// exception with a SystemError. So the trace is given a stand-in for its interpreter, which sets the exception aside for each call.
#include <array>
#include <cstdint>
#include <utility>

#include "api/entry.hpp"

namespace checker::api {
namespace {

/// Python's own functions. The library cannot link to them, since most programs have no Python.
struct python_calls {
  int (*is_initialised)();
  int (*take_lock)();
  void (*release_lock)(int);
  void (*fetch_error)(void**, void**, void**);
  void (*restore_error)(void*, void*, void*);
};

/// The trace calls only virtual functions that take up to three integers, and that throw nothing.
struct virtual_object;
using trace_function = void(const virtual_object*, std::uintptr_t, std::uintptr_t, std::uintptr_t);

struct virtual_object {
  trace_function* const* table;
};

/// `c10::impl::PyInterpreter`, which changes its object when Python ends.
struct interpreter {
  const virtual_object* object;
};

python_calls python{};
const interpreter* original = nullptr;

template <std::size_t Slot>
void forward(const virtual_object*, std::uintptr_t first, std::uintptr_t second, std::uintptr_t third) {
  if (python.is_initialised() == 0) return;
  const int lock = python.take_lock();
  void *type = nullptr, *value = nullptr, *traceback = nullptr;
  python.fetch_error(&type, &value, &traceback);
  original->object->table[Slot](original->object, first, second, third);
  python.restore_error(type, value, traceback);
  python.release_lock(lock);
}

template <std::size_t... Slots>
constexpr std::array<trace_function*, sizeof...(Slots)> forwarding_table(std::index_sequence<Slots...>) {
  return {forward<Slots>...};
}

/// Each version of PyTorch has its trace in other slots, so all are forwarded. It has about half as many.
constexpr auto table = forwarding_table(std::make_index_sequence<96>{});
constexpr virtual_object forwarder{table.data()};
constexpr interpreter stand_in{&forwarder};

void keep_errors_across_trace(const interpreter** traced, const python_calls* calls) {
  if (*traced == &stand_in) return;
  python = *calls;
  original = std::exchange(*traced, &stand_in);
}

}  // namespace

EXPORT("warpwise_keep_errors_across_trace", keep_errors_across_trace)

}  // namespace checker::api
