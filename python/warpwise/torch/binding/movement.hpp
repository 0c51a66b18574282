// Transposing, gathering and scattering, for elements of any type.
#pragma once

#include "call.hpp"

namespace warpwise::detail::operators {

inline void transpose(call& in, const tensor& x) {
  if (x.size.size() != 2)
    throw value_error("transpose takes a matrix, but x has the shape " + text_of(x.size));
  const std::int64_t bytes = x.element_bytes;
  if (bytes > 4) throw type_error("transpose takes elements of 1, 2 or 4 bytes, but x is " + text_of(x.type));
  in.launch({"transpose", in_cpp(bytes == 1   ? dtype::Byte
                                 : bytes == 2 ? dtype::Short
                                              : dtype::Int)},
            {in.write(in.result({x.size[1], x.size[0]}, {x.type})), in.read(x)});
}

/// Returns the shape of the rows that the indices name.
inline shape check_pool(const tensor& pool, const tensor& indices) {
  pool.of_dimensions(2, "that of a matrix");
  indices.of_type(index_types).of_dimensions(1, "that of a vector");
  return {indices.size, pool.columns()};
}

inline void gather_rows(call& in, const tensor& pool, const tensor& indices) {
  const tensor& out = in.result(check_pool(pool, indices), {pool.type});
  in.launch({"gather_rows", in_cpp(indices.type)}, {in.write(out), in.read(pool), in.read(indices)});
}

inline void scatter_rows(call& in, const tensor& pool, const tensor& indices, const tensor& rows) {
  rows.of_type({pool.type}).of_shape(check_pool(pool, indices));
  in.launch({"scatter_rows", in_cpp(indices.type)}, {in.write(pool), in.read(rows), in.read(indices)});
}

}  // namespace warpwise::detail::operators
