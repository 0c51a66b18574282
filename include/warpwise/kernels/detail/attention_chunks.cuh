// A chunk of keys and values, on its way from the cache's pages to shared memory.
#pragma once

#include <warpwise/kernels/detail/attention_plan.cuh>

namespace warpwise::kernels::detail {

/// Follows a lane's tokens through a block's part of a request.
template <class Form>
class chunk_loader {
  using cached = typename Form::cached;
  using plan_type = attention_plan<typename Form::element>;

 public:
  /// The part ends before token `end`.
  WARPWISE_DEVICE chunk_loader(const plan_type& plan, int request, int head, int end)
      : plan_(plan),
        table_(plan.page_table.value.first.words + ((request * plan.page_table.value.stride) << shift())),
        keys_(plan.keys.data + head * plan.keys.head_stride + lane_id() % 4 * 16),
        values_(plan.values.data + head * plan.values.head_stride + lane_id() % 4 * 16),
        end_(end) {}

  /// Starts loading the pages' numbers for the chunk from that token on. Loads return in order, so this comes before the copies
  /// of the chunk before, and nothing looks at the numbers until `locate`.
  WARPWISE_DEVICE void look_up(int first) {
    token_ = first + Form::own_warp() * Form::warp_tokens + lane_id() / 4;
    WARPWISE_UNROLL
    for (int i = 0; i < Form::lane_tokens; ++i) {
      const int token = token_ + 8 * i;
      const int* const entry = table_ + (plan_.page_size.divide(token) << shift());
      looked_up_[i] = {load_or(token < end_, entry, -1, space::global),
                       load_or(token < end_ && shift() != 0, entry + 1, 0, space::global)};
    }
  }

  /// Makes that chunk the one to be copied.
  WARPWISE_DEVICE void locate() {
    WARPWISE_UNROLL
    for (int i = 0; i < Form::lane_tokens; ++i) {
      const unsigned token = token_ + 8 * i, page = looked_up_[i][0];
      const unsigned in_page = token - plan_.page_size.divide(token) * plan_.page_size.value();
      exists_[i] = page < plan_.pages && looked_up_[i][1] == 0;
      lacks_page_ |= !exists_[i] && static_cast<int>(token) < end_;
      const auto in = [&](const cache_side& side) {
        return std::uint64_t{page} * side.page_stride + std::uint64_t{in_page} * side.token_stride;
      };
      key_[i] = reinterpret_cast<const cached*>(keys_ + in(plan_.keys));
      value_[i] = reinterpret_cast<const cached*>(values_ + in(plan_.values));
    }
  }

  /// Whether one of the lane's tokens so far is in no page of the cache.
  WARPWISE_DEVICE bool lacks_page() const { return lacks_page_; }

  WARPWISE_DEVICE void prefetch_chunk() const {
    constexpr int line = 128 / sizeof(cached);
    const int own = lane_id() % 4 * line;
    WARPWISE_UNROLL
    for (int i = 0; i < Form::lane_tokens; ++i) {
      if (!exists_[i] || own >= Form::head_size) continue;
      prefetch(key_[i] + own);
      prefetch(value_[i] + own);
    }
  }

  /// Each starts a batch of copies.
  WARPWISE_DEVICE void load_keys() const {
    copy(key_, [](int i, int piece) { return &Form::shared().keys[i][piece][threadIdx.x]; });
  }
  WARPWISE_DEVICE void load_values() const {
    copy(value_, [](int i, int piece) {
      return &Form::shared().values[Form::own_warp() * Form::warp_tokens + lane_id() / 4 + 8 * i]
                                   [4 * piece + lane_id() % 4];
    });
  }

 private:
  WARPWISE_DEVICE int shift() const { return plan_.page_table.value.first.is_wide ? 1 : 0; }

  /// More than a head would be another block's, and might leave L2 before that block comes to it.
  WARPWISE_DEVICE static auto prefetch_of_head() {
    if constexpr (Form::head_size * sizeof(cached) >= 256) {
      return l2::prefetch_256;
    } else {
      return l2::prefetch_128;
    }
  }

  /// A token that is not there gives zeros, since a weight of 0 would not cancel a NaN.
  template <class Place>
  WARPWISE_DEVICE void copy(const cached* const (&heads)[Form::lane_tokens], Place place_of) const {
    WARPWISE_UNROLL
    for (int i = 0; i < Form::lane_tokens; ++i) {
      WARPWISE_UNROLL
      for (int piece = 0; piece < Form::pieces; ++piece) {
        const cached* const from = heads[i] + 4 * piece * Form::piece;
        if constexpr (Form::is_aligned) {
          copy_async_or_zero(exists_[i], thread{}, place_of(i, piece), from, bytes<16>, aligned<16>,
                             prefetch_of_head());
        } else {
          *place_of(i, piece) =
              load_vec_or<Form::piece>(exists_[i], from, cached{}, space::global, aligned<sizeof(cached)>);
        }
      }
    }
    commit_async();
  }

  const plan_type& plan_;
  const int* table_;
  const char* keys_;
  const char* values_;
  int end_;
  int token_ = 0;
  /// The lower and the upper half of a page's number.
  vec<int, 2> looked_up_[Form::lane_tokens];
  const cached* key_[Form::lane_tokens];
  const cached* value_[Form::lane_tokens];
  bool exists_[Form::lane_tokens];
  bool lacks_page_ = false;
};

}  // namespace warpwise::kernels::detail
