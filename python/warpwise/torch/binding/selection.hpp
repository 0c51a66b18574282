// Top-k and routing, over the last dimension.
#pragma once

#include <climits>

#include "call.hpp"

namespace warpwise::detail::operators {

inline shape with_k_columns(const tensor& logits, std::int64_t k, std::int64_t most,
                            const char* most_in_words) {
  logits.of_type(float_types).with_rows();
  if (k < 1 || k > most) throw value_error("k is " + std::to_string(k) + ", not from 1 to " + most_in_words);
  return {logits.rows(), k};
}

inline const tensor& index_result(call& in, sizes size, std::optional<dtype> type) {
  if (!type) return in.result(size, index_types);
  require_type("index_dtype", *type, index_types);
  return in.result(size, {*type});
}

inline void topk_softmax(call& in, const tensor& logits, std::int64_t k, bool renormalize,
                         std::optional<dtype> index_type, const tensor& is_padding) {
  const shape size = with_k_columns(logits, k, 16, "16");
  is_padding.of_type({dtype::Bool}).of_shape(logits.rows());
  in.launch({"topk_softmax", in_cpp(logits.type)},
            {in.write(in.result(size, {dtype::Float})), in.write(index_result(in, size, index_type)),
             in.read(logits), integer(renormalize), in.read_flat(is_padding)});
}

inline void route_grouped(call& in, const tensor& logits, const tensor& bias, std::int64_t k,
                          std::int64_t groups, std::int64_t kept_groups, bool renormalize, double scale,
                          std::optional<dtype> index_type, const tensor& is_padding) {
  const shape size = with_k_columns(logits, k, 16, "16");
  is_padding.of_type({dtype::Bool}).of_shape(logits.rows());
  bias.of_type(float_types).of_shape({logits.columns()});
  in.launch({"route_grouped", in_cpp(logits.type), in_cpp(bias ? bias.type : dtype::Float)},
            {in.write(in.result(size, {dtype::Float})), in.write(index_result(in, size, index_type)),
             in.read(logits), in.read(bias), integer(groups), integer(kept_groups), integer(renormalize),
             number(scale), in.read_flat(is_padding)});
}

inline void top_k(call& in, const tensor& logits, std::int64_t k, bool sorted, const tensor& lengths,
                  std::optional<dtype> index_type) {
  const shape size = with_k_columns(logits, k, 2048, "2,048");
  lengths.of_type(index_types).of_shape(logits.rows());
  in.launch({"top_k", in_cpp(logits.type)}, {in.write(in.result(size, {logits.type})),
                                             in.write(index_result(in, size, index_type)),
                                             in.read(logits),
                                             integer(sorted),
                                             in.read_flat(lengths),
                                             {},
                                             integer(1)});
}

inline void top_k_indices(call& in, const tensor& logits, std::int64_t k, bool sorted, const tensor& lengths,
                          const tensor& page_table, std::int64_t page_size, std::optional<dtype> index_type) {
  const shape size = with_k_columns(logits, k, 2048, "2,048");
  lengths.of_type(index_types).of_shape(logits.rows());
  if (page_table.of_type(index_types).with_rows())
    page_table.of_shape(shape(logits.rows(), page_table.columns()));
  if (page_size < 1 || page_size > INT_MAX)
    throw value_error("page_size is " + std::to_string(page_size) + ", not from 1 to 2^31 - 1");
  in.launch({"top_k", in_cpp(logits.type)}, {{},
                                             in.write(index_result(in, size, index_type)),
                                             in.read(logits),
                                             integer(sorted),
                                             in.read_flat(lengths),
                                             in.read(page_table),
                                             integer(page_size)});
}

}  // namespace warpwise::detail::operators
