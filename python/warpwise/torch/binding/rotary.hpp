#pragma once

#include "call.hpp"

namespace warpwise::detail::operators {

/// After the dimensions of the positions, a token's heads are one dimension or two.
inline argument heads_of_tokens(call& in, const tensor& x, const tensor& positions, std::int64_t head_size) {
  if (!x) return {};
  const std::size_t outer = positions.size.size(), all = x.size.size();
  const bool has_heads =
      all == outer + 1 ? x.columns() % head_size == 0 : all == outer + 2 && x.columns() == head_size;
  if (!has_heads || !x.size.slice(0, outer).equals(positions.size))
    throw x.wrong_shape("that of the positions, " + text_of(positions.size) + ", and then heads of " +
                        std::to_string(head_size));
  const run heads =
      all == outer + 1 ? run{x.columns() / head_size, head_size} : run{x.size[outer], x.stride[outer]};
  const std::optional<run> tokens = run_of(x, 0, outer);
  const bool is_dense = x.stride.back() == 1 || x.columns() == 1 || product_of(x.size) == 0;
  std::optional<argument> spaced;
  if (tokens && is_dense)
    spaced = argument_of(x, {tokens->count, product_of(x.size) != 0 ? tokens->stride : head_size}, heads,
                         head_size);
  return in.write_as(x, spaced, true);
}

inline void check_rotation(dtype type, const tensor& table, const std::string& pairing,
                           const tensor& query_weight, const tensor& key_weight, bool has_keys,
                           std::int64_t head_size) {
  table.of_type({dtype::Float, type}).of_dimensions(2, "that of a matrix, with a row for each position");
  if (pairing != "halves" && pairing != "adjacent")
    throw value_error("pairing is '" + pairing + "', not 'halves' or 'adjacent'");
  if (static_cast<bool>(key_weight) != (query_weight && has_keys))
    throw value_error("a norm needs query_weight, and with keys also key_weight");
  query_weight.of_type({type, dtype::Float}).of_shape({head_size});
  key_weight.of_type({query_weight.type}).of_shape({head_size});
}

inline void rotary_embedding(call& in, const tensor& queries, const tensor& keys, const tensor& positions,
                             const tensor& table, std::int64_t head_size, const std::string& pairing,
                             const tensor& query_weight, const tensor& key_weight, double epsilon,
                             bool one_plus) {
  const dtype type = queries.of_type(float_types).type;
  keys.of_type({type});
  positions.of_type(index_types);
  if (head_size < 1) throw value_error("head_size is not positive");
  check_rotation(type, table, pairing, query_weight, key_weight, static_cast<bool>(keys), head_size);
  in.launch(
      {"rotary_embedding", in_cpp(type), in_cpp(positions.type), in_cpp(table.type),
       query_weight ? in_cpp(query_weight.type) : "void"},
      {heads_of_tokens(in, queries, positions, head_size), heads_of_tokens(in, keys, positions, head_size),
       integer(head_size), in.read_flat(positions), in.read(table), integer(pairing == "adjacent"),
       in.read(query_weight), in.read(key_weight), number(epsilon), integer(one_plus)});
}

}  // namespace warpwise::detail::operators
