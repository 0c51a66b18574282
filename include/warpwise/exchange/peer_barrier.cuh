// A barrier among devices, by stores alone, so that it needs no atomic operations between them.
#pragma once

#include <warpwise/sync/flags.cuh>

namespace warpwise {

/// One device's view of any number of barriers, at each of which one group of each device meets. Fill it on the host, and pass it to
/// the kernel. The kernels of all the devices must be able to run at once.
template <int MostDevices = 8>
struct peer_barrier {
  static_assert(MostDevices >= 1 && MostDevices <= 64, "warpwise: a peer_barrier is for at most 64 devices");

  /// What a device keeps for a barrier, in global memory that the others can write. Zero it once, before any device's first launch; it
  /// then serves any number of launches and graph replays.
  struct state {
    /// The last round at which each device has arrived.
    unsigned rounds[MostDevices];
  };

  /// For each device, its array of states.
  state* states[MostDevices];
  /// How many take part.
  int devices;
  /// The caller's place among them.
  int rank;

  /// A group of up to a block waits for those of the other devices at barrier `which`, and all then see what all wrote before, but not
  /// copies that are unfinished. It may take `timeout_ns` and `cancel_if`. The result's value has a bit for each device that had not come;
  /// after such a wait, a device that is only late can still catch up.
  template <class Group, class... Limits, detail::require<detail::is_group<Group>> = 0>
  WARPWISE_DEVICE wait_result<detail::uint64_t> arrive_and_wait(const Group& group, int which,
                                                                const Limits&... limits) const {
    static_assert((detail::is_limit<Limits> && ...),
                  "warpwise: a barrier's wait takes only timeout_ns and cancel_if");
    WARPWISE_DETAIL_ASSERT(devices <= MostDevices && rank >= 0 && rank < devices,
                           "a peer_barrier for up to %d devices has %d, and the rank %d", MostDevices,
                           devices, rank);
    sync(group);
    return detail::wait_in_one_thread(group, [&] { return meet(which, limits...); });
  }

 private:
  template <class... Limits>
  WARPWISE_DEVICE wait_result<detail::uint64_t> meet(int which, const Limits&... limits) const {
    // Constant indices keep the pointers out of local memory, and a compiler would turn a chain of choices into an index.
    detail::uint64_t own_states = 0;
    WARPWISE_UNROLL
    for (int i = 0; i < MostDevices; ++i)
      own_states |= detail::bit_cast<detail::uint64_t>(states[i]) & -detail::uint64_t{i == rank};
    state* own = detail::bit_cast<state*>(own_states) + which;
    const unsigned round = load(&own->rounds[rank], relaxed<scope::system>, space::global) + 1;
    fence(release<scope::system>);
    WARPWISE_UNROLL
    for (int i = 0; i < MostDevices; ++i) {
      if (i < devices) store(&states[i][which].rounds[rank], round, relaxed<scope::system>, space::global);
    }

    detail::uint64_t missing = 0;
    const auto all_have_come = [&] {
      missing = 0;
      WARPWISE_UNROLL
      for (int i = 0; i < MostDevices; ++i) {
        const unsigned theirs =
            i < devices ? load(&own->rounds[i], relaxed<scope::system>, space::global) : round;
        // A device may be ahead, and the count may have wrapped.
        missing |= detail::uint64_t{static_cast<int>(theirs - round) < 0} << i;
      }
      return missing == 0;
    };
    const auto give_up = [&] {
      WARPWISE_DETAIL_ASSERT(false, "gave up waiting at peer barrier %d for the devices %#llx", which,
                             missing);
    };
    const wait_status status = detail::poll(all_have_come, give_up, limits...);
    fence(acquire<scope::system>);
    return {status, missing};
  }
};

}  // namespace warpwise
