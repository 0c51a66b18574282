#include "machine/warp.hpp"

#include <algorithm>
#include <string_view>

#include "machine/code/image.hpp"
#include "machine/scheduling/loop_trace.hpp"

namespace checker::machine {
namespace {

/// Lanes that loop give way to the rest of their warp once their impatience reaches this. It takes a few
/// polls, so that a short wait does not split a warp, or many quanta.
constexpr u32 patience = 256;
constexpr u32 impatience_per_poll = 64;
constexpr u32 impatience_per_quantum = 1;

/// After this many instructions a warp counts as computing again.
constexpr u64 poll_memory = 100'000;

constexpr u64 steps_per_change_of_branch = 3;

constexpr u64 turn_extension = 1024;
constexpr u64 longest_turn = 1 << 20;

template <class T>
u64 mix_in(u64 digest, std::span<const T> values) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  return random_stream(digest ^ std::hash<std::string_view>()(bytes)).next();
}

void append_lines(const instruction& at, std::vector<report::source_line>& innermost_first) {
  if (at.source == nullptr) return;
  for (int i = at.source->location; i != ptx::no_location; i = at.module->locations[i].inlined_at) {
    const ptx::location& place = at.module->locations[i];
    const auto file = at.module->files.find(place.file);
    if (file == at.module->files.end()) continue;
    const auto inlined = at.module->strings.find(place.function);
    const auto quote = at.module->quotes.find({place.file, place.line});
    innermost_first.push_back({file->second, place.line,
                               demangle(inlined != at.module->strings.end() ? inlined->second : at.function),
                               quote != at.module->quotes.end() ? quote->second : ""});
  }
}

}  // namespace

std::vector<report::source_line> lines_of(const call_path& path) {
  std::vector<report::source_line> lines;
  for (const instruction* each : path) append_lines(*each, lines);
  std::ranges::reverse(lines);
  return lines;
}

warp::warp(machine::block& owner, int index_in_block, lane_mask lanes, std::vector<u64> registers)
    : block(owner),
      launch(owner.launch),
      world(owner.launch.world),
      activity(owner.cluster.activity),
      index(index_in_block),
      registers_(std::move(registers)),
      predicates_(launch.program.predicate_count),
      live_(lanes),
      runnable_(lanes) {
  const program& code = launch.program;
  if (registers_.empty()) {
    registers_.resize(std::size_t{code.register_count} * warp_size);
    for (const auto& [bits, row] : code.literals) std::fill_n(values(row), warp_size, bits);
  }
  // Which warp had the registers before depends on the workers' timing.
  for (const reg row : code.rows_read_unset) std::fill_n(values(row), warp_size, 0);
  predicates_[true_predicate.index] = all_lanes;
  pcs_.fill(code.routines.back().entry);
}

warp::~warp() {
  for (const thread_stack& each : stacks_) launch.deep_stack_bytes -= each.deep_bytes;
}

thread_stack& warp::stack(int lane) {
  if (stacks_.empty()) {
    stacks_.resize(warp_size);
    for (thread_stack& each : stacks_) {
      each.memory.resize(launch.program.routines.back().frame_bytes);
      fill_with_garbage(each.memory);
    }
  }
  return stacks_[lane];
}

thread_copies& warp::copies(int lane) {
  copies_.resize(warp_size);
  return copies_[lane];
}

bool warp::select_lanes() {
  if (runnable_ == 0) return false;
  if ((runnable_ & ~deferred_) == 0) deferred_ = 0;
  const lane_mask candidates = runnable_ & ~deferred_;
  // In locals, since the compiler must assume that a member may be one of `pcs_`.
  u32 lowest = ~u32{0}, next = ~u32{0};
  for_lanes_in_parallel(candidates, [&](int lane) { lowest = std::min(lowest, pcs_[lane]); });
  lane_mask chosen = 0;
  for (u32 lane = 0; lane < warp_size; ++lane) chosen |= u32{pcs_[lane] == lowest} << lane;
  active_ = chosen & runnable_;
  for_each_lane(candidates & ~active_, [&](int lane) { next = std::min(next, pcs_[lane]); });
  pc_ = lowest;
  stop_at_ = next;
  deferred_ &= ~active_;
  return true;
}

