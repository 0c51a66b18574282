#include "device/processes/ipc_memory.hpp"

#include "analysis/analyser.hpp"
#include "device/platform.hpp"
#include "device/processes/peer_group.hpp"

namespace checker::device {

using machine::u64;

peer_handle ipc_memory::export_at(u64 address) {
  const auto find = [&]() -> machine::allocation& {
    machine::allocation* memory = platform_.memory.find(address);
    if (memory == nullptr || memory->kind() != machine::memory_kind::device || memory->rights() ||
        platform_.is_of_pool(memory->address()))
      throw failure{error::invalid_value, "only memory from cudaMalloc has an IPC handle"};
    return *memory;
  };
  peer_group& peers = platform_.join_peers(find().device());
  // Again, since joining runs the pending work.
  machine::allocation& memory = find();
  const u64 start = memory.address();
  if (!exported_.contains(start)) {
    exported_[start] = shared_store::take(memory, platform_.memory.physical_of(start),
                                          platform_.engine.world.number_of(memory.device()));
    peers.own.exports.insert(exported_[start]);
  }
  return export_handle(peers, peer_handle::kinds::allocation, exported_[start]);
}

u64 ipc_memory::open(context& by, const peer_handle& handle, bool allows_peer) {
  peer_group& peers = platform_.join_peers(by.device);
  auto* const store =
      static_cast<shared_store*>(import_handle(peers, peer_handle::kinds::allocation, handle));
  require(!store->has_ended, error::invalid_handle, "the memory's owner has freed it, or has ended");
  require(!peers.own.exports.contains(store), error::invalid_context, "a process cannot open its own handle");
  for (auto& [address, each] : opened_) {
    if (each.store == store && each.by == &by) return ++each.count, address;
  }

  const machine::world& world = platform_.engine.world;
  const int home = world.device_with(store->device_number).value_or(by.device);
  require(world.number_of(by.device) == store->device_number || allows_peer ||
              world.peers.contains({by.device, home}),
          error::invalid_value,
          "the memory is on another device, and cudaIpcMemLazyEnablePeerAccess was not given");
  machine::access_rights rights;
  for (int device = 0; device < world.model.devices; ++device)
    rights.readers[device] = rights.writers[device] =
        device == by.device || world.peers.contains({device, by.device});
  constexpr u64 page_bytes = machine::allocation::page_bytes;
  const u64 range = platform_.memory.reserve_addresses(store->size + page_bytes, virtual_memory::granularity);
  require(range != 0, error::out_of_memory);
  const u64 address = range + store->physical % page_bytes;
  platform_.memory.insert(
      std::make_shared<machine::allocation>(store->bytes, address, store->size, home, rights));
  platform_.memory.set_physical(address, store->size, store->physical);
  ++store->users;
  opened_[address] = {store, &by, 1};
  return address;
}

void ipc_memory::unmap(u64 address) {
  platform_.memory.release(*platform_.memory.find(address));
  platform_.memory.forget_physical(address);
  opened_.extract(address).mapped().store->release();
}

void ipc_memory::close(u64 address) {
  const auto found = opened_.find(address);
  require(found != opened_.end() && found->second.count != 0);
  if (--found->second.count != 0) return;
  platform_.wait_unobserved(platform_.after_all(found->second.by->device, {[] {}}));
  unmap(address);
}

void ipc_memory::close_all_of(const context& ending) {
  for (auto next = opened_.begin(); next != opened_.end();) {
    const auto& [address, each] = *next++;
    if (each.by == &ending) unmap(address);
  }
}

shared_store& ipc_memory::end_export(u64 address, const char* name, const host::call_stack& called_from) {
  shared_store& store = *exported_.extract(address).mapped();
  engine& own = platform_.engine;
  const int device = platform_.memory.find(address)->device();
  if (own.checks) {
    // As a write, it races with any use by another process that this one does not know of.
    const operation_ptr free = platform_.after_all(
        device, {[] {}, name, {{address, store.size, true, analysis::lifetime_event::free}}, called_from});
    own.wait([&] { return free->done; });
    if (store.users > 1)
      own.checks->end_life(name, {store.device_number, 0, 0, own.world.process_name}, called_from,
                           store.physical, store.size);
  }
  store.has_ended = true;
  own.peers->own.exports.erase(&store);
  return store;
}

void ipc_memory::before_free(u64 address) {
  if (exported_.contains(address)) end_export(address, "cudaFree", host::capture_stack()).release();
}

// PyTorch frees a tensor that it has sent only when a count in shared memory says that each receiver has waited for its stream, and has let go.
void ipc_memory::before_free_in_pool(u64 address) {
  const auto after = exported_.upper_bound(address);
  if (after != exported_.begin() && address - std::prev(after)->first < std::prev(after)->second->size)
    platform_.engine.peers->messages.learn_all(platform_.engine.checks->host);
}

// Later exit handlers may still use the bytes, so those stay.
void ipc_memory::before_exit() {
  while (!exported_.empty()) end_export(exported_.begin()->first, "the exit of its process", {});
}

}  // namespace checker::device
