// What the machine tells an analysis. The machine knows no analysis: it calls an observer, if it has one.
#pragma once

#include <span>

#include "machine/basics.hpp"
#include "machine/memory/parted_list.hpp"
#include "machine/sync/cancel_answer.hpp"
#include "machine/sync/mbarrier.hpp"

namespace checker::machine {

class fragment;
class shared_matrix;
class warp;
struct block;
struct cluster;
struct instruction;
struct launch;
struct tensor_allocation_event;
struct tensor_move_event;
struct tensor_work_event;
struct register_scales;

enum class memory_order { weak, relaxed, acquire, release, acq_rel, seq_cst };
enum class memory_scope : u8 { block, cluster, device, system };

struct ordering {
  memory_order order = memory_order::weak;
  memory_scope scope = memory_scope::block;

  bool acquires() const { return order == memory_order::acquire || order >= memory_order::acq_rel; }
  bool releases() const { return order >= memory_order::release; }
};

enum class access_kind { load, store, atomic, reduction };

struct byte_range {
  u64 address = 0;
  u64 bytes = 0;
};

struct memory_access {
  access_kind kind = access_kind::load;
  int bytes = 0;
  /// A vector is one access per element.
  int element_bytes = 0;
  machine::ordering ordering = {};
  bool is_volatile = false;
  bool non_coherent = false;
  /// The whole warp makes it as one, whichever lane gives an address.
  bool by_warp = false;
  /// The lanes of a weak store that write what their bytes hold already, perhaps from a lane before them.
  lane_mask keeps_value = 0;
  /// The bytes that a whole warp accesses, if all its lanes name the same ones, or each lane's follow those of the lane before. Otherwise it may be empty.
  byte_range range = {};
};

/// The operations that go on after their instruction, and that a thread commits in groups and then waits for.
enum class async_kind : u8 { small_copy, bulk_copy, product };

/// The `_leave` kinds come when a wait ends.
enum class sync_kind {
  fence,
  /// fence.mbarrier_init
  init_fence,
  /// `object` is the ptx::state_space.
  proxy_fence,
  /// A proxy fence for the threads' own reads of shared memory, which even a relaxed arrival passes on.
  proxy_fence_of_reads,
  /// A shuffle, a vote or the like has begun. `object` is its mask.
  collective,
  warp_barrier,
  /// `object` is the barrier's id, and `count` its threads, or 0 for the block's.
  barrier_arrive,
  barrier_leave,
  cluster_arrive,
  cluster_leave,
  /// `object` is the `async_kind`, and `count` the number of groups left pending.
  group_commit,
  group_wait,
  group_wait_for_reads,
  /// It orders the groups' copies only before what the async proxy does later.
  group_wait_for_async_proxy,
  /// For wgmma. A start follows the products of all four warps.
  product_started,
  products_fence,
  /// setmaxnreg. `object` is how many the warp has run before, and `count` the registers.
  register_request,
  /// fence.proxy.tensormap. An acquire's `object` is the map's address.
  map_release,
  map_acquire,
  /// For tcgen05. `object` is the `tensor_sync`.
  tensor,
  dependency_trigger,
  dependency_leave,
  exit,
};

struct sync_event {
  sync_kind kind;
  u64 object = 0;
  machine::ordering ordering = {};
  u64 count = 0;
};

enum class mbarrier_action {
  init,
  invalidate,
  arrive,
  arrive_when_copied,
  /// tcgen05.commit
  arrive_after_tensor_work,
  count_bytes,
  check_layout,
  failed_wait,
  passed_wait
};

/// What some lanes do to one mbarrier, told before it takes effect.
struct mbarrier_event {
  mbarrier_action action;
  machine::ordering ordering = {};
  /// Of all the lanes together. For init, the count.
  s64 arrivals = 0;
  /// Bytes announced; negative for bytes delivered by hand.
  s64 bytes = 0;
  bool may_complete = true;
  u64 address = 0;
  mbarrier state = {};
};

/// An asynchronous copy. Addresses are generic.
struct copy_event {
  const warp* issuer;
  int lane;
  u64 destination;
  u64 source;
  u32 bytes;
  /// The rest of the destination becomes zero.
  u32 source_bytes;
  bool is_bulk;
  /// 0 if it completes in a group.
  u64 barrier = 0;
  /// Not 0 for a reduction.
  int element_bytes = 0;
  /// Bytes at the two ends of the source that are not read. Their places in the destination get no defined value.
  u32 ignored_before = 0;
  u32 ignored_after = 0;
  /// It writes the answer to a request of cluster launch control.
  bool is_answer = false;
};

enum class cancel_action { request, read_outcome, read_index };

/// A use of cluster launch control, told once the instruction has its results.
struct cancel_event {
  cancel_action action;
  cancel_answer answer;
  /// For a request, where the answer goes in the thread's own block.
  u64 address = 0;
};

/// The ranges stand in for the copy's own source and destination.
struct tensor_copy_event {
  const copy_event& copy;
  std::span<const byte_range> sources;
  std::span<const byte_range> destinations;
  /// 0 for a bulk copy with a mask of bytes, which has no tensor map.
  u64 map;
};

/// Where the elements of a fragment come from or go to, after the accesses have been told.
struct matrix_move_event {
  const fragment& held;
  /// The address of each row, or else of each column.
  const per_lane<u64>& lines;
  bool lines_are_rows;
  bool stores;
  /// If not 0, an element has only so many bits in memory, and each line ends in padding.
  int packed_bits = 0;
};

/// At most one of the first two is set.
struct factor {
  const fragment* in_registers = nullptr;
  const shared_matrix* in_shared = nullptr;
  /// For a block-scaled `mma`.
  const register_scales* scales = nullptr;
};

/// One warp's `result = a * transpose(b) + added`, of which any term may be absent.
struct product_event {
  factor a = {};
  factor b = {};
  const fragment* added;
  const fragment& result;
  bool is_asynchronous = false;
};

/// A warp gives its block, its launch, and the instruction that a lane is at. The events of clusters that run ahead
/// come on several threads at once; see run_ahead.hpp.
class observer {
 public:
  virtual ~observer() = default;

