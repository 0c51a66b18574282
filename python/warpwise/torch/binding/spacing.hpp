// Sees a tensor's dimensions as a kernel does: as rows that are evenly spaced, or as the heads of tokens.
#pragma once

#include <optional>

#include "../kernels/argument.hpp"
#include "tensor.hpp"

namespace warpwise::detail::operators {

struct run {
  std::int64_t count = 1;
  std::int64_t stride = 0;
};

/// Joins dimensions into one run, from the last backwards and as far as they are evenly spaced. It drops those from both lists.
inline run take_run(sizes& size, sizes& stride) {
  run taken;
  for (; !size.empty(); size = size.slice(0, size.size() - 1), stride = stride.slice(0, size.size())) {
    if (size.back() == 1) continue;
    if (taken.count == 1) {
      taken.stride = stride.back();
    } else if (stride.back() != taken.stride * taken.count) {
      break;
    }
    taken.count *= size.back();
  }
  return taken;
}

/// The dimensions from `first` up to `end`, if they are one run.
inline std::optional<run> run_of(const tensor& x, std::size_t first, std::size_t end) {
  sizes size = x.size.slice(first, end - first), stride = x.stride.slice(first, end - first);
  if (product_of(x.size) == 0) return run{product_of(size), 0};
  const run taken = take_run(size, stride);
  return size.empty() ? std::optional(taken) : std::nullopt;
}

inline argument argument_of(const tensor& x, run tokens, run heads, std::int64_t columns) {
  return {x.data,         tokens.count,  heads.count,
          columns,        tokens.stride, heads.count > 1 && product_of(x.size) != 0 ? heads.stride : columns,
          x.element_bytes};
}

/// Rows of `columns` adjacent elements, which are spaced by these sizes and strides, if two strides can express that.
inline std::optional<argument> spaced_by(const tensor& x, sizes size, sizes stride, run columns) {
  if (product_of(size) == 0 || columns.count == 0)
    return argument_of(x, {}, {product_of(size), 0}, columns.count);
  const run heads = take_run(size, stride), tokens = take_run(size, stride);
  if (!size.empty() || (columns.count > 1 && columns.stride != 1)) return std::nullopt;
  return argument_of(x, tokens, heads, columns.count);
}

/// The tensor's first `dimensions` count the rows, and the others are a row's columns.
inline std::optional<argument> rows_in(const tensor& x, std::size_t dimensions) {
  const std::optional<run> columns = run_of(x, dimensions, x.size.size());
  return columns ? spaced_by(x, x.size.slice(0, dimensions), x.stride.slice(0, dimensions), *columns)
                 : std::nullopt;
}

}  // namespace warpwise::detail::operators
