// Litmus tests. Seeds must give each outcome that the PTX model allows here, and never one that it forbids.
#include <regex>

#include <fmt/core.h>

#include "analysis/analyser.hpp"
#include "ptx_programs.hpp"

namespace {

using namespace test;

struct litmus {
  const char* name;
  /// The code of each thread, which is alone in its block. It has the words x and y, and the registers a and b.
  std::vector<std::string> threads;
  /// x and y, then each thread's a and b. A dot stands for any value.
  const char* outcome;
  bool is_allowed;
};

std::string write_to(const char* word, int value, const char* order = "relaxed") {
  return fmt::format("st.{}.gpu.b32 [{}], {};", order, word, value);
}
std::string read_into(const char* into, const char* word, const char* order = "relaxed") {
  return fmt::format("ld.{}.gpu.b32 {}, [{}];", order, into, word);
}
std::string add_to(const char* word) { return fmt::format("red.relaxed.gpu.add.u32 [{}], 1;", word); }

litmus store_buffering(const char* name, const std::string& fence, bool is_allowed) {
  return {name,
          {write_to("x", 1) + fence + read_into("a", "y"), write_to("y", 1) + fence + read_into("a", "x")},
          ".. 0. 0.",
          is_allowed};
}

litmus message(const char* name, const char* release, const char* acquire, bool is_allowed) {
  return {name,
          {write_to("x", 1) + write_to("y", 1, release), read_into("a", "y", acquire) + read_into("b", "x")},
          ".. .. 10",
          is_allowed};
}

litmus two_readers(const char* name, const std::string& fence, bool is_allowed) {
  return {name,
          {write_to("x", 1), write_to("y", 1), read_into("a", "x") + fence + read_into("b", "y"),
           read_into("a", "y") + fence + read_into("b", "x")},
          ".. .. .. 10 10",
          is_allowed};
}

litmus crossed_stores(const char* name, const std::string& fence, bool is_allowed) {
  return {name,
          {write_to("x", 1) + fence + write_to("y", 2), write_to("y", 1) + fence + write_to("x", 2)},
          "11 .. ..",
          is_allowed};
}

std::vector<litmus> all_tests() {
  const std::string sc = "fence.sc.gpu;", acq_rel = "fence.acq_rel.gpu;";
  return {
      store_buffering("store buffering", acq_rel, true),
      store_buffering("store buffering with too narrow a fence.sc", "fence.sc.cta;", true),
      store_buffering("store buffering with fence.sc", sc, false),
      message("a message with no release", "relaxed", "acquire", true),
      message("a message with no acquire", "release", "relaxed", true),
      message("a message", "release", "acquire", false),
      two_readers("readers that disagree", acq_rel, true),
      two_readers("readers that disagree despite fence.sc", sc, false),
      crossed_stores("crossed stores", "", true),
      crossed_stores("crossed stores with fence.sc", sc, false),
      {"a second read goes back",
       {write_to("x", 1), read_into("a", "x") + read_into("b", "x")},
       ".. .. 10",
       false},
      {"a read misses its own store",
       {write_to("x", 1), write_to("x", 2) + read_into("a", "x")},
       ".. .. 0.",
       false},
      {"a store goes before what its thread has read",
       {write_to("x", 1), read_into("a", "x") + write_to("x", 2)},
       "1. .. 1.",
       false},
      {"a store comes between an atomic and its value", {add_to("x"), write_to("x", 5)}, "1. .. ..", false},
      {"what a thread has only seen is not passed on",
       {write_to("x", 1), read_into("a", "x") + write_to("y", 1, "release"),
        read_into("a", "y", "acquire") + read_into("b", "x")},
       ".. .. 1. 10",
       false},
      {"the order of fences is not passed on",
       {write_to("x", 1) + sc + read_into("a", "y"), write_to("y", 1) + sc + write_to("y", 2),
        read_into("a", "y", "acquire") + read_into("b", "x")},
       ".. 0. .. 20",
       false},
  };
}

std::string litmus_source(const litmus& test) {
  std::string code = R"(.version 8.6 .target sm_90 .address_size 64 .visible .entry k(.param .u64 data) {
      .reg .b64 x, y; .reg .b32 id, a, b; .reg .pred q;
      ld.param.u64 x, [data]; add.u64 y, x, 4; mov.u32 id, %ctaid.x; mov.u32 a, 0; mov.u32 b, 0;)";
  for (std::size_t i = 0; i < test.threads.size(); ++i) {
    code += fmt::format(
        "setp.ne.u32 q, id, {0}; @q bra next{0}; {1} st.v2.b32 [x+{2}], {{a, b}}; ret; next{0}:\n", i,
        test.threads[i], 8 * (i + 1));
  }
  return code + "ret; }";
}

std::string outcome_of(const litmus& test, u64 seed) {
  world where;
  checker::report::settings chosen;
  chosen.seed = seed;
  checker::analysis::analyser checks(where, chosen, [](const checker::report::finding&) {});
  where.events = &checks;
  const auto blocks = static_cast<u32>(test.threads.size());
  allocation& words = *where.memory.allocate(memory_kind::device, u64{8} * (blocks + 1), 0);
  words.fill(words.address(), words.size(), 0);
  run(where, *load(where, litmus_source(test)), {{{blocks, 1, 1}}}, seed, words.address(),
      [&](launch& l) { checks.start_launch(l, {}, false); });
  const std::byte* const bytes = words.bytes(words.address(), words.size());
  std::string text;
  for (u64 at = 0; at < words.size(); at += 8)
    text += fmt::format("{}{}{}", at == 0 ? "" : " ", std::to_integer<int>(bytes[at]),
                        std::to_integer<int>(bytes[at + 4]));
  return text;
}

TEST(stale_values, give_what_the_model_allows_and_nothing_else) {
  for (const litmus& test : all_tests()) {
    const std::regex outcome(test.outcome);
    bool is_seen = false;
    for (u64 seed = 1; seed <= 2000 && !is_seen; ++seed)
      is_seen = std::regex_match(outcome_of(test, seed), outcome);
    EXPECT_EQ(is_seen, test.is_allowed) << test.name;
  }
}

}  // namespace
