// Sampling and the verification of drafts. All of these operators end with the same settings.
#pragma once

#include <array>

#include "selection.hpp"
#include "signature.hpp"

namespace warpwise::detail::operators {

/// The parameters of `sampling_settings` in _sampling.py, in their order.
struct sampling_settings {
  const tensor &seeds, &offsets;
  double temperature;
  std::int64_t top_k;
  double top_p, min_p;
  const tensor &temperatures, &top_ks, &top_ps, &min_ps, &allowed;
  std::optional<dtype> index_type;
  const std::string& order;
  const tensor &requests, &bias_tokens, &bias_values, &bias_lengths, &counts, &in_prompt;
  double repetition, frequency, presence;
  const tensor &repetitions, &frequencies, &presences;

  static sampling_settings of(const value* given) {
    const auto held = [&]() -> const tensor& { return (given++)->held; };
    const auto real = [&] { return (given++)->number.value_or(0); };
    // A list in braces is evaluated in order.
    return {held(),          held(), real(), (given++)->integer,
            real(),          real(), held(), held(),
            held(),          held(), held(), (given++)->type,
            (given++)->text, held(), held(), held(),
            held(),          held(), held(), real(),
            real(),          real(), held(), held(),
            held()};
  }
};

/// The place of `given` among the names, which are those of an enumeration in its order.
inline std::int64_t choice_named(const char* parameter, const std::string& given,
                                 const std::array<const char*, 3>& names) {
  for (std::size_t i = 0; i < names.size(); ++i)
    if (given == names[i]) return static_cast<std::int64_t>(i);
  throw value_error(std::string(parameter) + " is '" + given + "', not '" + names[0] + "', '" + names[1] +
                    "' or '" + names[2] + "'");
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

/// What is asked for beside the tokens.
struct sampling_report {
  bool has_log_probability = false;
  /// How many of the best tokens, which come with the ranks.
  std::optional<std::int64_t> best = std::nullopt;
  const std::string* stage = nullptr;
};

/// One launch. A chain is a row of logits, or the rows for a request's drafts.
class sampling_call {
 public:
  sampling_call(call& in, const tensor& logits, sizes chains, const sampling_settings& settings)
      : in_(in), logits_(logits), chains_(chains), settings_(settings), requests_(chains) {
    if (settings.requests.of_type(index_types).of_shape(chains)) find_requests();
    check();
  }

  void launch(const sampling_report& report, const tensor& drafts = tensor(),
              const tensor& draft_probabilities = tensor()) {
    const sampling_settings& s = settings_;
    const sizes rows = logits_.rows();
    const std::int64_t order = choice_named("order", s.order, {"transformers", "vllm", "sglang"});
    const std::int64_t stage =
        report.stage == nullptr
            ? 1
            : choice_named("stage", *report.stage, {"raw", "before_filters", "after_filters"});
    if (report.best && (*report.best < 0 || *report.best > std::min<std::int64_t>(2048, logits_.columns())))
      throw value_error("n is " + std::to_string(*report.best) +
                        ", not from 0 to 2,048 and at most the number of tokens");

    const tensor& all_tokens = index_result(in_, rows, s.index_type);
    const argument tokens = drafts ? in_.write(all_tokens) : in_.write_flat(all_tokens);
    const auto flat = [&](bool is_wanted, sizes size, dtype type) {
      return is_wanted ? in_.write_flat(in_.result(size, {type})) : argument{};
    };
    const auto of_best = [&](dtype type) {
      return report.best ? in_.write(in_.result(shape(rows, *report.best), {type})) : argument{};
    };
    const argument token_counts = flat(static_cast<bool>(drafts), chains_, dtype::Int);
    const argument logarithms = flat(report.has_log_probability, rows, dtype::Float);
    const argument ranks = flat(report.best.has_value(), rows, dtype::Int);
    const argument best_tokens = of_best(dtype::Int), best_logarithms = of_best(dtype::Float);

    const tensor drawn = s.seeds ? tensor() : drawn_seed_and_offset(in_);
    argument seed = dense(s.seeds ? s.seeds : drawn), offset = dense(s.seeds ? s.offsets : drawn);
    seed.integer = s.requests && s.seeds && !s.seeds.size.empty() ? 1 : 0;
    if (drawn) {
      seed.heads = offset.heads = 1;
      offset.data = static_cast<std::int64_t*>(offset.data) + 1;
    }
    const bool is_plain = !drafts && !report.best && !s.bias_tokens && !s.counts && !s.in_prompt;
    in_.launch(
        {"sample", in_cpp(logits_.type), is_plain ? "sampling_kernels::plain" : "sampling_kernels::general"},
        {tokens,
         in_.read(logits_),
         in_.read(drafts),
         in_.read(draft_probabilities),
         token_counts,
         in_.read(s.allowed),
         setting(s.temperatures, number(s.temperature)),
         setting(s.top_ks, integer(s.top_k)),
         setting(s.top_ps, number(s.top_p)),
         setting(s.min_ps, number(s.min_p)),
         seed,
         offset,
         logarithms,
         ranks,
         best_tokens,
         best_logarithms,
         integer(stage),
         integer(order),
         in_.read_flat(s.requests),
         integer(s.requests ? request_count_ : 0),
         in_.read(s.bias_tokens),
         in_.read(s.bias_values),
         in_.read_flat(s.bias_lengths),
         in_.read(s.counts),
         in_.read(s.in_prompt),
         setting(s.repetitions, number(s.repetition)),
         setting(s.frequencies, number(s.frequency)),
         setting(s.presences, number(s.presence))});
  }

 private:
  /// The first tensor that has a row for each request says how many there are.
  void find_requests() {
    const sampling_settings& s = settings_;
    requests_ = {&request_count_, 1};
    for (const tensor* each : {&s.seeds, &s.temperatures, &s.top_ks, &s.top_ps, &s.min_ps, &s.bias_tokens,
                               &s.counts, &s.in_prompt, &s.repetitions, &s.frequencies, &s.presences}) {
      if (each->size.empty()) continue;
      request_count_ = each->size[0];
      return;
    }
  }

  void check() const {
    const sampling_settings& s = settings_;
    if (static_cast<bool>(s.seeds) != static_cast<bool>(s.offsets))
      throw value_error("seeds and offsets go together. Give neither to draw from PyTorch's generator");
    // A scalar is one number for all rows.
    if (!s.seeds.of_type({dtype::Long}).size.empty()) s.seeds.of_shape(requests_);
    if (!s.offsets.of_type({dtype::Long}).size.empty()) s.offsets.of_shape(chains_);
    for (const tensor* each :
         {&s.temperatures, &s.top_ps, &s.min_ps, &s.repetitions, &s.frequencies, &s.presences})
      each->of_type({dtype::Float}).of_shape(requests_);
    for (const tensor* each : {&s.top_ks, &s.bias_lengths}) each->of_type(index_types).of_shape(requests_);
    const std::int64_t words = (logits_.columns() + 31) / 32;
    const bool has_one_mask =
        s.allowed.of_type({dtype::Int}).with_rows() && product_of(s.allowed.rows()) == 1;
    if (s.allowed) s.allowed.of_shape(shape(has_one_mask ? s.allowed.rows() : logits_.rows(), words));
    s.counts.of_type({dtype::Int}).of_shape(shape(requests_, logits_.columns()));
    s.in_prompt.of_type({dtype::Int}).of_shape(shape(requests_, words));
    if (static_cast<bool>(s.bias_tokens) != static_cast<bool>(s.bias_values))
      throw value_error("bias_tokens and bias_values go together");
    if (s.bias_tokens.of_type(index_types).with_rows())
      s.bias_tokens.of_shape(shape(requests_, s.bias_tokens.columns()));
    s.bias_values.of_type({dtype::Float}).of_shape(s.bias_tokens.size);
  }

  /// Seeds that are expanded from one number are still each row's own, which only a dense tensor tells the kernel.
  argument dense(const tensor& x) const {
    argument flat = in_.read_flat(x);
    flat.heads = flat.columns;
    flat.stride = 1;
    return flat;
  }

  /// The integer of a tensor says whether it is by request.
  argument setting(const tensor& each, const argument& for_all) const {
    if (!each) return for_all;
    argument values = in_.read_each(each);
    values.integer = settings_.requests ? 1 : 0;
    return values;
  }

  call& in_;
  const tensor& logits_;
  sizes chains_;
  const sampling_settings& settings_;
  /// The shape of a tensor that has one number for each request.
  sizes requests_;
  std::int64_t request_count_ = INT_MAX - 1;
};

template <bool WithLogProbability>
void sample(call& in, const tensor& logits, sampling_settings settings) {
  sampling_call(in, logits, logits.of_type(float_types).with_rows().rows(), settings)
      .launch({WithLogProbability});
}

inline void sample_with_best(call& in, const tensor& logits, std::int64_t n, const std::string& stage,
                             sampling_settings settings) {
  sampling_call(in, logits, logits.of_type(float_types).with_rows().rows(), settings)
      .launch({true, n, &stage});
}

inline void verify_with(const sampling_report& report, call& in, const tensor& logits, const tensor& drafts,
                        const tensor& probabilities, const sampling_settings& settings) {
  logits.of_type(float_types).of_dimensions(3, "(chains, drafts + 1, tokens)");
  drafts.of_type(index_types).of_shape({logits.size[0], logits.size[1] - 1});
  probabilities.of_type({dtype::Float}).of_shape(shape(drafts.size, logits.columns()));
  sampling_call(in, logits, drafts.rows(), settings).launch(report, drafts, probabilities);
}

inline void verify_draft(call& in, const tensor& logits, const tensor& drafts, const tensor& probabilities,
                         sampling_settings settings) {
  verify_with({}, in, logits, drafts, probabilities, settings);
}

inline void verify_draft_with_best(call& in, const tensor& logits, const tensor& drafts,
                                   const tensor& probabilities, std::int64_t n, const std::string& stage,
                                   sampling_settings settings) {
  verify_with({true, n, &stage}, in, logits, drafts, probabilities, settings);
}

}  // namespace warpwise::detail::operators
