// A barrier that separates arriving from waiting, as std::barrier does.
#pragma once

#include <warpwise/collective/scratch.cuh>
#include <warpwise/memory/transfer.cuh>
#include <warpwise/sync/barrier_word.cuh>
#include <warpwise/sync/wait_limits.cuh>

namespace warpwise {

/// Names the phase in which a thread arrived.
struct barrier_token {
  detail::uint64_t bits;  ///< Only its barrier can read these.
};

/// Follows a barrier's phases for a thread that waits for each in turn. It starts at the first.
class phase {
 public:
  constexpr phase() = default;

  /// Its first wait passes at once, as a producer's must on buffers that are still empty.
  WARPWISE_HOST_DEVICE static constexpr phase before_first() { return phase().next(); }

  /// 0 for the first phase, then 1, 0 and so on.
  WARPWISE_HOST_DEVICE constexpr unsigned parity() const { return parity_; }
  /// The phase after this one.
  WARPWISE_HOST_DEVICE constexpr phase next() const {
    phase later;
    later.parity_ = parity_ ^ 1;
    return later;
  }

 private:
  unsigned parity_ = 0;
};

/// A barrier's default completion function.
struct no_completion {
  /// Does nothing.
  WARPWISE_HOST_DEVICE constexpr void operator()() const {}
};

/// Where a `barrier` lives.
enum class barrier_memory { shared, global };

namespace detail {

/// Raw bytes, so that the barrier's constructor stays trivial. None for an empty function.
template <class Function, bool Empty = __is_empty(Function)>
struct stored_function {
  alignas(Function) unsigned char bytes[sizeof(Function)];
  WARPWISE_HOST_DEVICE void* place() { return bytes; }
};

template <class Function>
struct stored_function<Function, true> {
  WARPWISE_HOST_DEVICE void* place() { return this; }
};

}  // namespace detail

/// An arrival releases, and a wait acquires, at Scope. The last thread to arrive in a phase runs Completion before any
/// wait ends. In shared memory and without a completion it is an mbarrier from sm_80; otherwise it uses atomics.
template <scope Scope, class Completion = no_completion,
          barrier_memory Memory = (Scope >= scope::device ? barrier_memory::global : barrier_memory::shared)>
class barrier : detail::stored_function<Completion> {
  static_assert(Scope < scope::device || Memory == barrier_memory::global,
                "warpwise: a device or system barrier lives in global memory");
  static_assert(is_bit_copyable_v<Completion>, "warpwise: a completion function must be trivially copyable");

 public:
  /// It lives in shared memory.
  static constexpr bool is_shared = Memory == barrier_memory::shared && Scope != scope::thread;
  /// It is an mbarrier where the target has them.
  static constexpr bool can_be_native = is_shared && detail::is_same<Completion, no_completion>;
  /// It is an mbarrier on this target.
  static constexpr bool is_native =
      can_be_native && (Scope == scope::block ? target::has_mbarrier : target::has_cluster);

  barrier() = default;
  barrier(const barrier&) = delete;
  barrier& operator=(const barrier&) = delete;

  /// The most arrivals in a phase.
  WARPWISE_HOST_DEVICE static constexpr int max() { return (1 << 20) - 1; }

  /// One thread calls it, on the device or, for global memory that it can reach, the host. It orders nothing.
  WARPWISE_CALLS_EITHER_SIDE
  WARPWISE_HOST_DEVICE void init(int count, Completion completion = Completion()) {
    if constexpr (Scope == scope::cluster && is_shared) detail::require_clusters<Completion>();
    assert_count(count);
    if constexpr (!__is_empty(Completion))
      WARPWISE_DETAIL_MEMCPY(this->place(), static_cast<void*>(&completion), sizeof completion);
    word::init(&word_, count);
  }

  /// One thread calls it after all use, before the bytes are used for anything else.
  WARPWISE_CALLS_EITHER_SIDE
  WARPWISE_HOST_DEVICE void invalidate() { word::invalidate(&word_); }

  /// Counts `count` arrivals, and does not wait.
  WARPWISE_HOST_DEVICE barrier_token arrive(int count = 1) { return count_down<false>(count); }

  /// Arrives, and is not expected in later phases.
  WARPWISE_HOST_DEVICE void arrive_and_drop() { count_down<true>(1); }

  /// `wait(arrive())`.
  WARPWISE_HOST_DEVICE void arrive_and_wait() { wait(arrive()); }

  /// Waits until the token's phase is over, which must be this phase or the last. With `timeout_ns` or `cancel_if`, it
  /// returns how the wait ended, and may be called again.
  template <class... Limits>
  WARPWISE_HOST_DEVICE auto wait(barrier_token token, const Limits&... limits) {
    return result<Limits...>(wait_for(token.bits, limits...));
  }

  /// The same for the phase that `next` names, which it then moves on.
  template <class... Limits>
  WARPWISE_HOST_DEVICE auto wait(phase& next, const Limits&... limits) {
    const wait_status status = wait_for(next.parity(), limits...);
    if (status == wait_status::ready) next = next.next();
    return result<Limits...>(status);
  }

  /// Like `wait`, but it looks only once.
  WARPWISE_CALLS_EITHER_SIDE
  [[nodiscard]] WARPWISE_HOST_DEVICE bool try_wait(barrier_token token) {
    return word::template is_over<false>(&word_, token.bits);
  }

  /// The same for the phase that `next` names, which moves on if that is over.
  WARPWISE_CALLS_EITHER_SIDE
  [[nodiscard]] WARPWISE_HOST_DEVICE bool try_wait(phase& next) {
    const bool over = word::template is_over<false>(&word_, next.parity());
    if (over) next = next.next();
    return over;
  }

