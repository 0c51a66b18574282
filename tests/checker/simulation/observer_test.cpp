// The machine alone, with an observer that writes down its events.
#include <cstring>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "machine/image.hpp"
#include "machine/scheduler.hpp"

namespace {

using namespace checker::machine;

constexpr const char* source = R"(.version 8.4
.target sm_90
.address_size 64
.visible .entry k(.param .u64 data) {
  .shared .align 16 .b8 tile[16];
  .reg .b64 p;
  .reg .b32 x;
  ld.param.u64 p, [data];
  ld.acquire.gpu.global.u32 x, [p+4];
  cp.async.ca.shared.global [tile], [p], 8;
  bar.sync 3;
  cp.async.wait_all;
  fence.sc.sys;
  red.shared.add.u32 [tile], x;
})";

struct recorder : observer {
  std::vector<std::string> lines;

  void launch_started(const launch& l) override { lines.push_back("start " + l.program.name); }
  void launch_finished(const launch&) override { lines.emplace_back("finish"); }
  void copy_issued(const copy_event& copy) override { lines.push_back(fmt::format("issue {}", copy.bytes)); }
  void copy_landed(const copy_event& copy) override { lines.push_back(fmt::format("land {}", copy.bytes)); }

  void accessed(const warp& w, lane_mask, const memory_access& what,
                const per_lane<u64>& addresses) override {
    if (window::contains(window::parameter, addresses[0])) return;
    lines.push_back(fmt::format("{} at +{}, order {}", w.site(0, "").instruction, addresses[0] % 16,
                                static_cast<int>(what.ordering.order)));
  }

  void synchronised(const warp& w, lane_mask, const sync_event& event) override {
    lines.push_back(fmt::format("{} on {}", w.instruction_of(0).source->name(), event.object));
  }
};

TEST(observer, sees_each_event_in_order) {
  recorder events;
  context where;
  where.events = &events;
  std::vector<checker::ptx::module> modules;
  modules.push_back(checker::ptx::parse(source));
  image code(where, std::move(modules));
  launch l(where, code.link(code.find("k"), 0), {});
  const u64 address = where.memory.allocate(memory_kind::device, 16, 0)->address();
  l.parameters.resize(sizeof address);
  std::memcpy(l.parameters.data(), &address, sizeof address);

  scheduler kernels(where, 0);
  kernels.start(l);
  while (!kernels.empty()) kernels.run_round();
  EXPECT_EQ(events.lines,
            (std::vector<std::string>{"start k", "ld.acquire.gpu.global.u32 at +4, order 2", "issue 8",
                                      "bar.sync on 3", "bar.sync on 3", "land 8", "fence.sc.sys on 0",
                                      "red.shared.add.u32 at +0, order 1", "finish"}));
}

}  // namespace
