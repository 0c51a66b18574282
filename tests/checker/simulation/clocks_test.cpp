// Runs random programs past the analysis and past dense vector clocks. Both must find races at exactly the same places.
#include <random>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "analysis/analyser.hpp"
#include "dense_clocks.hpp"
#include "host/system_hooks.hpp"
#include "ptx_programs.hpp"

// The runtime defines these, and this test is linked without it.
constinit checker::host::system_hooks warpwise_system_hooks = nullptr;

namespace {

using namespace test;

constexpr int data_words = 12;
constexpr int flag_words = 2;

const char* const program_start =
    R"(.version 8.6 .target sm_90 .address_size 64 .visible .entry k(.param .u64 data) {
    .reg .b64 p; .reg .b32 t, id, x, s; .reg .b16 h; .reg .pred q; ld.param.u64 p, [data];
    mov.u32 t, %tid.x; mov.u32 id, %ctaid.x; mad.lo.u32 id, id, 70, t;
)";

const char* pick_from(std::mt19937& random, std::initializer_list<const char*> choices) {
  return *(choices.begin() + random() % choices.size());
}

/// Straight-line code in which a few chosen threads act, so that races and order are both common.
std::string random_program(std::mt19937& random, int steps) {
  const auto pick = [&](std::initializer_list<const char*> choices) { return pick_from(random, choices); };
  const std::array actors{0, 1, 33, 69, 70, 141};
  std::string code = program_start;
  const std::size_t cast = 2 + random() % (actors.size() - 1);
  for (int step = 0; step < steps; ++step) {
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

constexpr int slots = 8, slot_bytes = 1024;

/// Each instruction accesses one slot of shared memory, in some pattern. Its lanes are one thread, a warp, or the whole block.
std::string random_shared_program(std::mt19937& random) {
  const auto pick = [&](std::initializer_list<const char*> choices) { return pick_from(random, choices); };
  std::string code = fmt::format("{} .shared .align 16 .b8 tiles[{}];\n", program_start, slots * slot_bytes);
  for (int step = 0; step < 70; ++step) {
    const char* const lanes = pick({"eq.u32 q, t, 1", "eq.u32 q, t, 33", "lt.u32 q, t, 32", "lt.u32 q, t, 32",
                                    "ge.u32 q, t, 32", "ge.u32 q, t, 0"});
    const auto access = [&](const char* instruction, const char* strides, int first) {
      return fmt::format("mov.u32 s, tiles; mad.lo.s32 s, t, {}, s; add.u32 s, s, {}; setp.{}; @q {};",
                         strides, random() % slots * slot_bytes + first, lanes, instruction);
    };
    const std::string choices[] = {
        access("st.shared.b32 [s], 1", pick({"4", "4", "4", "8"}), 0),
        access("st.shared.b16 [s], 1", "2", 280),
        access("ld.shared.b32 x, [s]", pick({"0", "4", "4", "-4", "8"}), random() % 2 == 0 ? 276 : 280),
        access("ld.shared.b32 x, [s]", pick({"0", "4"}), 0),
        access("ld.shared.v2.b32 {x, x}, [s]", pick({"0", "8"}), 0),
        access("ld.shared.b16 h, [s]", "2", 2),
        random() % 2 == 0 ? access("cp.async.ca.shared.global [s], [p], 4", "4", 0) : "cp.async.wait_all;",
        pick({"barrier.sync 0;", "cp.async.wait_all; barrier.sync 0;", "cp.async.wait_all; barrier.sync 0;"}),
        pick({"bar.warp.sync -1;", "setp.lt.u32 q, t, 64; @q barrier.sync 1, 64;", "barrier.sync 0;"})};
    code += choices[random() % std::size(choices)] + '\n';
    if (random() % 500 == 0) code += "cp.async.wait_all; setp.eq.u32 q, t, 33; @q exit;\n";
  }
  return code + "cp.async.wait_all; }";
}

constexpr launch_shape in_clusters{{{blocks, 1, 1}}, {{block_size, 1, 1}}, {{cluster_size, 1, 1}}, true};

u64 allocate(world& where) {
  return where.memory.allocate(memory_kind::device, 4 * (data_words + flag_words), 0)->address();
}

/// Shows the analysis only one word of the data, since it gives one finding for each pair of instructions.
struct one_word : checker::analysis::analyser {
  using analyser::analyser;
  u64 word = 0;

  void accessed(warp& w, lane_mask lanes, const memory_access& what, const per_lane<u64>& addresses,
                [[maybe_unused]] per_lane<std::byte*>* contents) override {
    const bool is_flag = what.ordering.order != memory_order::weak;
    if (is_flag || word - addresses[first_lane(lanes)] < static_cast<u64>(what.bytes))
      analyser::accessed(w, lanes, what, addresses, contents);
  }
};

struct planned_launch {
  std::string source;
  std::optional<int> follows;
};

/// Counts the words that are racy, and those that are clean.
void expect_the_same_words(const std::vector<planned_launch>& plan, unsigned seed,
                           std::array<int, 2>& counts) {
  world first;
  dense_clocks reference;
  first.events = &reference;
  const u64 first_data = allocate(first);
  for (int i = 0; i < std::ssize(plan); ++i)
    run(first, *load(first, plan[i].source), in_clusters, seed, first_data,
        [&](launch&) { reference.start_launch(i, plan[i].follows); });

  for (int word = 0; word < data_words; ++word) {
    world where;
    std::vector<std::unique_ptr<image>> images;
    bool found = false;
    one_word checks(where, {}, [&](const checker::report::finding& each) {
      found = found || each.summary.find(fmt::format("offset {} ", 4 * word)) != std::string::npos;
    });
    where.events = &checks;
    const u64 data = allocate(where);
    checks.word = data + 4 * word;
    std::vector<checker::analysis::clock> known_after;
    for (const auto& [source, follows] : plan) {
      const checker::analysis::clock before = follows ? known_after[*follows] : checker::analysis::clock{};
      checker::analysis::task* running = nullptr;
      run(where, *images.emplace_back(load(where, source)), in_clusters, seed, data,
          [&](launch& l) { running = &checks.start_launch(l, before, false); });
      known_after.push_back(checks.finish(*running));
    }
    ASSERT_EQ(found, reference.racy_bytes.contains(first_data + 4 * word))
        << "seed " << seed << ", word " << word;
    ++counts[found ? 0 : 1];
  }
}

TEST(clocks, find_the_races_that_dense_clocks_find) {
  std::array<int, 2> counts{};
  for (unsigned seed = 0; seed < 400 && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    expect_the_same_words({{random_program(random, 90), {}}}, seed, counts);
  }
  EXPECT_GT(std::ranges::min(counts), 1000);
}

TEST(clocks, do_so_across_launches) {
  std::array<int, 2> counts{};
  for (unsigned seed = 0; seed < 120 && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    std::vector<planned_launch> plan;
    for (int i = 0; i < most_launches; ++i) {
      const int follows = static_cast<int>(random() % (i + 2)) - 1;
      plan.push_back({random_program(random, 25),
                      i == 0 || follows < 0 ? std::nullopt : std::optional(std::min(follows, i - 1))});
    }
    expect_the_same_words(plan, seed, counts);
  }
  EXPECT_GT(std::ranges::min(counts), 300);
}

TEST(clocks, do_so_in_shared_memory_with_and_without_clusters) {
  std::size_t racy = 0;
  constexpr unsigned seeds = 400;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    std::mt19937 random(seed);
    const std::string source = random_shared_program(random);
    const extent two{{cluster_size, 1, 1}};
    const launch_shape shape = seed % 8 == 0 ? launch_shape{two, in_clusters.block, two, true}
                                             : launch_shape{unit_extent, in_clusters.block};
    world first;
    dense_clocks reference;
    first.events = &reference;
    run(first, *load(first, source), shape, seed, allocate(first), [](launch&) {});
    std::set<int> expected, found;
    for (const u64 each : reference.racy_bytes)
      expected.insert((shared_offset_of(each) - reserved_shared_bytes) / slot_bytes);

    world where;
    checker::analysis::analyser checks(where, {}, [&](const checker::report::finding& each) {
      found.insert(std::stoi(each.summary.substr(each.summary.find("offset ") + 7)) / slot_bytes);
    });
    where.events = &checks;
    run(where, *load(where, source), shape, seed, allocate(where),
        [&](launch& l) { checks.start_launch(l, {}, false); });
    ASSERT_EQ(found, expected) << "seed " << seed << '\n' << source;
    racy += found.size();
  }
  EXPECT_GT(std::min<std::size_t>(racy, seeds * slots - racy), 600U);
}

}  // namespace