  /// It has no blocks at the first and the last of these, which never come during a batch.
  virtual void cluster_admitted(const cluster&) {}
  virtual void cluster_started(const cluster&) {}
  virtual void cluster_finished(const cluster&) {}
  virtual void cluster_retired(const cluster&) {}

  /// If so, the cluster does not run ahead.
  virtual bool must_see_each_access_at_once(const cluster&) const { return false; }

  /// In the order in which they come. A time slice's events all come on one thread, and different parts on several. The
  /// batch's accesses to global memory count as made in the order of its time slices' places.
  virtual void batch_starting(std::size_t /*slices*/) {}
  virtual void slice_starting(const cluster&, std::size_t /*place*/) {}
  virtual void slice_ended(const cluster&) {}
  virtual part_set parts_behind() const { return {}; }
  virtual void catch_up(std::size_t /*part*/) {}
  virtual void batch_ended() {}

  /// It comes before the access, whose addresses are generic. `contents`, if not null, has where each lane's bytes are, among the others of
  /// their aligned word. The observer may point a lane elsewhere, and so give it an older value, or let its store be overwritten at once.
  virtual void accessed(warp&, lane_mask, const memory_access&, const per_lane<u64>& /*addresses*/,
                        per_lane<std::byte*>* /*contents*/) {}
  /// An access to a pool's memory that is in none of the launch's pieces. `accessed` follows as for any other.
  virtual void strayed(const warp&, int /*lane*/, u64 /*address*/, u64 /*bytes*/, bool /*writes*/) {}
  virtual void synchronised(const warp&, lane_mask, const sync_event&) {}
  virtual void copy_issued(const copy_event&) {}
  virtual void tensor_copy_issued(const tensor_copy_event&) {}
  virtual void matrix_moved(warp&, const matrix_move_event&) {}
  virtual void multiplied(warp&, const product_event&) {}
  virtual void used_mbarrier(const warp&, lane_mask, const mbarrier_event&) {}
  virtual void used_launch_control(warp&, lane_mask, const cancel_event&) {}

  /// See tensor/tensor_events.hpp.
  virtual void tensor_memory_changed(const warp&, const tensor_allocation_event&) {}
  virtual void tensor_moved(warp&, const tensor_move_event&) {}
  virtual void tensor_work_started(warp&, int /*lane*/, const tensor_work_event&) {}

  /// Before anybody leaves.
  virtual void barrier_completed(const block&, u32 /*id*/) {}
  virtual void cluster_barrier_completed(const cluster&) {}
  virtual void phase_completed(const cluster&, u64 /*mbarrier*/) {}

  /// Each lane's source, or -1 if that lane is absent.
  virtual void shuffled(warp&, lane_mask, const per_lane<int>& /*sources*/) {}

  /// Before each instruction of a warp whose `is_watched` is set, or whose kernel has wgmma or tcgen05. The guard has not been applied.
  virtual void executing(warp&, const instruction&) {}
};

}  // namespace checker::machine
