// Lets a verb take a cooperative-groups tile or block, without including that library.
#pragma once

#include <warpwise/group/group.cuh>

namespace warpwise::detail {

template <class Group, class = void>
inline constexpr bool is_cooperative_group = false;
template <class Group>
inline constexpr bool is_cooperative_group<Group, void_t<decltype(declval<const Group&>().thread_rank()),
                                                         decltype(declval<const Group&>().size())>> = true;

template <class Group>
inline constexpr bool is_adaptable_group = is_group<Group> || is_cooperative_group<Group>;

// A tile's size is a constant expression, and a block's is not.
template <class Group, class = void>
inline constexpr int cooperative_group_size = dynamic_size;
template <class Group>
inline constexpr int cooperative_group_size<Group, void_t<group_base<static_cast<int>(Group::size())>>> =
    static_cast<int>(Group::size());

template <class Group>
struct adapted_group : group_base<cooperative_group_size<Group>> {
  const Group& group;

  WARPWISE_DEVICE int rank() const { return static_cast<int>(group.thread_rank()); }
  WARPWISE_DEVICE int size() const { return static_cast<int>(group.size()); }
  WARPWISE_DEVICE void sync() const { group.sync(); }
};

/// `group` with this library's interface. The result may refer to `group`.
template <class Group>
WARPWISE_DEVICE auto adapt(const Group& group) {
  if constexpr (has_scratch<Group>) {
    return static_cast<const typename Group::plain_group&>(group);
  } else if constexpr (is_group<Group>) {
    return group;
  } else {
    return adapted_group<Group>{{}, group};
  }
}

}  // namespace warpwise::detail
