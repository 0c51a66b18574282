#pragma once

#include <functional>
#include <map>
#include <tuple>

#include "analysis/order/history.hpp"
#include "report/kinds.hpp"

namespace checker::analysis {

struct wording {
  std::string summary;
  std::string remedy;
  /// What each of the records did.
  std::string first_action;
  std::string second_action = {};
  /// For these, see report::finding.
  report::race_shape shape = report::race_shape::other;
  std::string harmless_because = {};
  std::string cause = {};
  /// The two records are accesses that may come in either order.
  bool is_race = false;
};

/// Passes on one finding for each kind and pair of sites, and perhaps one note, and counts the rest.
class findings {
  using key = std::tuple<std::string_view, u32, u32, bool>;

 public:
  using sink = std::function<void(const report::finding&)>;

  /// What one item of a batch finds, held back so that the batch's findings come in an order that no timing changes.
  class drafts {
   public:
    /// Until `close`, they get what this thread finds.
    void open() { of_this_thread = this; }
    static void close() { of_this_thread = nullptr; }

    /// Where the present is in the batch. No two items may find something at the same place.
    void move_to(u64 place) { place_ = place; }

   private:
    friend findings;

    struct draft {
      /// The place, then the order within the item.
      std::pair<u64, std::size_t> first_seen;
      report::finding finding;
    };

    static inline thread_local constinit drafts* of_this_thread = nullptr;
    u64 place_ = 0;
    std::map<key, draft> found_;
  };

  findings(const history& past, sink out) : past_(past), out_(std::move(out)) {}

  /// `first` may be empty. `explain` is called only for a new finding.
  template <class Explain>
  void add(std::string_view kind, const record& first, const record& second, Explain explain,
           bool is_note = false) {
    if (!past_.actor_of(second.actor).task->is_checked) return;
    const key which{kind, u32{first.site}, u32{second.site}, is_note};
    if (!count_again(which)) add_new(which, describe(kind, first, second, explain()));
  }

  /// Takes what the items of a batch have found.
  void publish(const std::vector<drafts*>& all);

  /// Passes on how often each has been seen again.
  void flush();
  /// The same, after which each is new again.
  void close() {
    flush();
    known_.clear();
  }

 private:
  bool count_again(const key& which);
  void add_new(const key& which, report::finding fresh);
  report::finding describe(std::string_view kind, const record& first, const record& second,
                           wording text) const;

  const history& past_;
  sink out_;
  std::map<key, report::finding> known_;
  bool has_counts_ = false;
};

}  // namespace checker::analysis
