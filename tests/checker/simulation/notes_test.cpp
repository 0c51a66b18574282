// Random programs store few values, so that many of their races are harmless. Whenever another order could give a read, or the
// final contents, another value, the analysis must give a finding and not only notes.
#include <random>
#include <set>

#include <fmt/core.h>

#include "analysis/analyser.hpp"
#include "ptx_programs.hpp"

namespace {

using namespace test;

constexpr int threads_in_block = 64, block_count = 3;

enum class step_kind { load, store, warp_barrier, block_barrier };

struct step {
  step_kind kind;
  /// Counted through the whole grid.
  int thread;
  int value;
  /// All of that thread's warp take the step, each lane on a word of its own. Otherwise it takes the first word alone.
  bool is_by_warp;

  bool is_access() const { return kind <= step_kind::store; }
};

using steps = std::vector<step>;

steps random_steps(std::mt19937& random, bool is_shared) {
  using enum step_kind;
  const std::array threads{0, 32, 1, 64, 128};
  const std::array kinds{load, store, store, store, warp_barrier, block_barrier};
  const std::size_t cast = 2 + random() % (is_shared ? 2 : 4);
  steps all(3 + random() % 6);
  int value = static_cast<int>(random() % 2);
  for (step& each : all) {
    if (random() % 4 == 0) value = static_cast<int>(random() % 3);
    const int thread = threads[random() % cast];
    each = {kinds[random() % kinds.size()], thread, value, thread % warp_size == 0 && random() % 2 == 0};
  }
  return all;
}

std::string source_of(const steps& all, bool is_shared) {
  std::string code = fmt::format(
      R"(.version 8.6 .target sm_90 .address_size 64 .visible .entry k(.param .u64 data) {{
      .reg .b64 p; .reg .b32 t, id, w, x; .reg .pred q; .shared .align 4 .b8 words[128];
      mov.u32 t, %tid.x; mov.u32 id, %ctaid.x; mad.lo.u32 id, id, {}, t; shr.u32 w, id, 5; {}
      mov.u32 x, %laneid; mad.wide.u32 p, x, 4, p; {}
      )",
      threads_in_block, is_shared ? "cvta.shared.u64 p, words;" : "ld.param.u64 p, [data];",
      is_shared ? "setp.lt.u32 q, t, 32; @q st.b32 [p], 0; barrier.sync 0;" : "");
  for (const step& each : all) {
    if (!each.is_access()) {
      code += each.kind == step_kind::warp_barrier ? "bar.warp.sync -1;\n" : "barrier.sync 0;\n";
      continue;
    }
    code += each.is_by_warp ? fmt::format("setp.eq.u32 q, w, {}; ", each.thread / warp_size)
                            : fmt::format("setp.eq.u32 q, id, {}; ", each.thread);
    const int offset = -4 * (each.thread % warp_size);
    code += each.kind == step_kind::load ? fmt::format("@q ld.b32 x, [p+{}];\n", offset)
                                         : fmt::format("@q st.b32 [p+{}], {};\n", offset, each.value);
  }
  return code + "}";
}

/// For the first word. The place after the last step follows all others.
bool happens_before(const steps& all, std::size_t first, std::size_t second) {
  if (first >= second || second == all.size()) return first < second;
  const auto share = [&](int threads) { return all[first].thread / threads == all[second].thread / threads; };
  const auto lies_between = [&](step_kind barrier) {
    return std::ranges::count(std::span(all).subspan(first, second - first), barrier, &step::kind) != 0;
  };
  return share(1) || (share(warp_size) && lies_between(step_kind::warp_barrier)) ||
         (share(threads_in_block) && lies_between(step_kind::block_barrier));
}

/// What a read of the first word may give. The other words have some of its accesses.
std::set<int> values_for(const steps& all, std::size_t read) {
  std::vector<std::size_t> stores, known;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i].kind == step_kind::store && !happens_before(all, read, i)) stores.push_back(i);
    if (all[i].kind == step_kind::store && happens_before(all, i, read)) known.push_back(i);
  }
  std::set<int> values;
  if (known.empty()) values.insert(0);
  for (const std::size_t each : stores) {
    if (std::ranges::none_of(known, [&](std::size_t later) { return happens_before(all, each, later); }))
      values.insert(all[each].value);
  }
  return values;
}

bool depends_on_order(const steps& all) {
  for (std::size_t i = 0; i <= all.size(); ++i) {
    if ((i == all.size() || all[i].kind == step_kind::load) && values_for(all, i).size() > 1) return true;
  }
  return false;
}

TEST(notes, are_given_only_where_no_order_changes_a_value) {
  int harmful = 0, harmless_with_notes = 0, harmless_with_findings = 0;
  for (unsigned seed = 0; seed < 12'000; ++seed) {
    std::mt19937 random(seed);
    const bool is_shared = seed % 3 == 0;
    const steps all = random_steps(random, is_shared);
    const std::string source = source_of(all, is_shared);
    world where;
    bool has_note = false, has_finding = false;
    checker::analysis::analyser checks(where, {}, [&](const checker::report::finding& each) {
      (each.is_note() ? has_note : has_finding) = true;
    });
    where.events = &checks;
    allocation& words = *where.memory.allocate(memory_kind::device, 4 * warp_size, 0);
    words.fill(words.address(), words.size(), 0);
    run(where, *load(where, source), {{{block_count, 1, 1}}, {{threads_in_block, 1, 1}}}, seed,
        words.address(), [&](launch& l) { checks.start_launch(l, {}, false); });
    if (depends_on_order(all)) {
      ASSERT_TRUE(has_finding) << "seed " << seed << '\n' << source;
      ++harmful;
    } else if (has_finding || has_note) {
      ++(has_finding ? harmless_with_findings : harmless_with_notes);
    }
  }
  EXPECT_GT(harmful, 2000);
  // Two stores of different values are a finding, even if a third hides them from every read.
  EXPECT_GT(harmless_with_notes, 4 * harmless_with_findings);
}

}  // namespace
