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
__global__ void __launch_bounds__(Form::teams* attention_threads, Form::head_size > 128 ? 2
                                                                  : Form::is_aligned    ? 4 / Form::teams
                                                                                        : 3)
    attend_to_part(const __grid_constant__ attention_plan<T> plan) {
  dependency_trigger();
  const attention_results<T>& results = plan.results;
  const bool is_constant = plan.page_table.is_constant && results.lengths.is_constant;
  if (!is_constant) dependency_wait();
  // The later parts come last, since many of them do not exist where the page table is wider than the requests.
  const unsigned team = blockIdx.x * blockDim.y + threadIdx.y;
  const int part = static_cast<int>(plan.batch_teams.divide(team));
  const unsigned of_batch = team - part * plan.batch_teams.value();
  const int request = static_cast<int>(plan.part_teams.divide(of_batch));
  const unsigned of_part = of_batch - request * plan.part_teams.value();
  const int cache_head = static_cast<int>(plan.group_teams.divide(of_part));
  const int in_group = (of_part - cache_head * plan.group_teams.value()) * team_heads + lane_id() / 4;
  const int head = cache_head * plan.group + in_group;
  // The lanes that have no head repeat the last, and write nothing.
  const T* const own_query =
      plan.queries.head(request, cache_head * plan.group + min(in_group, plan.group - 1));
  if (Form::own_warp() == 0) prefetch(own_query + lane_id() % 4 * (Form::head_size / 4));
  const int length = results.load_length(request);
  const request_cut cut = results.cut(length);
  if (part >= cut.parts) return dependency_wait();

  const int first = part * cut.part_tokens, end = min(first + cut.part_tokens, min(length, results.capacity));
  chunk_loader<Form> loader(plan, request, cache_head, end);
  loader.look_up(first);
  loader.locate();
  // The previous kernel writes the newest token, so the cache can only be prefetched.
  if (is_constant) {
    loader.prefetch_keys();
    loader.prefetch_values();
  }
  if (first + Form::chunk_tokens < end) loader.look_up(first + Form::chunk_tokens);
  // The first blocks start early, and memory is idle until their wait ends. More than this would hold up the previous kernel.
  if (is_constant && part == 0 && first + Form::chunk_tokens < end) {
    chunk_loader<Form> ahead = loader;
    ahead.locate();
    ahead.prefetch_keys();
  }
  float* const own_values =
      results.part_values + (results.first_part(request, head) + part) * Form::head_size;
  dependency_wait(own_query, own_values);

  loader.load_keys();
  const lane_query<Form> query(own_query);
  const float key_scale = scale_of<Form>(plan.keys), value_scale = scale_of<Form>(plan.values);
  loader.load_values();
  running_sums<Form> sums;
  joined_parts<2 * running_sums<Form>::pairs> run;
  for (int start = first, section_end = first + cut.section_tokens;; start += Form::chunk_tokens) {
    const bool has_more = start + Form::chunk_tokens < end;
    const bool is_valid = length <= results.capacity && !any(warp{}, loader.lacks_page());
    wait_async<1>(warp{});
    const lane_scores<Form> products = query.multiply_keys();
    if (has_more) {
      loader.locate();
      loader.look_up(start + 2 * Form::chunk_tokens);
      sync(warp{});
      loader.load_keys();
      // Their room is not free yet, and memory would have too little to do until it is.
      loader.prefetch_values();
    } else {
      commit_async();
    }
    sums.weigh(products, plan.scale * key_scale, end - start, is_valid);
    wait_async<1>(block{});
    sums.add_values();
    if (!has_more) break;
    sync(block{});
    loader.load_values();
    if (start + Form::chunk_tokens == section_end) {
      run.add(sums.result(value_scale));
      sums = {};
      section_end += cut.section_tokens;
    }
  }

  if (in_group >= plan.group) return;
  run.add(sums.result(value_scale));
  const auto [values, log2_weight] = run.result();
  const auto pairs = reinterpret<vec<vec<float, 2>, running_sums<Form>::pairs>>(values);
  const bool writes_log = threadIdx.x % 4 == 0 && Form::own_warp() == 0;
  if (cut.parts == 1) {
    T* const to = results.out.head(request, head);
    WARPWISE_UNROLL
    for (int i = 0; i < pairs.size(); ++i)
      store(to + sums.column_of_pair(i), convert<T>(pairs[i]), space::global,
            aligned<(Form::is_aligned ? 2 : 1) * sizeof(T)>);
    results.store_log(writes_log, request, head, log2_weight);
  } else {
    // The stream of keys and values would push these out of L2, and writing them to memory would hold that stream up.
    WARPWISE_UNROLL
    for (int i = 0; i < pairs.size(); ++i)
      store(own_values + sums.column_of_pair(i), pairs[i], space::global, l2::evict_last);
    // No register is free to hold this number during the loop.
    const std::size_t own_part = static_cast<std::size_t>(own_values - results.part_values) / Form::head_size;
    store_if(writes_log, results.part_logs + own_part, log2_weight, space::global, l2::evict_last);
  }
}

inline constexpr int merging_threads = 128;

/// Up to 2^lane_shift adjacent lanes merge two columns of one head. Each joins eight parts, which are a run's sections or all the runs.
template <int HeadSize, class T>
__global__ void __launch_bounds__(merging_threads, 8)
    merge_parts(const __grid_constant__ attention_results<T> results, int lane_shift) {
  static_assert(most_sections <= run_sections * run_sections);
  dependency_trigger();
  if (!results.lengths.is_constant) dependency_wait();
  const int request = static_cast<int>(blockIdx.x),
            thread = static_cast<int>(blockIdx.y * merging_threads + threadIdx.x);
  const int pair = thread >> lane_shift, rank = thread - (pair << lane_shift);
  const int head = pair / (HeadSize / 2), column = pair % (HeadSize / 2) * 2;
  const int parts = results.cut(results.load_length(request)).parts, left = parts - rank * run_sections;
  const std::int64_t first = results.first_part(request, head) + rank * run_sections;
  const float* const logs = results.part_logs + first;
  const float* const values = results.part_values + first * HeadSize + column;
  T* const to = results.out.head(request, head) + column;
  dependency_wait(left, logs, values, to);
  if (parts == 1 || head >= results.out.heads) return;

  // These loads release the parts' hold on L2.
  attended_part<2> own[run_sections];
  WARPWISE_UNROLL
  for (int i = 0; i < run_sections; ++i)
    own[i] = {load_vec_or<2>(i < left, values + i * HeadSize, 0.0F, space::global, l2::evict_first),
              load_or(i < left, logs + i, -INFINITY, space::global, l2::evict_first)};
  joined_parts<2> of_lane, all;
  WARPWISE_UNROLL
  for (int i = 0; i < run_sections; ++i) {
    if (i == run_sections / 2 && parts <= i) break;
    of_lane.add(own[i]);
  }
  attended_part<2> merged = of_lane.result();
  if (parts > run_sections) {
    WARPWISE_NO_UNROLL
    for (int i = 0; i * run_sections < parts; i += 2) {
      all.add(shuffle(warp{}, merged, lane_id() - rank + i));
      all.add(shuffle(warp{}, merged, lane_id() - rank + i + 1));
    }
    merged = all.result();
  }
  if (rank != 0) return;
  store(to, convert<T>(merged.values), space::global, aligned<sizeof(T)>);
  results.store_log(column == 0, request, head, merged.log2_weight);
}

}  // namespace warpwise::kernels::detail
