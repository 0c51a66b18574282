// The two kernels of `paged_attention`. <warpwise/kernels/detail/attention_plan.cuh> says how their work is dealt out.
#pragma once

#include <warpwise/kernels/detail/attention_chunks.cuh>
#include <warpwise/kernels/detail/attention_sums.cuh>

namespace warpwise::kernels::detail {

template <class Form>
WARPWISE_DEVICE float scale_of(const cache_side& side) {
  return is_fp8<typename Form::cached> ? load_or(side.scale != nullptr, side.scale, 1.0F, space::global)
                                       : 1.0F;
}

template <class Form, class T>
__global__ void __launch_bounds__(attention_threads, Form::head_size > 128 || !Form::is_aligned ? 3 : 4)
    attend_to_section(const __grid_constant__ attention_plan<T> plan) {
  dependency_trigger();
  const attention_results<T>& results = plan.results;
  const bool is_constant = plan.page_table.is_constant && results.lengths.is_constant;
  if (!is_constant) dependency_wait();
  const int request = static_cast<int>(plan.request_blocks.divide(blockIdx.x));
  const unsigned of_request = blockIdx.x - request * plan.request_blocks.value();
  const int section = static_cast<int>(plan.section_blocks.divide(of_request));
  const unsigned of_section = of_request - section * plan.section_blocks.value();
  const int cache_head = static_cast<int>(plan.group_blocks.divide(of_section));
  const int in_group = (of_section - cache_head * plan.group_blocks.value()) * block_heads + lane_id() / 4;
  const int head = cache_head * plan.group + in_group;
  const int length = request < plan.queries.tokens ? results.load_length(request) : -1;
  const request_cut cut = results.cut(length);
  if (length < 0 || section >= cut.sections) return dependency_wait();

  const int first = section * cut.section_tokens,
            end = min(first + cut.section_tokens, min(length, results.capacity));
  chunk_loader<Form> loader(plan, request, cache_head, end);
  loader.look_up(first);
  loader.locate();
  // The previous kernel writes the newest token, so the cache can only be prefetched.
  if (is_constant) loader.prefetch_chunk();
  if (first + Form::chunk_tokens < end) loader.look_up(first + Form::chunk_tokens);
  // The lanes that have no head repeat the last, and write nothing.
  const T* const own_query =
      plan.queries.head(request, cache_head * plan.group + min(in_group, plan.group - 1));
  const std::int64_t own_section = results.first_section(request, head) + section;
  float* const own_results = results.section_results + own_section * Form::head_size;
  dependency_wait(own_query, own_results);

  loader.load_keys();
  const lane_query<Form> query(own_query);
  const float key_scale = scale_of<Form>(plan.keys), value_scale = scale_of<Form>(plan.values);
  loader.load_values();
  running_sums<Form> sums;
  for (int start = first;; start += Form::chunk_tokens) {
    const bool has_more = start + Form::chunk_tokens < end;
    const bool is_valid = length <= results.capacity && !any(warp{}, loader.lacks_page());
    wait_async<1>(thread{});
    const lane_scores<Form> products = query.multiply_keys();
    if (has_more) {
      loader.locate();
      loader.look_up(start + 2 * Form::chunk_tokens);
      loader.load_keys();
    } else {
      commit_async();
    }
    sums.weigh(products, plan.scale * key_scale, end - start, is_valid);
    wait_async<1>(block<attention_threads>{});
    sums.add_values();
    if (!has_more) break;
    sync(block<attention_threads>{});
    loader.load_values();
  }

  if (in_group >= plan.group) return;
  if (cut.sections == 1) {
    T* const to = results.out.head(request, head);
    const float log2_total = sums.finish(value_scale, [&](int column, const vec<float, 2>& pair) {
      store(to + column, convert<T>(pair), space::global, aligned<(Form::is_aligned ? 2 : 1) * sizeof(T)>);
    });
    results.store_log(threadIdx.x % 4 == 0 && Form::own_warp() == 0, request, head, log2_total);
  } else {
    const float log2_total = sums.finish(value_scale, [&](int column, const vec<float, 2>& pair) {
      store(own_results + column, pair, space::global);
    });
    store_if(threadIdx.x % 4 == 0 && Form::own_warp() == 0, results.section_logs + own_section, log2_total,
             space::global);
  }
}

inline constexpr int merging_threads = 128;

/// A warp merges 64 columns of one head.
template <int HeadSize, class T>
__global__ void __launch_bounds__(merging_threads, 8)
    merge_sections(const __grid_constant__ attention_results<T> results, bool triggers_early) {
  static_assert(most_sections == 2 * warp_size);
  if (triggers_early) dependency_trigger();
  if (!results.lengths.is_constant) dependency_wait();
  const int request = static_cast<int>(blockIdx.x),
            pair = static_cast<int>(blockIdx.y * merging_threads + threadIdx.x);
  const int head = pair / (HeadSize / 2), column = pair % (HeadSize / 2) * 2;
  const int sections = results.cut(results.load_length(request)).sections;
  const float* const logs = results.section_logs + results.first_section(request, head) + lane_id();
  const float* parts = results.section_results + results.first_section(request, head) * HeadSize + column;
  T* const to = results.out.head(request, head) + column;
  dependency_wait(sections, logs, parts, to);
  dependency_trigger();
  if (sections == 1 || head >= results.out.heads) return;

  constexpr int at_once = 16;
  vec<float, 2> some[at_once];
  const auto load_some = [&](int count) {
    WARPWISE_UNROLL
    for (int i = 0; i < at_once; ++i)
      some[i] = load_vec_or<2>(i < count, parts + i * HeadSize, 0.0F, space::global);
  };
  const vec<float, 2> own_logs{
      load_or(lane_id() < sections, logs, -INFINITY, space::global),
      load_or(lane_id() + warp_size < sections, logs + warp_size, -INFINITY, space::global)};
  load_some(sections);
  const float maximum = reduce(warp{}, fmaxf(fmaxf(own_logs[0], own_logs[1]), least_score), op::max);
  const vec<float, 2> weights{approximate_exp2(own_logs[0] - maximum),
                              approximate_exp2(own_logs[1] - maximum)};
  vec<float, 2> sums{};
  float total = 0;
  WARPWISE_NO_UNROLL
  for (int first = 0;;) {
    WARPWISE_UNROLL
    for (int i = 0; i < at_once; ++i) {
      const float weight =
          shuffle(warp{}, first < warp_size ? weights[0] : weights[1], first % warp_size + i);
      total += weight;
      sums = fma(some[i], weight, sums);
    }
    first += at_once;
    if (first >= sections) break;
    parts += at_once * HeadSize;
    load_some(sections - first);
  }
  store(to, convert<T>(sums * (total == 0 ? 0 : approximate_reciprocal(total))), space::global,
        aligned<sizeof(T)>);
  results.store_log(column == 0, request, head, maximum + __log2f(total));
}

}  // namespace warpwise::kernels::detail
