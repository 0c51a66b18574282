// A program's objects that live as long as the program, a graph or a launch of one holds a reference.
#include <climits>
#include <thread>

#include "api/entry.hpp"

namespace checker::api::user_object_calls {
namespace {

struct user_object {
  /// Its deleter calls the program's destructor.
  std::weak_ptr<void> life;
  /// The program's own references.
  device::references own;
};

handle_table<CUuserObject, user_object>& user_objects() {
  static auto* const all = new handle_table<CUuserObject, user_object>;
  return *all;
}

std::shared_ptr<void> life_of(CUuserObject handle, unsigned count) {
  std::shared_ptr<void> life = user_objects().at(handle)->life.lock();
  require(life.use_count() != 0 && count != 0 && count <= INT_MAX);
  return life;
}

void drop(device::references& from, CUuserObject handle, unsigned count) {
  const auto held = from.find(life_of(handle, count));
  require(held != from.end() && held->second >= count);
  held->second -= count;
  if (held->second == 0) from.erase(held);
}

void retain(process&, CUuserObject handle, unsigned count) {
  user_objects().at(handle)->own[life_of(handle, count)] += count;
}
void release(process&, CUuserObject handle, unsigned count) {
  drop(user_objects().at(handle)->own, handle, count);
}

void create(process&, CUuserObject* handle, void* data, CUhostFn destroy, unsigned count, unsigned flags) {
  require(handle != nullptr && destroy != nullptr && count != 0 && count <= INT_MAX &&
          flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  // On a thread of its own, as it may wait for one that is inside a call.
  const std::shared_ptr<void> life(data, [destroy](void* ended) { std::thread(destroy, ended).detach(); });
  *handle = user_objects().add(std::make_shared<user_object>(user_object{life, {{life, count}}}));
}

void retain_for_graph(process& p, CUgraph graph, CUuserObject handle, unsigned count, unsigned flags) {
  require((flags & ~CU_GRAPH_USER_OBJECT_MOVE) == 0);
  device::references& of_graph = p.graphs.at(graph)->user_objects;
  const std::shared_ptr<void> life = life_of(handle, count);
  if (flags != 0) release(p, handle, count);
  of_graph[life] += count;
}

void release_for_graph(process& p, CUgraph graph, CUuserObject handle, unsigned count) {
  drop(p.graphs.at(graph)->user_objects, handle, count);
}

}  // namespace

ENTRY("cudaUserObjectCreate", create)
ENTRY("cudaUserObjectRetain", retain)
ENTRY("cudaUserObjectRelease", release)
ENTRY("cudaGraphRetainUserObject", retain_for_graph)
ENTRY("cudaGraphReleaseUserObject", release_for_graph)

ENTRY("cuUserObjectCreate", create)
ENTRY("cuUserObjectRetain", retain)
ENTRY("cuUserObjectRelease", release)
ENTRY("cuGraphRetainUserObject", retain_for_graph)
ENTRY("cuGraphReleaseUserObject", release_for_graph)

}  // namespace checker::api::user_object_calls
