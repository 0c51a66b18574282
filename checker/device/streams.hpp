// Streams, events and graphs: which earlier tasks a new one must wait for.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <thread>

#include "device/context.hpp"
#include "device/work_graph.hpp"

namespace checker::device {

/// How many references are held to each of the program's user objects.
using references = std::map<std::shared_ptr<void>, std::size_t, std::owner_less<>>;

struct graph {
  struct node {
    submitted_work work;
    /// Earlier nodes: the one before it in its stream, and the others that it waits for.
    std::optional<std::size_t> previous;
    std::set<std::size_t> after;
  };
  std::vector<node> nodes;
  references user_objects;
};

/// Which calls of which threads spoil a capture.
enum class capture_mode { global, own_thread, relaxed };

/// A graph while streams record it.
struct capture {
  std::shared_ptr<graph> recorded = std::make_shared<graph>();
  /// The first is the one that began it.
  std::vector<std::shared_ptr<stream>> streams;
  unsigned long long id = 0;
  capture_mode mode = capture_mode::global;
  std::thread::id thread = std::this_thread::get_id();
  bool spoiled = false;
  bool ended = false;
};

struct stream : std::enable_shared_from_this<stream> {
  context* owner = nullptr;
  /// Whether it and its context's legacy stream wait for each other.
  bool is_blocking = true;
  int priority = 0;
  unsigned long long id = 0;
  /// As a report counts them.
  machine::u64 number = 0;
  operation_ptr last;
  /// Whether it is in the lists of these names in `stream_set`.
  bool is_ahead_of_legacy = false;
  bool is_ahead_of_junction = false;

  std::shared_ptr<capture> capturing;
  /// What the next captured task will wait for.
  std::optional<std::size_t> last_node;
  std::set<std::size_t> awaited_nodes;

  int device() const { return owner->device; }
  bool is_legacy() const { return this == owner->legacy_stream.get(); }
  std::set<std::size_t> frontier() const;
};

using stream_ptr = std::shared_ptr<stream>;

struct shared_event;
struct shared_recording;

struct event {
  int device = 0;
  bool is_timed = true;
  operation_ptr recorded;
  std::shared_ptr<capture> captured_in;
  std::set<std::size_t> nodes;

  /// See processes/ipc_events.hpp. `recording` is the one that `recorded` stands for.
  bool is_for_processes = false;
  shared_event* shared = nullptr;
  const shared_recording* recording = nullptr;
};

struct graph_instance {
  graph nodes;
  /// Launches of one instance never overlap.
  operation_ptr last;
  /// A launch first frees what the one before left allocated.
  bool frees_on_launch = false;
};

class stream_set {
 public:
  explicit stream_set(work_graph& work) : work_(work) {}

  stream_ptr create(context& owner, bool is_blocking = true, int priority = 0);

  /// Returns null if the stream is capturing.
  operation_ptr submit(stream& s, submitted_work work, std::vector<operation_ptr> after = {});

  /// Operations that together come after all the work of the context's streams, destroyed ones included.
  std::vector<operation_ptr> last_operations(const context& owner);

  /// A stream's last task. For a legacy stream, a new one if other streams have work that it must wait for.
  operation_ptr end_of(stream& s);

  void record(event& e, stream& s);
  void wait_for(const stream_ptr& s, const event& e);
  void launch(graph_instance& instance, stream& s);

  void begin_capture(const stream_ptr& s, capture_mode mode);
  std::shared_ptr<graph> end_capture(stream& s);

  /// For calls that a capture cannot hold: they fail, and spoil it.
  static void forbid_capture(const std::shared_ptr<capture>& under_way,
                             error cause = error::capture_unsupported);
  /// True of a legacy stream while one that it would wait for is capturing.
  bool would_join_capture(const stream& s) const;
  bool is_any_capturing() const { return !capturing_.empty(); }
  void forbid_any_capture(const context& owner) const;
  /// For calls such as an allocation, which a capture would silently leave out. The modes decide which captures mind.
  void forbid_strict_capture(capture_mode of_thread) const;

 private:
  /// The streams of a context that have had work lately, so that no call has to look at all streams.
  struct recent_work {
    /// The blocking streams that have had work since the legacy stream last had.
    std::vector<stream_ptr> ahead_of_legacy;
    /// It comes after the work of all streams but those that are ahead of it.
    operation_ptr junction;
    std::vector<stream_ptr> ahead_of_junction;
  };

  void add_implicit_order(stream& s, std::vector<operation_ptr>& after);
  void note_work(stream& s);

  work_graph& work_;

  std::map<const context*, recent_work> recent_;
  std::vector<stream_ptr> capturing_;
  unsigned long long next_id_ = 1;
  machine::u64 numbered_ = 0;
};

}  // namespace checker::device
