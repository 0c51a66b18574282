// The attention of one new token of each request to all its tokens in a paged cache.
#pragma once

#include <optional>

#include <warpwise/kernels/detail/attention_kernels.cuh>
#include <warpwise/kernels/detail/streaming_device.cuh>

namespace warpwise {

/// The optional last argument of `paged_attention`.
struct attention_options : kernel_options {
  /// What multiplies the scores before their softmax. By default it is 1 / sqrt(head size).
  std::optional<float> scale;
  /// Unless it is empty, it gets the natural log of the sum of exp(score), with a row for each request and a column for each query head.
  matrix<float> log_sum_exp;
};

namespace kernels::detail {

/// So many teams on each SM keep memory busy, if each has a whole run. More would only mix up the order in which memory is asked.
template <class Cached>
inline constexpr int busy_teams = 4 / sizeof(Cached);

template <class Form, class T>
status launch_attention(const attention_plan<T>& plan, const streaming_device& device, cudaStream_t stream,
                        const kernel_options& options) {
  const attention_results<T>& results = plan.results;
  const std::int64_t teams = std::int64_t{results.parts} * plan.batch_teams.value();
  // A small launch takes half of every SM, as `linear` does, so that the next product can start beside it. A larger one spreads evenly.
  const bool fills_sms = teams <= device.sms;
  constexpr int team_bytes = sizeof(typename Form::room);
  // Where runs are short, two blocks of one team hide each other's start.
  const bool has_short_runs =
      plan.may_take_runs && results.capacity <= static_cast<int>(results.section_limit.value())
                                                    << results.section_shift;
  const int block_teams = !fills_sms && !has_short_runs && plan.part_teams.value() % Form::teams == 0 &&
                                  Form::teams * team_bytes <= device.most_bytes
                              ? Form::teams
                              : 1;
  const std::int64_t blocks = fills_sms ? device.sms : teams / block_teams;
  const int most_on_sm = plan.may_take_runs ? busy_teams<typename Form::cached> / block_teams : 32;
  const int spread_bytes = fills_sms ? device.usual_bytes
                                     : device.bytes_for_at_most(static_cast<int>(
                                           min<std::int64_t>(divide_up(blocks, device.sms), most_on_sm)));
  launch_config config = config_for(attention_threads, stream, options);
  config.block.y = block_teams;
  config.shared_bytes = max(spread_bytes, block_teams * team_bytes);
  const status started = launch_blocks(blocks, config, attend_to_part<Form, T>, plan);
  if (!started.ok() || results.parts == 1) return started;

  config = config_for(merging_threads, stream, options);
  int lane_shift = 0;
  while (run_sections << lane_shift < results.parts) ++lane_shift;
  config.grid.y = static_cast<unsigned>(
      divide_up(results.out.heads * Form::head_size / 2 << lane_shift, merging_threads));
  return launch_blocks(results.out.tokens, config, merge_parts<Form::head_size, T>, results, lane_shift);
}

template <class Cached, bool IsAligned, class T>
status launch_for_head_size(const attention_plan<T>& plan, const streaming_device& device,
                            cudaStream_t stream, const kernel_options& options) {
  if (plan.queries.columns == 64)
    return launch_attention<attention_form<T, Cached, 64, IsAligned>>(plan, device, stream, options);
  if (plan.queries.columns == 128)
    return launch_attention<attention_form<T, Cached, 128, IsAligned>>(plan, device, stream, options);
  return launch_attention<attention_form<T, Cached, 256, IsAligned>>(plan, device, stream, options);
}

template <class T>
bool has_short_strides(const cache_shape& shape, const cache_heads<T>& heads) {
  constexpr std::int64_t most = UINT_MAX / sizeof(T);
  return (shape.pages <= 1 || heads.page_stride <= most) &&
         (shape.page_size == 1 || heads.token_stride <= most);
}

template <class T>
cache_side side_of(const cache_heads<T>& heads) {
  constexpr std::uint64_t size = sizeof(T);
  return {reinterpret_cast<const char*>(heads.data), static_cast<unsigned>(heads.page_stride * size),
          static_cast<unsigned>(heads.token_stride * size),
          static_cast<std::int64_t>(heads.head_stride * size), heads.scale};
}

template <class T, class Cached>
status check_attention(const attention_plan<T>& plan, const kv_cache<const Cached>& cache,
                       const workspace& room, std::size_t needed_bytes) {
  const head_matrix<T>& out = plan.results.out;
  const head_matrix<const T>& queries = plan.queries;
  const matrix<float>& logs = plan.results.log_sum_exp;
  const cache_shape& shape = cache.shape;
  const const_integer_matrix& table = plan.page_table.value;
  const matrix<char> used{static_cast<char*>(room.data), 1, static_cast<std::int64_t>(needed_bytes)};
  const status valid = first_error({validate(out), validate(queries), validate(logs), check_cache(cache)});
  if (!valid.ok()) return valid;
  const bool has_logs = logs.data != nullptr || logs.rows != 0 || logs.columns != 0;
  return first_error(
      {require_that(shape.head_size == 64 || shape.head_size == 128 || shape.head_size == 256,
                    "the head size is not 64, 128 or 256"),
       require_that(queries.columns == shape.head_size, "the queries do not have the cache's head size"),
       require_that(queries.heads % shape.heads == 0 && queries.heads <= 4096,
                    "the query heads are not a multiple of the cache's heads, or more than 4,096"),
       require_that(
           out.tokens == queries.tokens && out.heads == queries.heads && out.columns == queries.columns,
           "the output does not have the queries' shape"),
       require_that(queries.rows <= INT_MAX / most_sections, "the queries have 2^25 heads or more"),
       require_that(table.rows == queries.tokens, "the page table does not have a row for each request"),
       require_that(!has_logs || (logs.rows == queries.tokens && logs.columns == queries.heads),
                    "the log-sum-exp does not have a row for each request and a column for each query head"),
       require_that(has_short_strides(shape, cache.keys) && has_short_strides(shape, cache.values),
                    "the cache's pages or tokens are 4 GiB apart or more"),
       require_that(std::isfinite(plan.scale), "the scale is not finite"),
       require_that(room.bytes >= needed_bytes && (room.data != nullptr || needed_bytes == 0),
                    "the workspace is smaller than attention_workspace_bytes says"),
       require_that(needed_bytes == 0 || used.is_in_pieces(16), "the workspace is not aligned to 16 bytes"),
       check_integers(table.first, table.rows, table.columns, table.stride, out, logs, used),
       check_integers(plan.results.lengths.value, 1, queries.tokens, 0, out, logs, used),
       require_that(!overlaps(out, queries, logs, used) && !overlaps(logs, queries, used) &&
                        !overlaps(used, queries) && !overlaps_cache(cache, out, logs, used),
                    "an output or the workspace overlaps another argument")});
}

/// Chooses the blocks' parts, and finds room for their results.
template <class Cached, class T>
void deal_out(attention_plan<T>& plan, const cache_shape& shape, int sms, const workspace& room) {
  attention_results<T>& results = plan.results;
  const section_rule rule(shape, plan.page_table.value.columns);
  results.capacity = rule.capacity;
  results.section_limit = divisor(rule.limit);
  results.section_shift = rule.shift;
  plan.group_teams = divisor(static_cast<std::uint32_t>(divide_up(plan.group, team_heads)));
  plan.part_teams = divisor(static_cast<std::uint32_t>(shape.heads) * plan.group_teams.value());
  plan.batch_teams = divisor(plan.part_teams.value() * static_cast<std::uint32_t>(plan.queries.tokens));
  // Whole runs keep the copies going for longer, and leave less to merge. But where some requests may take sections, many teams are idle,
  // and the others spread evenly only if they fill nearly all the places that an SM allows them.
  const std::int64_t of_run = plan.batch_teams.value(),
                     least_runs =
                         2 * of_run >= 3 * sms ? 1 : divide_up(7 * busy_teams<Cached> * sms, 8 * of_run);
  results.least_for_runs = static_cast<int>((least_runs - 1) * run_sections + 1);
  plan.may_take_runs = rule.sections >= results.least_for_runs;
  results.parts = max(static_cast<int>(divide_up(rule.sections, run_sections)),
                      min(rule.sections, results.least_for_runs - 1));
  results.part_values = static_cast<float*>(room.data);
  if (results.parts > 1)
    results.part_logs = results.part_values + plan.queries.rows * results.parts * shape.head_size;
}

template <class T>
bool has_aligned_heads(const cache_heads<T>& heads) {
  return matrix{heads.data, 0, heads.page_stride | heads.token_stride, heads.head_stride}.is_in_pieces(16);
}

}  // namespace kernels::detail

/// For each request and query head, `softmax(query * keys * scale) * values` over the request's first `lengths[request]` tokens. Token
/// i is in page `page_table(request, i / page size)`. Adjacent query heads share one of the cache's heads.
///
/// A length of 0 or less gives zeros, and a log-sum-exp of -inf. A request whose tokens are not all in pages of the cache gives NaN. If the table
/// and the lengths are both `constant`, the cache is prefetched while the previous kernel ends. A request's result has the
/// same bits whatever the other requests.
template <class T, class Cached>
status paged_attention(const head_matrix<T>& out, const kernels::detail::input_heads<T>& queries,
                       const kv_cache<Cached>& cache, const maybe_constant<const_integer_matrix>& page_table,
                       const maybe_constant<const_integers>& lengths, const workspace& room,
                       cudaStream_t stream, const attention_options& options = {}) {
  using namespace kernels::detail;
  using cached = std::remove_cv_t<Cached>;
  require_cache_for<T, cached>();
  const cache_shape& shape = cache.shape;
  const std::int64_t pages = page_table.value.columns;
  constexpr float log2_of_e = 1.44269504088896F;
  attention_plan<T> plan{
      {out, options.log_sum_exp, lengths},
      queries,
      page_table,
      log2_of_e *
          options.scale.value_or(1 / std::sqrt(static_cast<float>(max<std::int64_t>(shape.head_size, 1))))};
  const status checked = check_attention(
      plan, for_reading(cache), room, attention_workspace_bytes(queries.tokens, queries.heads, shape, pages));
  if (!checked.ok() || out.empty()) return checked;

  streaming_device device;
  if (const status found = device.find(); !found.ok()) return found;
  plan.page_size = divisor(static_cast<std::uint32_t>(shape.page_size));
  plan.group = static_cast<int>(queries.heads / shape.heads);
  plan.keys = side_of(cache.keys);
  plan.values = side_of(cache.values);
  plan.pages = static_cast<unsigned>(shape.pages);
  deal_out<cached>(plan, shape, device.sms, room);
  const bool is_aligned = queries.is_in_pieces(16) && out.is_in_pieces(4) && has_aligned_heads(cache.keys) &&
                          has_aligned_heads(cache.values);
  return is_aligned ? launch_for_head_size<cached, true>(plan, device, stream, options)
                    : launch_for_head_size<cached, false>(plan, device, stream, options);
}

}  // namespace warpwise
