// A chunk of keys and values, on its way from the cache's pages to shared memory.
#pragma once

#include <warpwise/kernels/detail/attention_plan.cuh>

namespace warpwise::kernels::detail {

/// Goes through a team's part of a request. A lane finds where one of its warp's tokens is, and the whole warp copies them.
template <class Form>
class chunk_loader {
  using cached = typename Form::cached;
  using plan_type = attention_plan<typename Form::element>;

 public:
  /// The part ends before token `end`.
  WARPWISE_DEVICE chunk_loader(const plan_type& plan, int request, int head, int end)
      : plan_(plan),
        table_(plan.page_table.value.first.words + ((request * plan.page_table.value.stride) << shift())),
        keys_(plan.keys.data + head * plan.keys.head_stride),
        values_(plan.values.data + head * plan.values.head_stride),
        end_(end) {}

  /// Starts loading the pages' numbers for the chunk from that token on. Loads return in order, so this comes before the copies
  /// of the chunk before, and nothing looks at the numbers until `locate`. Every layer reads the same table, so it stays in L2.
  WARPWISE_DEVICE void look_up(int first) {
    token_ = first + Form::own_warp() * Form::warp_tokens + lane_id() % Form::warp_tokens;
    const int* const entry = table_ + (plan_.page_size.divide(token_) << shift());
    looked_up_ = {load_or(token_ < end_, entry, -1, space::global, l2::evict_last),
                  load_or(token_ < end_ && shift() != 0, entry + 1, 0, space::global, l2::evict_last)};
  }

  /// Makes that chunk the one to be copied.
  WARPWISE_DEVICE void locate() {
    const unsigned page = looked_up_[0],
                   in_page = token_ - plan_.page_size.divide(token_) * plan_.page_size.value();
    const bool exists = page < plan_.pages && looked_up_[1] == 0;
    lacks_page_ |= !exists && token_ < end_;
    const auto in = [&](const char* head, const cache_side& side) {
      const char* const own =
          head + std::uint64_t{page} * side.page_stride + std::uint64_t{in_page} * side.token_stride;
      return exists ? reinterpret_cast<const cached*>(own) : nullptr;
    };
    key_ = in(keys_, plan_.keys);
    value_ = in(values_, plan_.values);
  }

  /// Whether one of the lane's tokens so far is in no page of the cache.
  WARPWISE_DEVICE bool lacks_page() const { return lacks_page_; }

  WARPWISE_DEVICE void prefetch_keys() const { prefetch_head(key_); }
  WARPWISE_DEVICE void prefetch_values() const { prefetch_head(value_); }

  /// Each starts a batch of copies.
  WARPWISE_DEVICE void load_keys() const {
    copy(key_, [](int token, int piece) {
      return &Form::shared()
                  .keys[token / 8][piece / 4][Form::own_warp() * warp_size + token % 8 * 4 + piece % 4];
    });
  }
  WARPWISE_DEVICE void load_values() const {
    copy(value_, [](int token, int piece) {
      return &Form::shared().values[Form::own_warp() * Form::warp_tokens + token][piece];
    });
  }

 private:
  /// Memory is a few percent faster if an instruction asks for whole lines of 128 bytes.
  static constexpr int line_pieces = 8, head_pieces = Form::head_size / Form::piece,
                       token_lanes = min(head_pieces, line_pieces);

  WARPWISE_DEVICE int shift() const { return plan_.page_table.value.first.is_wide ? 1 : 0; }

  WARPWISE_DEVICE static void prefetch_head(const cached* head) {
    const int own = lane_id() / Form::warp_tokens * line_pieces * Form::piece;
    if (head != nullptr && own < Form::head_size) prefetch(head + own);
  }

  /// More than a head would be another team's, and might leave L2 before that team comes to it.
  WARPWISE_DEVICE static auto prefetch_of_head() {
    if constexpr (Form::head_size * sizeof(cached) >= 256) {
      return l2::prefetch_256;
    } else {
      return l2::prefetch_128;
    }
  }

  /// A token that is not there gives zeros, since a weight of 0 would not cancel a NaN.
  template <class Place>
  WARPWISE_DEVICE void copy(const cached* own_head, Place place_of) const {
    WARPWISE_UNROLL
    for (int first = 0; first < Form::warp_tokens; first += warp_size / token_lanes) {
      const int token = first + lane_id() / token_lanes;
      const cached* const head = shuffle(warp{}, own_head, token);
      WARPWISE_UNROLL
      for (int line = 0; line < head_pieces; line += token_lanes) {
        const int piece = line + lane_id() % token_lanes;
        const cached* const from = head + piece * Form::piece;
        if constexpr (Form::is_aligned) {
          copy_async_or_zero(head != nullptr, thread{}, place_of(token, piece), from, bytes<16>, aligned<16>,
                             prefetch_of_head());
        } else {
          *place_of(token, piece) = load_vec_or<Form::piece>(head != nullptr, from, cached{}, space::global,
                                                             aligned<sizeof(cached)>);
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
  vec<int, 2> looked_up_{};
  /// They are null if the token is not there.
  const cached* key_ = nullptr;
  const cached* value_ = nullptr;
  bool lacks_page_ = false;
};

}  // namespace warpwise::kernels::detail
