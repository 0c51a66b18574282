// An operator's tensor, which knows its name, and the rules that a tensor can be held to.
#pragma once

#include <memory>

#include "types.hpp"

namespace warpwise::detail::operators {

/// It may be absent, as an argument that is None. It then meets every rule.
class tensor {
 public:
  explicit tensor(const char* its_name = "") : name(its_name) {}

  /// Takes the handle over. `describe` must follow.
  void adopt(AtenTensorHandle handle) { owner.reset(handle); }

  /// Asks PyTorch once for all that a call needs, since each question crosses into its library.
  void describe() {
    bool is_defined = false;
    if (owner) TORCH_ERROR_CODE_CHECK(aoti_torch_is_defined(owner.get(), &is_defined));
    if (!is_defined) return owner.reset();
    std::int64_t dimensions = 0, *first_size = nullptr, *first_stride = nullptr;
    std::int32_t code = 0;
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_dim(owner.get(), &dimensions));
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_sizes(owner.get(), &first_size));
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_strides(owner.get(), &first_stride));
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_dtype(owner.get(), &code));
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_data_ptr(owner.get(), &data));
    size = {first_size, static_cast<std::size_t>(dimensions)};
    stride = {first_stride, size.size()};
    if (size.size() > most_dimensions) throw value_error(std::string(name) + " has more than 64 dimensions");
    const type_facts facts = facts_of(code);
    type = facts.type;
    element_bytes = facts.bytes;
  }

  explicit operator bool() const { return owner != nullptr; }

  std::int64_t columns() const { return size.back(); }
  /// All dimensions but the last.
  sizes rows() const { return size.slice(0, size.size() - 1); }

  const tensor& of_type(dtypes allowed) const {
    if (owner) require_type(name, type, allowed);
    return *this;
  }

  const tensor& of_shape(sizes wanted) const {
    if (owner && !size.equals(wanted)) throw wrong_shape(text_of(wanted));
    return *this;
  }

  const tensor& of_dimensions(std::size_t count, const char* wanted) const {
    if (owner && size.size() != count) throw wrong_shape(wanted);
    return *this;
  }

  const tensor& with_rows() const {
    if (owner && size.empty()) throw value_error(std::string(name) + " is a scalar, which has no rows");
    return *this;
  }

  python_error wrong_shape(const std::string& wanted) const {
    const std::string own = name;
    return value_error("the " + own + (own.back() == 's' ? "'" : "'s") + " shape is " + text_of(size) +
                       ", not " + wanted);
  }

  struct deleter {
    void operator()(AtenTensorHandle handle) const { aoti_torch_delete_tensor_object(handle); }
  };

  const char* name;
  std::unique_ptr<AtenTensorOpaque, deleter> owner;
  void* data = nullptr;
  dtype type = dtype::Undefined;
  std::int64_t element_bytes = 0;
  sizes size;
  sizes stride;
};

}  // namespace warpwise::detail::operators
