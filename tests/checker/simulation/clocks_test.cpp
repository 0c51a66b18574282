// Runs random programs past the analysis and past dense vector clocks, written straight from the manual's rules.
// Both must find races at exactly the same words.
#include <cstring>
#include <random>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "analysis/analyser.hpp"
#include "host/system_hooks.hpp"
#include "machine/image.hpp"
#include "machine/scheduler.hpp"

// The runtime defines these, and this test is linked without it.
constinit checker::host::system_hooks warpwise_system_hooks = nullptr;

namespace {

using namespace checker::machine;

constexpr int blocks = 4;
constexpr int cluster_size = 2;
/// The last warp is short.
constexpr int block_size = 70;
constexpr int threads = blocks * block_size;
constexpr int data_words = 12;
constexpr int flag_words = 2;

using dense_clock = std::array<u32, threads>;

void join(dense_clock& into, const dense_clock& other) {
  std::ranges::transform(into, other, into.begin(), std::ranges::max);
}

bool reaches(memory_scope scope, int a, int b) {
  const int span = scope == memory_scope::block     ? block_size
                   : scope == memory_scope::cluster ? cluster_size * block_size
                                                    : threads;
  return a / span == b / span;
}

class dense_clocks : public observer {
 public:
  dense_clocks() {
    for (int i = 0; i < threads; ++i) threads_[i].now[i] = 1;
  }

  std::set<u64> racy_words;

  void accessed(warp& w, lane_mask lanes, const memory_access& what, const per_lane<u64>& addresses,
                [[maybe_unused]] const per_lane<std::byte*>* contents) override {
    if (addresses[first_lane(lanes)] < window::global) return;
    for_each_lane(lanes, [&](int lane) {
      what.ordering.order == memory_order::weak ? use_data(id_of(w, lane), what, addresses[lane])
                                                : use_flag(id_of(w, lane), what, addresses[lane]);
    });
  }

  void synchronised(const warp& w, lane_mask lanes, const sync_event& event) override {
    dense_clock met{};
    const std::pair barrier(static_cast<int>(w.block.index[0]), event.object);
    const int cluster = barrier.first / cluster_size;
    for_each_lane(lanes, [&](int lane) {
      const int id = id_of(w, lane);
      if (event.kind == sync_kind::fence) fence(id, event.ordering);
      if (event.kind == sync_kind::warp_barrier) join(met, publish(id));
      if (event.kind == sync_kind::barrier_arrive) join(arrived_[barrier], publish(id));
      if (event.kind == sync_kind::barrier_leave) join(threads_[id].now, passed_[barrier]);
      if (event.kind == sync_kind::cluster_arrive) join(arrived_[{cluster, 16}], publish(id));
      if (event.kind == sync_kind::cluster_leave) join(threads_[id].now, passed_[{cluster, 16}]);
    });
    for_each_lane(lanes, [&](int lane) { join(threads_[id_of(w, lane)].now, met); });
  }

  void barrier_completed(const block& b, u32 id) override { complete({b.index[0], id}); }
  void cluster_barrier_completed(const cluster& c) override { complete({c.index[0], 16}); }

 private:
  struct release {
    int thread;
    memory_scope scope;
    dense_clock known;
  };
  struct thread {
    dense_clock now{};
    std::vector<release> fences;
    std::vector<release> observed;
    /// By flag. Each later strong write of that flag by the thread completes a release pattern.
    std::map<u64, std::vector<release>> released;
  };
  struct past_access {
    int thread;
    u32 time;
    bool writes;
  };

  static int id_of(const warp& w, int lane) {
    return static_cast<int>(w.block.index[0]) * block_size + w.index * warp_size + lane;
  }
  void complete(std::pair<int, u64> barrier) { passed_[barrier] = std::exchange(arrived_[barrier], {}); }

  dense_clock publish(int id) {
    const dense_clock known = threads_[id].now;
    ++threads_[id].now[id];
    return known;
  }

  void acquire(int id, const std::vector<release>& releases, memory_scope scope) {
    for (const release& each : releases) {
      if (reaches(scope, id, each.thread) && reaches(each.scope, id, each.thread))
        join(threads_[id].now, each.known);
    }
  }

  void fence(int id, ordering how) {
    if (how.acquires()) acquire(id, threads_[id].observed, how.scope);
    if (how.releases()) threads_[id].fences.push_back({id, how.scope, publish(id)});
  }

  void use_flag(int id, const memory_access& what, u64 address) {
    std::vector<release>& carried = flags_[address];
    thread& self = threads_[id];
    if (what.kind == access_kind::load || what.kind == access_kind::atomic) {
      self.observed.insert(self.observed.end(), carried.begin(), carried.end());
      if (what.ordering.acquires()) acquire(id, carried, what.ordering.scope);
    }
    if (what.kind == access_kind::load) return;
    if (what.kind == access_kind::store) carried.clear();
    std::vector<release>& own = self.released[address];
    if (what.ordering.releases()) own.push_back({id, what.ordering.scope, publish(id)});
    carried.insert(carried.end(), own.begin(), own.end());
    carried.insert(carried.end(), self.fences.begin(), self.fences.end());
  }

  void use_data(int id, const memory_access& what, u64 start) {
    const bool writes = what.kind == access_kind::store;
    for (u64 word = start; word < start + what.bytes; word += 4) {
      for (const past_access& each : data_[word]) {
        if ((writes || each.writes) && threads_[id].now[each.thread] < each.time) racy_words.insert(word);
      }
      data_[word].push_back({id, threads_[id].now[id], writes});
    }
  }

