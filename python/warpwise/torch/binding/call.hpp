// One call of an operator: its device, its results, and the launch of its kernel.
#pragma once

#include <forward_list>
#include <map>
#include <vector>

#include <torch/csrc/stable/accelerator.h>

#include "autograd.hpp"
#include "spacing.hpp"

namespace warpwise::detail::operators {

/// A launcher's name, and then its template arguments. Each text lives as long as the process, and is known by its address.
using variant = torch::headeronly::HeaderOnlyArrayRef<const char*>;

struct by_addresses {
  using is_transparent = void;

  bool operator()(variant a, variant b) const {
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(), std::less<>());
  }
};

/// `_find_launcher` of _binding.py, which loads or builds a library. It returns null if it has kept an error.
inline launch_function (*find_launcher)(const char* const* words, int count, int device) = nullptr;

inline argument number(double value) { return {nullptr, 0, 0, 0, 0, 0, 0, 0, value}; }
inline argument integer(std::int64_t value) { return {nullptr, 0, 0, 0, 0, 0, 0, value}; }

class call {
 public:
  explicit call(const char* operator_name) : name_(operator_name) {}

  /// Every tensor must be on the same CUDA device.
  void note_device(const tensor& x) {
    if (!x) return;
    static const std::int32_t cuda = aoti_torch_device_type_cuda();
    std::int32_t kind = 0, index = 0;
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_device_type(x.owner.get(), &kind));
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_device_index(x.owner.get(), &index));
    if (kind != cuda || (first_ != nullptr && index != device_)) {
      const std::string place = kind == cuda                           ? "cuda:" + std::to_string(index)
                                : kind == aoti_torch_device_type_cpu() ? "cpu"
                                                                       : "another kind of device";
      throw value_error(
          "the tensors must be on one CUDA device, but " + std::string(x.name) + " is on " + place +
          (first_ != nullptr ? " and " + std::string(first_) + " is on cuda:" + std::to_string(device_)
                             : ""));
    }
    if (first_ != nullptr) return;
    first_ = x.name;
    device_kind_ = kind;
    device_ = index;
    if (device_ != stable::accelerator::getCurrentDeviceIndex()) guard_.emplace(device_);
  }

  /// An `out` overload gives the caller's tensors for its results, in their order.
  void give_result(const tensor& given) { given_[given_count_++] = &given; }
  bool has_given_results() const { return given_count_ != 0; }

  /// The next result: the caller's tensor if it is of this shape and one of these types, or else a new one of the first type.
  const tensor& result(sizes size, dtypes types, sizes stride = {}) {
    if (given_count_ == 0) return results_[result_count_++] = allocate(size, *types.begin(), stride);
    const tensor& given = *given_[result_count_++];
    if (!given) throw value_error(std::string(given.name) + " must be a tensor");
    return given.of_type(types).of_shape(size);
  }

  AtenTensorHandle release_result(std::size_t place) { return results_[place].owner.release(); }

  tensor allocate(sizes size, dtype type, sizes stride = {}) const {
    shape dense(size.size());
    std::int64_t step = 1;
    for (std::size_t i = size.size(); i > 0; step *= std::max<std::int64_t>(size[--i], 1))
      dense[i - 1] = step;
    AtenTensorHandle handle = nullptr;
    if (aoti_torch_empty_strided(static_cast<std::int64_t>(size.size()), size.data(),
                                 stride.empty() ? &dense[0] : stride.data(), facts_of(type).code,
                                 device_kind_, device_, &handle) != AOTI_TORCH_SUCCESS)
      throw python_error("OutOfMemoryError", "CUDA out of memory: warpwise::" + std::string(name_) +
                                                 " could not allocate a tensor of the shape " +
                                                 text_of(size) + ". PyTorch has logged the cause");
    tensor fresh("a new tensor");
    fresh.adopt(handle);
    fresh.describe();
    return fresh;
  }

  /// A dense copy, broadcast to that size, which lives until the kernel is queued.
  const tensor& copy_of(const tensor& x, sizes size) {
    const tensor& copy = copies_.emplace_front(allocate(size, x.type));
    TORCH_ERROR_CODE_CHECK(aoti_torch_copy_(copy.owner.get(), x.owner.get(), 0));
    return copy;
  }

  /// A copy is written by the kernel just before the operator's, so it breaks any promise that an argument is constant.
  bool has_copied() const { return !copies_.empty(); }

  /// An input as rows that are evenly spaced, or else as heads if those are allowed. It is copied only if its strides demand that.
  argument read(const tensor& x, bool may_have_heads = false) {
    return x ? read_as(x, x.size.size() - 1, may_have_heads) : argument{};
  }

  /// An input as one dense row.
  argument read_flat(const tensor& x) { return x ? read_as(x, 0, false) : argument{}; }

  /// An input with one number in each row, which may have any stride.
  argument read_each(const tensor& x) { return x ? read_as(x, x.size.size(), false) : argument{}; }

  argument write(const tensor& x, bool may_have_heads = false) {
    return write_as(x, rows_in(x, x.size.size() - 1), may_have_heads);
  }
  argument write_flat(const tensor& x) { return write_as(x, rows_in(x, 0), false); }

  argument write_as(const tensor& x, const std::optional<argument>& rows, bool may_have_heads) {
    if (!rows || (rows->tokens != 1 && !may_have_heads))
      throw value_error(std::string(x.name) +
                        " is written in place, so it needs contiguous, evenly spaced rows. Its strides are " +
                        text_of(x.stride));
    const bool is_new =
        std::any_of(results_, results_ + most_results, [&](const tensor& each) { return &each == &x; });
    if (!is_new) written_[written_count_++] = &x;
    return *rows;
  }

  /// Queues the kernel in the current stream.
  void launch(variant launcher, const argument* arguments) const {
    void* stream = nullptr;
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(device_, &stream));
    if (const char* error = function_for(launcher)(stream, arguments))
      throw python_error("RuntimeError", "warpwise::" + std::string(name_) + ": " + error);
    for (int i = 0; i < written_count_; ++i) autograd.note_write(*written_[i]);
  }

  void launch(std::initializer_list<const char*> launcher, std::initializer_list<argument> arguments) const {
    launch(variant(launcher.begin(), launcher.size()), arguments.begin());
  }

  /// The rows of a dense copy of `x` that is broadcast to that size.
  argument rows_of_copy(const tensor& x, sizes size, std::size_t dimensions) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a dense tensor's rows are always evenly spaced.
    return rows_in(copy_of(x, size), dimensions).value();
  }

 private:
  argument read_as(const tensor& x, std::size_t dimensions, bool may_have_heads) {
    const std::optional<argument> rows = rows_in(x, dimensions);
    return rows && (rows->tokens == 1 || may_have_heads) ? *rows : rows_of_copy(x, x.size, dimensions);
  }

  launch_function function_for(variant launcher) const {
    thread_local std::map<int, std::map<std::vector<const char*>, launch_function, by_addresses>> of_devices;
    auto& known = of_devices[device_];
    if (const auto found = known.find(launcher); found != known.end()) return found->second;
    const launch_function function =
        find_launcher(launcher.data(), static_cast<int>(launcher.size()), device_);
    if (function == nullptr) throw kept_error();
    return known[launcher.vec()] = function;
  }

  /// As many as a formula can have.
  static constexpr int most_written = 16;
  static constexpr int most_results = 6;

  const char* name_;
  const char* first_ = nullptr;
  std::int32_t device_kind_ = 0;
  int device_ = 0;
  std::optional<stable::accelerator::DeviceGuard> guard_;
  const tensor* given_[most_results] = {};
  int given_count_ = 0;
  tensor results_[most_results];
  int result_count_ = 0;
  std::forward_list<tensor> copies_;
  const tensor* written_[most_written] = {};
  int written_count_ = 0;
};

}  // namespace warpwise::detail::operators