bool warp::holds_before(const instruction& next) {
  const lane_mask lanes = active_ & test(next.guard);
  if (lanes == 0 || !next.communicates(*this, lanes)) return false;
  if (block.cluster.stores != nullptr) return yielding_ = is_held_ = true;
  ++activity.communications;
  return false;
}

// Only at a strong access can the order of a warp's branches change what a thread learns, and so what races.
bool warp::lets_other_lanes_go_first() {
  random_stream* preemption = block.cluster.preemption;
  if (preemption == nullptr || (runnable_ & ~active_) == 0 || (active_ & test(current_->guard)) == 0 ||
      preemption->below(steps_per_change_of_branch) != 0)
    return false;
  deferred_ = active_;
  return true;
}

bool warp::stops_for_delay() {
  const std::optional<delay>& asked = launch.delay;
  if (!asked || asked->pc != pc_ || asked->warp != index || asked->block != block.index) return false;
  const lane_mask lanes = active_ & test(current_->guard) & asked->lanes & ~past_delay_;
  if (lanes == 0) {
    past_delay_ &= ~active_;
    return false;
  }
  leave(lanes, pc_);
  runnable_ &= ~lanes;
  delayed_ |= lanes;
  return true;
}

void warp::end_delay() {
  world.has_forced = true;
  runnable_ |= delayed_;
  past_delay_ |= std::exchange(delayed_, 0);
}

void warp::show_instruction() {
  if (world.trace != nullptr) world.trace->on_instruction(*this, pc_ - 1);
  if (world.events != nullptr) world.events->executing(*this, *current_);
}

u32 warp::run(u32 quantum) {
  const instruction* code = launch.program.code.data();
  const bool shows_all =
      launch.program.has_warpgroup_products || launch.program.uses_tensor_memory || world.trace != nullptr;
  const bool may_delay = launch.delay.has_value();
  turn_start_ = executed_;
  quantum_end_ = executed_ + quantum;
  changes_at_iteration_start_ += activity.changes - changes_at_turn_end_;
  yielding_ = is_held_ = false;
  while (!yielding_ && select_lanes()) {
    do {
      current_ = &code[pc_];
      if (current_->communicates && holds_before(*current_)) [[unlikely]]
        break;
      if (current_->operation.is_strong && lets_other_lanes_go_first()) [[unlikely]]
        break;
      if (may_delay && stops_for_delay()) [[unlikely]]
        break;
      ++pc_;
      ++executed_;
      if (is_watched || shows_all) show_instruction();
      if (const lane_mask lanes = active_ & test(current_->guard); lanes != 0) current_->run(*this, lanes);
    } while (pc_ < stop_at_);
    leave(active_, pc_);
  }
  changes_at_turn_end_ = activity.changes;
  return static_cast<u32>(executed_ - turn_start_);
}

void warp::leave(lane_mask lanes, u32 pc) {
  for_lanes_in_parallel(lanes, [&](int lane) { pcs_[lane] = pc; });
  active_ &= ~lanes;
  stop_at_ = 0;
}

void warp::jump(lane_mask lanes, u32 target) {
  if (target < pc_) end_iteration();
  if (impatience_ >= patience) {
    deferred_ |= lanes;
    impatience_ = 0;
  }
  if (lanes == active_) {
    pc_ = target;
  } else {
    leave(lanes, target);
  }
}