  /// Arrives at the same barrier in another block of the cluster. Only that block can wait for it.
  WARPWISE_DEVICE void arrive_in_block(int rank, int count = 1) {
    static_assert(
        can_be_native && Scope == scope::cluster,
        "warpwise: arrive_in_block needs a shared barrier<scope::cluster> with no completion function");
    detail::require_clusters<Completion>();
    assert_count(count);
    isa::arrive_in_block(&word_, rank, count);
  }

  /// The phase also waits for this many bytes from bulk copies that you start yourself; `load_bulk` announces its own.
  /// Call it before the phase's last arrival.
  WARPWISE_DEVICE void expect_bytes(int count) {
    require_byte_counts();
    isa::expect_bytes(&word_, count);
  }

  /// `expect_bytes` and `arrive` in one instruction.
  WARPWISE_DEVICE barrier_token arrive_expecting_bytes(int count) {
    require_byte_counts();
    return {isa::arrive_expecting<Scope == scope::cluster>(&word_, count)};
  }

  /// The mbarrier, for other libraries' instructions.
  WARPWISE_DEVICE detail::uint64_t* native_handle() {
    static_assert(can_be_native,
                  "warpwise: native_handle needs a shared barrier with no completion function");
    static_assert(is_native || !can_be_native || !WARPWISE_DEVICE_PASS,
                  "warpwise: native_handle needs sm_80");
    return &word_;
  }

 private:
  using word =
      detail::conditional<is_native, detail::hardware_barrier<Scope>,
                          detail::software_barrier<Scope, is_shared ? detail::address_space::shared
                                                                    : detail::address_space::global>>;

  WARPWISE_HOST_DEVICE static void assert_count(int count) {
    WARPWISE_DETAIL_ASSERT(count >= 1 && count <= max(), "a barrier cannot count %d arrivals", count);
  }

  WARPWISE_HOST_DEVICE static constexpr void require_byte_counts() {
    static_assert(can_be_native, "warpwise: byte counts need a shared barrier with no completion function");
    static_assert(target::has_bulk_copy || !can_be_native || !WARPWISE_DEVICE_PASS,
                  "warpwise: byte counts need sm_90");
  }

  struct run_completion {
    barrier& owner;
    WARPWISE_CALLS_EITHER_SIDE
    WARPWISE_HOST_DEVICE void operator()() const { (*static_cast<Completion*>(owner.place()))(); }
  };

  WARPWISE_CALLS_EITHER_SIDE
  template <bool Drop>
  WARPWISE_HOST_DEVICE barrier_token count_down(int count) {
    assert_count(count);
    return barrier_token{word::template arrive<Drop>(&word_, count, run_completion{*this})};
  }

  // An mbarrier may sleep for a long time in one look, which would overrun a limit.
  template <class Name, bool MaySleep>
  struct look {
    detail::uint64_t* bits;
    Name phase;
    WARPWISE_CALLS_EITHER_SIDE
    WARPWISE_HOST_DEVICE bool operator()() const { return word::template is_over<MaySleep>(bits, phase); }
  };

  template <class Name, class... Limits>
  WARPWISE_HOST_DEVICE wait_status wait_for(Name name, const Limits&... limits) {
    static_assert((detail::is_limit<Limits> && ...),
                  "warpwise: a barrier's wait takes only timeout_ns and cancel_if");
    const auto give_up = [&] {
      if constexpr (is_native) {
        // The hardware's count cannot be read.
        WARPWISE_DETAIL_ASSERT(
            false, "gave up waiting on the barrier at %p for the phase named %#llx, which is not over",
            static_cast<void*>(&word_), detail::uint64_t{name});
      } else {
        WARPWISE_DETAIL_ASSERT(
            false, "gave up waiting on the barrier at %p for the phase named %#llx, which lacks %u arrivals",
            static_cast<void*>(&word_), detail::uint64_t{name}, word::lacking(&word_));
      }
    };
    return detail::poll(look<Name, sizeof...(Limits) == 0>{&word_, name}, give_up, limits...);
  }

  template <class... Limits>
  WARPWISE_HOST_DEVICE static auto result([[maybe_unused]] wait_status status) {
    if constexpr (sizeof...(Limits) != 0) return status;
  }

  detail::uint64_t word_;
};

namespace detail {

/// The thread that initialises a barrier for a group: for a shared one, one in each block.
template <bool IsShared, class Group>
WARPWISE_DEVICE bool keeps_barrier(const Group& group) {
  return (IsShared && !is_within_warp<Group> && !is_made_of_warps<Group> ? isa::thread_in_block()
                                                                         : group.rank()) == 0;
}

}  // namespace detail

/// One thread initialises the barrier, and the group syncs. The group includes all who will use it.
template <class Group, scope Scope, class Completion, barrier_memory Memory,
          detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void init(const Group& group, barrier<Scope, Completion, Memory>& bar, int count,
                          detail::non_deduced<Completion> completion = Completion()) {
  if (detail::keeps_barrier<barrier<Scope, Completion, Memory>::is_shared>(group))
    bar.init(count, completion);
  sync(group);
}

/// Waits until the group has finished with the barrier, and frees its bytes for any use. Two syncs.
template <class Group, scope Scope, class Completion, barrier_memory Memory,
          detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void invalidate(const Group& group, barrier<Scope, Completion, Memory>& bar) {
  sync(group);
  if (detail::keeps_barrier<barrier<Scope, Completion, Memory>::is_shared>(group)) bar.invalidate();
  sync(group);
}

}  // namespace warpwise