  std::vector<thread> threads_ = std::vector<thread>(threads);
  std::map<std::pair<int, u64>, dense_clock> arrived_, passed_;
  std::map<u64, std::vector<release>> flags_;
  std::map<u64, std::vector<past_access>> data_;
};

/// Straight-line code in which a few chosen threads act, so that races and order are both common.
std::string random_program(std::mt19937& random) {
  const auto pick = [&](std::initializer_list<const char*> choices) {
    return *(choices.begin() + random() % choices.size());
  };
  const std::array actors{0, 1, 33, 69, 70, 141};
  std::string code = R"(.version 8.6 .target sm_90 .address_size 64 .visible .entry k(.param .u64 data) {
    .reg .b64 p; .reg .b32 t, id, x; .reg .pred q; ld.param.u64 p, [data];
    mov.u32 t, %tid.x; mov.u32 id, %ctaid.x; mad.lo.u32 id, id, 70, t;
)";
  const std::size_t cast = 2 + random() % (actors.size() - 1);
  for (int step = 0; step < 90; ++step) {
    const auto word = random() % data_words;
    const std::string flag = fmt::format("[p+{}]", 4 * (data_words + random() % flag_words)),
                      scope = pick({"cta", "cluster", "gpu", "gpu"});
    const std::string choices[] = {
        fmt::format("@q st.global.b32 [p+{}], 1;", 4 * word),
        fmt::format("@q ld.global.b32 x, [p+{}];", 4 * word),
        fmt::format("@q ld.global.v2.b32 {{x, x}}, [p+{}];", 4 * (word & ~1U)),
        fmt::format("setp.lt.u32 q, id, {}; @q ld.global.b32 x, [p+{}];", pick({"2", "40", "70", "280"}),
                    4 * word),
        fmt::format("@q st.{}.{}.global.b32 {}, 1;", pick({"relaxed", "release"}), scope, flag),
        fmt::format("@q ld.{}.{}.global.b32 x, {};", pick({"relaxed", "acquire"}), scope, flag),
        fmt::format("@q atom.{}.{}.global.add.u32 x, {}, 1;",
                    pick({"relaxed", "acquire", "release", "acq_rel", "acq_rel"}), scope, flag),
        fmt::format("@q red.{}.{}.global.add.u32 {}, 1;", pick({"relaxed", "release"}), scope, flag),
        fmt::format("@q fence.{}.{};", pick({"acq_rel", "acquire", "release"}), scope),
        pick({"setp.lt.u32 q, t, 2; @q bar.warp.sync 3;", "bar.warp.sync -1;", "barrier.sync 0;",
              "barrier.sync 0;"}),
        pick({"setp.lt.u32 q, t, 64; @q barrier.sync 1, 64;", "barrier.cluster.arrive; barrier.cluster.wait;",
              "setp.lt.u32 q, t, 32; @q barrier.arrive 2, 96; @!q barrier.sync 2, 96; @q barrier.sync 3, 96; "
              "@!q barrier.arrive 3, 96;"})};
    code += fmt::format("setp.eq.u32 q, id, {}; {}\n", actors[random() % cast],
                        choices[random() % std::size(choices)]);
    if (random() % 300 == 0) code += "setp.eq.u32 q, t, 33; @q exit;\n";
  }
  return code + "}";
}

void run(context& where, const std::string& source, u64 seed, u64 data,
         const std::function<void(launch&)>& prepare) {
  std::vector<checker::ptx::module> modules;
  modules.push_back(checker::ptx::parse(source));
  image code(where, std::move(modules));
  launch l(where, code.link(code.find("k"), 0),
           {{{blocks, 1, 1}}, {{block_size, 1, 1}}, {{cluster_size, 1, 1}}, true});
  ASSERT_EQ(l.program.unsupported, "");
  l.parameters.resize(sizeof data);
  std::memcpy(l.parameters.data(), &data, sizeof data);
  prepare(l);
  scheduler kernels(where, seed);
  kernels.start(l);
  while (!kernels.empty()) ASSERT_NE(kernels.run_round(), scheduler::progress::stuck);
}

u64 allocate(context& where) {
  return where.memory.allocate(memory_kind::device, 4 * (data_words + flag_words), 0)->address();
}

/// Shows the analysis only one word of the data, since it gives one finding for each pair of instructions.
struct one_word : checker::analysis::analyser {
  using analyser::analyser;
  u64 word = 0;

  void accessed(warp& w, lane_mask lanes, const memory_access& what, const per_lane<u64>& addresses,
                [[maybe_unused]] const per_lane<std::byte*>* contents) override {
    const bool is_flag = what.ordering.order != memory_order::weak;
    if (is_flag || word - addresses[first_lane(lanes)] < static_cast<u64>(what.bytes))
      analyser::accessed(w, lanes, what, addresses, contents);
  }
};

TEST(clocks, find_the_races_that_dense_clocks_find) {
  int racy = 0, clean = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    const std::string source = random_program(random);
    context first;
    dense_clocks reference;
    first.events = &reference;
    run(first, source, seed, allocate(first), [](launch&) {});

    for (int word = 0; word < data_words; ++word) {
      context where;
      bool found = false;
      one_word checks(where, {}, [&](const checker::report::finding& each) {
        found = found || each.summary.find(fmt::format("offset {} ", 4 * word)) != std::string::npos;
      });
      where.events = &checks;
      const u64 data = allocate(where);
      checks.word = data + 4 * word;
      run(where, source, seed, data, [&](launch& l) { checks.start_launch(l, {}, false); });
      ASSERT_EQ(found, reference.racy_words.contains(checks.word))
          << "seed " << seed << ", word " << word << '\n'
          << source;
      ++(found ? racy : clean);
    }
  }
  EXPECT_GT(std::min(racy, clean), 1000) << racy << " racy words, " << clean << " clean";
}

}  // namespace
