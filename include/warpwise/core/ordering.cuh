// Orders and scopes. An order cannot be named without the scope that it reaches.
#pragma once

#include <warpwise/core/options.cuh>

namespace warpwise {

/// The threads with which an access is atomic, and which it can order.
enum class scope { thread, block, cluster, device, system };

namespace detail {

enum class order { none, relaxed, acquire, release, acq_rel, seq_cst };

/// A kind of option. Its value is an order and a scope together.
enum class ordering : int {};
inline constexpr int scope_count = 5;

template <order Order, scope Scope>
using ordering_option = option<ordering, static_cast<int>(Order) * scope_count + static_cast<int>(Scope)>;

/// What an instruction can do to combine two values. See `op`.
enum class operation { sum, min, max, min_nan, max_nan, bit_and, bit_or, bit_xor };

}  // namespace detail

/// Atomic, and orders nothing.
template <scope Scope>
WARPWISE_TAG detail::ordering_option<detail::order::relaxed, Scope> relaxed{};
/// What the caller does afterwards comes after all that preceded the release that it reads.
template <scope Scope>
WARPWISE_TAG detail::ordering_option<detail::order::acquire, Scope> acquire{};
/// Publishes what the caller has done, and what it has synced with.
template <scope Scope>
WARPWISE_TAG detail::ordering_option<detail::order::release, Scope> release{};
/// Both `acquire` and `release`, for a fence or a read-modify-write.
template <scope Scope>
WARPWISE_TAG detail::ordering_option<detail::order::acq_rel, Scope> acq_rel{};
/// Also keeps a store before a later load.
template <scope Scope>
WARPWISE_TAG detail::ordering_option<detail::order::seq_cst, Scope> seq_cst{};

}  // namespace warpwise
