// Finding where the largest or the least value is.
#pragma once

#include <warpwise/collective/reduce.cuh>

namespace warpwise {

/// A value, and where it came from.
template <class T, class Index = int>
struct indexed {
  T value;      ///< What is compared.
  Index index;  ///< The lowest wins a tie.
};

template <class T, class Index>
struct is_bit_copyable<indexed<T, Index>> : is_bit_copyable<T> {};

namespace detail {

/// Op on the values, and on a tie the lower index.
template <class Op>
struct with_index {
  using own_route = void;

  template <class T>
  WARPWISE_DEVICE static auto key(T value) {
    static_assert(is_integer<T> || (is_float<T> && !float_layout<T>::is_pair),
                  "warpwise: arg_max and arg_min take one integer or float");
    if constexpr (is_integer<T>) {
      return value;
    } else {
      return key_for<Op>(value);
    }
  }

  template <class T, class Index>
  WARPWISE_DEVICE indexed<T, Index> operator()(const indexed<T, Index>& a, const indexed<T, Index>& b) const {
    const auto x = key(a.value), y = key(b.value);
    return choose(((x == y) & (b.index < a.index)) | (Op::is_max ? x < y : y < x), b, a);
  }

  template <class Group, class T, class Index>
  WARPWISE_DEVICE indexed<T, Index> reduce(const Group& group, const indexed<T, Index>& own) const {
    static_assert(is_integer<Index>, "warpwise: an index is an integer");
    if constexpr (uses_redux<Group, T, Op>()) {
      const auto best = redux_integer<Op::on_integers>(group.callers(), key(own.value));
      const Index index = redux_integer<operation::min>(
          group.callers(), key(own.value) == best ? own.index : identity<Index>(op::min));
      if constexpr (is_integer<T>) {
        return {best, index};
      } else {
        return {from_ordered_key<T>(best), index};
      }
    } else {
      return reduce_by_shuffles(group, own, *this);
    }
  }
};

template <class T, class Index, class Op>
inline constexpr bool is_known_operation<indexed<T, Index>, with_index<Op>> = true;

// Two NaNs with one index would tie.
template <class T, class Index, class Op>
inline constexpr bool commutes<indexed<T, Index>, with_index<Op>> = is_integer<T>;

template <class T, class Index, class Op>
struct neutral_of<indexed<T, Index>, with_index<Op>> {
  WARPWISE_DEVICE static indexed<T, Index> get() {
    return {neutral<T, true>(Op{}), identity<Index>(op::min)};
  }
};

}  // namespace detail

/// The largest `value` as `op::max` ranks them, and its `index`; on a tie the lowest. NaN wins only among NaNs.
/// Scratch is for `indexed<T, Index>`. A warp takes two `redux` from sm_80.
template <class Group, class T, class Index, class... Scratch, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE indexed<T, Index> arg_max(const Group& group, T value, Index index, Scratch&... storage) {
  return warpwise::reduce(group, indexed<T, Index>{value, index},
                          detail::with_index<detail::builtin<detail::operation::max>>{}, storage...);
}

/// The same for the least.
template <class Group, class T, class Index, class... Scratch, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE indexed<T, Index> arg_min(const Group& group, T value, Index index, Scratch&... storage) {
  return warpwise::reduce(group, indexed<T, Index>{value, index},
                          detail::with_index<detail::builtin<detail::operation::min>>{}, storage...);
}

}  // namespace warpwise
