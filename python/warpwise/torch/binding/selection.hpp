// Top-k, sampling and routing, over the last dimension.
#pragma once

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
  in.launch({"top_k", in_cpp(logits.type)},
            {in.write(in.result(size, {logits.type})), in.write(index_result(in, size, index_type)),
             in.read(logits), integer(sorted), in.read_flat(lengths)});
}

/// A seed and an offset from PyTorch's generator. They are drawn on the device, so a graph draws anew at each replay.
inline tensor drawn_seed_and_offset(const call& in) {
  tensor both = in.allocate({2}, dtype::Long);
  AtenTensorHandle lent = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_new_tensor_handle(both.owner.get(), &lent));
  StableIValue stack[] = {stable::detail::from(lent), stable::detail::from(std::nullopt)};
  TORCH_ERROR_CODE_CHECK(torch_call_dispatcher("aten::random_", "", stack, TORCH_ABI_VERSION));
  aoti_torch_delete_tensor_object(stable::detail::to<AtenTensorHandle>(stack[0]));
  return both;
}

template <bool WithLogProbability>
void sample(call& in, const tensor& logits, const tensor& seeds, const tensor& offsets, double temperature,
            std::int64_t top_k, double top_p, double min_p, const tensor& temperatures, const tensor& top_ks,
            const tensor& top_ps, const tensor& min_ps, const tensor& allowed,
            std::optional<dtype> index_type) {
  const sizes rows = logits.of_type(float_types).with_rows().rows();
  if (static_cast<bool>(seeds) != static_cast<bool>(offsets))
    throw value_error("seeds and offsets go together. Give neither to draw from PyTorch's generator");
  // A scalar is one number for all rows.
  for (const tensor* each : {&seeds, &offsets})
    if (!each->of_type({dtype::Long}).size.empty()) each->of_shape(rows);
  for (const tensor* each : {&temperatures, &top_ps, &min_ps}) each->of_type({dtype::Float}).of_shape(rows);
  top_ks.of_type(index_types).of_shape(rows);
  const std::int64_t words = (logits.columns() + 31) / 32;
  const bool has_one_mask = allowed.of_type({dtype::Int}).with_rows() && product_of(allowed.rows()) == 1;
  if (allowed) allowed.of_shape(shape(has_one_mask ? allowed.rows() : rows, words));

  const argument tokens = in.write_flat(index_result(in, rows, index_type));
  const argument logarithms =
      WithLogProbability ? in.write_flat(in.result(rows, {dtype::Float})) : argument{};
  // Seeds that are expanded from one number are still each row's own, which only a dense tensor tells the kernel.
  const auto dense = [&](const tensor& x) {
    argument flat = in.read_flat(x);
    flat.heads = flat.columns;
    flat.stride = 1;
    return flat;
  };
  const tensor drawn = seeds ? tensor() : drawn_seed_and_offset(in);
  argument seed = dense(seeds ? seeds : drawn), offset = dense(seeds ? offsets : drawn);
  if (drawn) {
    seed.heads = offset.heads = 1;
    offset.data = static_cast<std::int64_t*>(offset.data) + 1;
  }
  const auto setting = [&](const tensor& each, const argument& for_all) {
    return each ? in.read_each(each) : for_all;
  };
  in.launch({"sample", in_cpp(logits.type)},
            {tokens, logarithms, in.read(logits), in.read(allowed),
             setting(temperatures, number(temperature)), setting(top_ks, integer(top_k)),
             setting(top_ps, number(top_p)), setting(min_ps, number(min_p)), seed, offset});
}

}  // namespace warpwise::detail::operators
