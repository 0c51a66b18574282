// Streams, events and graphs: which earlier tasks a new one must wait for.
#pragma once

#include <optional>
#include <set>
#include <thread>

#include "runtime/handles.hpp"
#include "runtime/work_graph.hpp"

namespace checker::runtime {

struct graph {
  struct node {
    task work;
    /// Earlier nodes: the one before it in its stream, and the others that it waits for.
    std::optional<std::size_t> previous;
    std::set<std::size_t> after;
  };
  std::vector<node> nodes;
};

struct stream;

/// A graph while streams record it.
struct capture {
  std::shared_ptr<graph> recorded = std::make_shared<graph>();
  /// The first is the one that began it.
  std::vector<std::shared_ptr<stream>> streams;
  unsigned long long id = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::thread::id thread = std::this_thread::get_id();
  bool spoiled = false;
  bool ended = false;
};

struct stream {
  int device = 0;
  unsigned flags = 0;
  int priority = 0;
  unsigned long long id = 0;
  operation_ptr last;

  std::shared_ptr<capture> capturing;
  /// What the next captured task will wait for.
  std::optional<std::size_t> last_node;
  std::set<std::size_t> awaited_nodes;

  bool is_idle() const { return !last || last->done; }
  std::set<std::size_t> frontier() const;
};

using stream_ptr = std::shared_ptr<stream>;

struct event {
  int device = 0;
  unsigned flags = 0;
  operation_ptr recorded;
  std::shared_ptr<capture> captured_in;
  std::set<std::size_t> nodes;
};

struct graph_instance {
  graph nodes;
  /// Launches of one instance never overlap.
  operation_ptr last;
};

class stream_set {
 public:
  stream_set(work_graph& work, int devices);

  stream_ptr create(int device, unsigned flags, int priority);
  const stream_ptr& legacy(int device) const { return legacy_[device]; }

  /// Returns null if the stream is capturing.
  operation_ptr submit(stream& s, task work, std::vector<operation_ptr> after = {});

  /// The end of each of the device's streams, destroyed ones included.
  std::vector<operation_ptr> last_operations(int device) const;

  /// The last task of a legacy stream, or a new one if other streams have work that it must wait for.
  operation_ptr end_of_legacy(stream& s);

  void record(event& e, stream& s);
  void wait_for(const stream_ptr& s, const event& e);
  void launch(graph_instance& instance, stream& s);

  void begin_capture(const stream_ptr& s, cudaStreamCaptureMode mode);
  static std::shared_ptr<graph> end_capture(stream& s);

  /// For calls that a capture cannot hold: they fail, and spoil it.
  static void forbid_capture(const std::shared_ptr<capture>& under_way,
                             cudaError_t error = cudaErrorStreamCaptureUnsupported);
  void forbid_any_capture(int device) const;
  /// For calls such as cudaMalloc, which a capture would silently leave out. The modes decide which captures mind.
  void forbid_strict_capture(cudaStreamCaptureMode of_thread) const;

 private:
  void add_implicit_order(stream& s, std::vector<operation_ptr>& after);

  work_graph& work_;
  std::vector<stream_ptr> legacy_;
  std::vector<stream_ptr> created_;
  unsigned long long next_id_ = 1;
};

}  // namespace checker::runtime
