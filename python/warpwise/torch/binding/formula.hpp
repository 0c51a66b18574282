// The operator of a formula that was written in Python. Its trace says how it uses each tensor, and the rules follow from that.
#pragma once

#include "signature.hpp"

namespace warpwise::detail::operators {

class formula_call {
 public:
  formula_call(call& in, const std::vector<parameter>& parameters, const value* values)
      : in_(in), parameters_(parameters), values_(values) {}

  /// The launcher takes the rows and columns, and then each of the formula's arguments.
  void launch(const char* launcher_name) {
    find_shape();
    std::vector<const char*> launcher{launcher_name};
    std::vector<argument> arguments{integer(product_of(rows_)), integer(columns_)};
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const value& given = values_[i];
      if (!parameters_[i].is_tensor) {
        arguments.push_back(parameters_[i].type == "float" ? number(given.number.value_or(0))
                                                           : integer(given.integer));
      } else if (parameters_[i].use == "none") {
        arguments.emplace_back();
      } else {
        launcher.push_back(checked_type(parameters_[i], given.held));
        arguments.push_back(rows_for(parameters_[i], given.held));
      }
    }
    in_.launch(launcher, arguments.data());
  }

 private:
  /// Of the tensors with that use, the first that is written, or else the first with the most elements.
  const tensor* leading(const char* use) const {
    const tensor* best = nullptr;
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (parameters_[i].use != use) continue;
      const tensor& each = values_[i].held;
      if (parameters_[i].is_written) return &each;
      if (best == nullptr ||
          (product_of(best->size) != 0 && (product_of(each.size) == 0 || rank_of(each) > rank_of(*best))))
        best = &each;
    }
    return best;
  }

  static std::pair<std::int64_t, std::size_t> rank_of(const tensor& x) {
    return {product_of(x.size), x.size.size()};
  }

  /// A stored tensor gives the shape before a loaded one, and a plain one before a quantised one. The trace has made sure that some tensor gives it.
  void find_shape() {
    const tensor* whole = leading("rows");
    const auto is_stored_by_rows = [](const parameter& each) {
      return each.use == "rows" && each.is_written;
    };
    if (std::none_of(parameters_.begin(), parameters_.end(), is_stored_by_rows)) {
      for (std::size_t i = 0; i < parameters_.size(); ++i) {
        if (parameters_[i].use != "quantized") continue;
        columns_ = values_[i].held.with_rows().columns() * parameters_[i].group_size;
        rows_ = values_[i].held.rows();
        return;
      }
    }
    columns_ = (whole != nullptr ? whole : leading("indexed"))->with_rows().columns();
    rows_ = whole != nullptr ? whole->rows() : leading("numbers")->size;
  }

  static const char* checked_type(const parameter& declared, const tensor& x) {
    for (const type_facts& each : known_types)
      if (declared.pinned_type == each.in_python) x.of_type({each.type});
    if (in_cpp(x.type) == nullptr)
      throw type_error(declared.name + " is " + text_of(x.type) + ", which a formula cannot take");
    return in_cpp(x.type);
  }

  argument rows_for(const parameter& declared, const tensor& x) {
    if (declared.use == "table") return in_.read_each(x);
    if (declared.use == "numbers") return numbers_for(declared, x);
    // The launcher refuses a row whose values are no multiple of the block.
    if (declared.use == "quantized")
      return in_.write(x.of_shape(shape(rows_, columns_ / declared.group_size)));
    if (declared.use == "tiles")
      return in_.write(x.of_shape(tiled_shape(product_of(rows_), divide_up(columns_, declared.group_size))));
    if (declared.use == "packed") return packed_scales_for(declared, x);
    const std::int64_t columns =
        declared.use == "groups" ? divide_up(columns_, declared.group_size) : columns_;
    if (declared.use == "indexed") {
      if (x.with_rows().columns() != columns)
        throw x.wrong_shape("that of rows of " + std::to_string(columns));
      return declared.is_written ? in_.write(x, true) : in_.read(x, true);
    }
    if (declared.is_written) return in_.write(x.of_shape(shape(rows_, columns)), true);
    const std::optional<argument> broadcast = broadcast_rows(x, columns);
    return broadcast ? *broadcast : in_.rows_of_copy(x, shape(rows_, columns), rows_.size());
  }

  /// The strides say whether each matrix of a batch has its own scales. Where they fit both forms, both write the same places.
  argument packed_scales_for(const parameter& declared, const tensor& x) {
    x.of_shape(shape(rows_, divide_up(columns_, declared.group_size)));
    for (const bool is_batched : {false, true})
      if (const std::optional<argument> transposed = transpose_of(x, is_batched))
        return in_.write_as(x, transposed, false);
    throw not_column_major(x, column_major_strides(x.size, false));
  }

  argument numbers_for(const parameter& declared, const tensor& x) {
    const std::int64_t count = product_of(rows_);
    if (product_of(x.size) != count && (declared.is_written || product_of(x.size) != 1))
      throw x.wrong_shape(text_of(rows_) + " or another with one number for each row");
    if (declared.is_written) return in_.write_as(x, rows_in(x, x.size.size()), false);
    argument numbers = in_.read_each(x);
    if (numbers.heads != count) numbers.stride = 0;
    numbers.heads = count;
    return numbers;
  }

  /// The strides that repeat the tensor to the formula's rows, by PyTorch's rules.
  shape broadcast_strides(const tensor& x, std::int64_t columns) const {
    const auto wrong = [&] {
      return x.wrong_shape(text_of(shape(rows_, columns)) + " or one whose rows broadcast to that");
    };
    if (x.with_rows().columns() != columns || x.size.size() > rows_.size() + 1) throw wrong();
    shape stride(rows_.size());
    const std::size_t missing = rows_.size() - x.rows().size();
    for (std::size_t i = missing; i < rows_.size(); ++i) {
      if (x.size[i - missing] != 1 && x.size[i - missing] != rows_[i]) throw wrong();
      stride[i] = x.size[i - missing] == 1 ? 0 : x.stride[i - missing];
    }
    return stride;
  }

  std::optional<argument> broadcast_rows(const tensor& x, std::int64_t columns) const {
    const shape stride = broadcast_strides(x, columns);
    return spaced_by(x, rows_, stride, {columns, x.stride.back()});
  }

  call& in_;
  const std::vector<parameter>& parameters_;
  const value* values_;
  sizes rows_;
  std::int64_t columns_ = 0;
};

}  // namespace warpwise::detail::operators