void warp::end_iteration() {
  const bool changed = activity.changes != changes_at_iteration_start_;
  if (changed && polled_in_iteration_) last_poll_ = nullptr;
  if (polled_in_iteration_ && !changed) {
    yield(impatience_per_poll);
  } else if (executed_ >= quantum_end_) {
    yield(polled_in_iteration_ ? impatience_per_poll : impatience_per_quantum);
  }
  polled_in_iteration_ = false;
  changes_at_iteration_start_ = activity.changes;
}

void warp::yield(u32 impatience) {
  impatience_ = (runnable_ & ~active_) != 0 ? impatience_ + impatience : 0;
  yielding_ = true;
  stop_at_ = 0;
}

void warp::suspend(lane_mask lanes, wait_reason reason) {
  leave(lanes, pc_);
  runnable_ &= ~lanes;
  waiting_[static_cast<int>(reason)] |= lanes;
}

void warp::keep_waiting(lane_mask lanes, wait_reason reason) {
  for (lane_mask& each : waiting_) each &= ~lanes;
  waiting_[static_cast<int>(reason)] |= lanes;
}

void warp::resume(lane_mask lanes) {
  for (lane_mask& each : waiting_) each &= ~lanes;
  runnable_ |= lanes;
  stop_at_ = 0;
}

void warp::exit(lane_mask lanes) {
  leave(lanes, pc_);
  runnable_ &= ~lanes;
  live_ &= ~lanes;
}

void warp::sleep(u64 nanoseconds) {
  wakes_at_ = world.now + nanoseconds;
  yield(0);
}

void warp::extend_turn() {
  if (executed_ - turn_start_ < longest_turn)
    quantum_end_ = std::max(quantum_end_, executed_ + turn_extension);
}

void warp::offer_turn() {
  random_stream* preemption = block.cluster.preemption;
  if (preemption != nullptr && preemption->below(2) == 0) yield(0);
}

void warp::note_poll(u64 mbarrier) {
  offer_turn();
  polled_mbarrier_ = mbarrier;
  polled_in_iteration_ = true;
  last_poll_ = current_;
  last_pollers_ = active_;
  executed_at_last_poll_ = executed_;
  ++activity.polls;
}

bool warp::is_polling() const {
  return last_poll_ != nullptr && executed_ - executed_at_last_poll_ < poll_memory;
}

void warp::announce(lane_mask lanes, const sync_event& event) const {
  if (world.events != nullptr) world.events->synchronised(*this, lanes, event);
}

u64 warp::state_digest() const {
  u64 digest = mix_in<u64>(0, registers_);
  digest = mix_in<lane_mask>(digest, predicates_);
  digest = mix_in<u32>(digest, pcs_);
  for (const thread_stack& each : stacks_)
    digest = mix_in<std::byte>(digest + each.frames.size(), each.memory);
  return digest;
}

const instruction& warp::instruction_of(int lane) const {
  if (has_lane(active_, lane)) return *current_;
  if (!has_lane(runnable_, lane)) return launch.program.code[pcs_[lane] - 1];
  return is_polling() && has_lane(last_pollers_, lane) ? *last_poll_ : launch.program.code[pcs_[lane]];
}

report::site warp::site(int lane, std::string action) const {
  const instruction& at = instruction_of(lane);
  report::site result;
  static_cast<report::submission&>(result) = launch.submission();
  result.kernel = launch.program.name;
  result.action = std::move(action);
  result.block = block.index;
  result.thread = launch.block.point(index * warp_size + lane);
  result.instruction = at.source != nullptr ? at.source->name() : "ret";
  result.lines = lines_of(path_of(lane));
  return result;
}

call_path warp::path_of(int lane) const {
  constexpr std::size_t longest = 16;
  call_path path{&instruction_of(lane)};
  for (std::size_t i = is_in_call(lane) ? stacks_[lane].frames.size() : 0; i-- > 0;) {
    if (i == 0 || path.size() < longest)
      path.push_back(&launch.program.code[stacks_[lane].frames[i].return_pc - 1]);
  }
  return path;
}

}  // namespace checker::machine
