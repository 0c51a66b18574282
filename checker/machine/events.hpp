// What the machine tells an analysis. The machine knows no analysis: it calls an observer, if it has one.
#pragma once

#include "machine/basics.hpp"

namespace checker::machine {

class warp;
struct block;
struct launch;

enum class memory_order { weak, relaxed, acquire, release, acq_rel, seq_cst };
enum class memory_scope { block, cluster, device, system };

struct ordering {
  memory_order order = memory_order::weak;
  memory_scope scope = memory_scope::block;
};

enum class access_kind { load, store, atomic, reduction };

struct memory_access {
  access_kind kind = access_kind::load;
  int bytes = 0;
  /// A vector is one access per element.
  int element_bytes = 0;
  machine::ordering ordering = {};
  bool is_volatile = false;
  bool non_coherent = false;
};

enum class sync_kind {
  fence,
  proxy_fence,
  warp_barrier,
  /// `object` is the barrier's id.
  barrier_arrive,
  barrier_leave,
  cluster_arrive,
  cluster_leave,
  /// `object` is the mbarrier's generic address.
  mbarrier_init,
  mbarrier_invalidate,
  mbarrier_arrive,
  mbarrier_leave,
  dependency_trigger,
  dependency_leave,
};

struct sync_event {
  sync_kind kind;
  u64 object = 0;
  machine::ordering ordering = {};
};

/// An asynchronous copy. Addresses are generic.
struct copy_event {
  const warp* issuer;
  int lane;
  u64 destination;
  u64 source;
  u32 bytes;
  bool is_bulk;
};

/// A warp gives its block, its launch, and the source lines of the instruction that a lane is at.
class observer {
 public:
  virtual ~observer() = default;

  virtual void launch_started(const launch&) {}
  virtual void launch_finished(const launch&) {}
  virtual void block_started(const block&) {}
  virtual void block_finished(const block&) {}

  /// Before it takes effect. Addresses are generic.
  virtual void accessed(const warp&, lane_mask, const memory_access&, const per_lane<u64>& /*addresses*/) {}

  /// The `_leave` kinds come when a wait ends.
  virtual void synchronised(const warp&, lane_mask, const sync_event&) {}

  virtual void copy_issued(const copy_event&) {}
  virtual void copy_landed(const copy_event&) {}
};

}  // namespace checker::machine
