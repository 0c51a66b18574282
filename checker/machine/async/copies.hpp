// Asynchronous copies in flight. Each reads and writes as late as the rules allow, when something waits for
// it, so that a missing wait gives wrong data.
#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "machine/events.hpp"

namespace checker::machine {

class allocation;
class store_buffer;
struct cluster;

struct located_bytes {
  std::byte* data = nullptr;
  /// Null for shared and local memory.
  allocation* owner = nullptr;
};

/// Combines the source into the destination, where a copy would overwrite it.
using reduction = std::function<void(std::byte* destination, const std::byte* source, u32 bytes)>;

/// How the bytes of a copy that is not of one range are read and written. `stores` is null unless the cluster runs ahead.
class copy_route {
 public:
  virtual ~copy_route() = default;
  virtual void gather(std::byte* to, store_buffer* stores) const = 0;
  virtual void scatter(const std::byte* from, store_buffer* stores, const reduction& reduce) const = 0;
};

struct pending_copy {
  copy_event what;
  located_bytes destination;
  located_bytes source;
  reduction reduce = {};
  /// If set, it stands in for the source and the destination.
  std::shared_ptr<const copy_route> route = {};
  /// What was read, once the source has been released.
  std::vector<std::byte> staged = {};

  void read_source(std::byte* to) const;
  void release_source();
  void land();
};

/// One thread's copies of one kind, which complete in groups.
class copy_queue {
 public:
  void issue(pending_copy copy);
  void commit();

  /// Lands all but the newest `groups` committed groups.
  void wait(u64 groups);
  /// Only reads their sources.
  void wait_for_reads(u64 groups);

  u64 issued() const { return landed_ + copies_.size(); }
  void land_first(u64 count);

 private:
  std::list<pending_copy> copies_;
  u64 landed_ = 0;
  /// How many had been issued at each commit.
  std::vector<u64> group_ends_;
};

struct thread_copies {
  copy_queue plain;
  copy_queue bulk;
};

/// Work that ends by signalling an mbarrier, by the barrier's generic address.
using barrier_jobs = std::map<u64, std::vector<std::function<void()>>>;

void land_copies_on(cluster& c, u64 barrier_address);
void land_all_copies(cluster& c);

}  // namespace checker::machine
