// Shuffles, votes and the other instructions that the lanes of a mask run together.
#include "machine/instructions/collectives.hpp"

#include "machine/instructions/combiner.hpp"
#include "machine/instructions/float_rules.hpp"
#include "machine/sync/meeting.hpp"

namespace checker::machine {
namespace {

/// What a shuffle from an absent lane gives.
constexpr u64 undefined_value = 0x7ffd'7efd;

/// The mask is the last operand. `hold` writes the results of the lanes that met.
template <class Hold>
action collective(decoder& d, meeting what, const Hold& hold) {
  d.require(d.take("sync"));
  what.kind = std::hash<std::string>()(d.source.name());
  what.hold = [hold](warp& w, lane_mask lanes) {
    w.announce(lanes, {sync_kind::collective, w.meeting_terms[first_lane(lanes)]});
    hold(w, lanes);
    w.resume(lanes);
  };
  return [what = std::make_shared<const meeting>(std::move(what)), mask = d.input(d.operand_count() - 1)](
             warp& w, lane_mask lanes) {
    per_lane<u64> terms;
    const u64* masks = w.values(mask);
    for_lanes_in_parallel(all_lanes, [&](int lane) { terms[lane] = static_cast<lane_mask>(masks[lane]); });
    attend(w, lanes, *what, terms);
  };
}

/// For `d{|p}, a, ...`.
meeting with_operands(decoder& d, std::size_t inputs) {
  meeting what;
  what.result = d.output(d.parts(0)[0]);
  what.result_predicate = d.second_output(0);
  for (std::size_t i = 0; i < inputs; ++i) what.inputs[i] = d.input(i + 1);
  return what;
}

/// Read before any result is written, which may go to the same register.
per_lane<u64> first_inputs(warp& w, lane_mask lanes, int bits) {
  per_lane<u64> values{};
  for_each_lane(lanes, [&](int lane) { values[lane] = meeting_input(w, lane, 0) & low_bits(bits); });
  return values;
}

enum class shuffle_mode { up, down, butterfly, index };

/// The lane to read, if it is within the caller's segment.
std::optional<int> shuffle_source(shuffle_mode mode, int lane, u64 distance, u64 control) {
  const int b = static_cast<int>(distance & 31);
  const int segment = static_cast<int>(control >> 8 & 31);
  const int bound = (lane & segment) | (static_cast<int>(control & 31) & ~segment);
  if (mode == shuffle_mode::up) return lane - b >= bound ? std::optional(lane - b) : std::nullopt;
  const int source = mode == shuffle_mode::down        ? lane + b
                     : mode == shuffle_mode::butterfly ? lane ^ b
                                                       : (lane & segment) | (b & ~segment);
  return source <= bound ? std::optional(source) : std::nullopt;
}

action shuffle(decoder& d) {
  d.take_type();
  const auto mode = static_cast<shuffle_mode>(d.take_one({"up", "down", "bfly", "idx"}));
  return collective(d, with_operands(d, 3), [mode](warp& w, lane_mask lanes) {
    const per_lane<u64> values = first_inputs(w, lanes, 32);
    const lane_mask readable = lanes & static_cast<lane_mask>(w.meeting_terms[first_lane(lanes)]);
    per_lane<int> sources;
    for_each_lane(lanes, [&](int lane) {
      const std::optional<int> found =
          shuffle_source(mode, lane, meeting_input(w, lane, 1), meeting_input(w, lane, 2));
      sources[lane] = has_lane(readable, found.value_or(lane)) ? found.value_or(lane) : -1;
      set_meeting_result(w, lane, sources[lane] >= 0 ? values[sources[lane]] : undefined_value,
                         found.has_value());
    });
    if (w.world.events != nullptr) w.world.events->shuffled(w, lanes, sources);
  });
}

action vote(decoder& d) {
  enum class vote_mode { all, any, uniform, ballot };
  d.take_type();
  const auto mode = static_cast<vote_mode>(d.take_one({"all", "any", "uni", "ballot"}));
  meeting what;
  what.input_predicate = d.predicate_input(1);
  if (mode == vote_mode::ballot) {
    what.result = d.output(0);
  } else {
    what.result_predicate = d.predicate_output(0);
  }
  return collective(d, what, [mode](warp& w, lane_mask lanes) {
    const lane_mask votes = meeting_votes(w, lanes);
    const bool verdict =
        mode == vote_mode::any ? votes != 0 : votes == lanes || (mode == vote_mode::uniform && votes == 0);
    for_each_lane(lanes, [&](int lane) { set_meeting_result(w, lane, votes, verdict); });
  });
}

action match(decoder& d) {
  const bool needs_all = d.take_one({"any", "all"}) != 0;
  return collective(d, with_operands(d, 1), [needs_all, bits = d.take_type().bits](warp& w, lane_mask lanes) {
    const per_lane<u64> values = first_inputs(w, lanes, bits);
    for_each_lane(lanes, [&](int lane) {
      lane_mask alike = 0;
      for_each_lane(lanes, [&](int other) { alike |= values[other] == values[lane] ? lane_bit(other) : 0; });
      set_meeting_result(w, lane, needs_all && alike != lanes ? 0 : alike, alike == lanes);
    });
  });
}

action reduce(decoder& d) {
  const ptx::type type = d.take_type();
  const u64 kept_bits = d.take("abs") ? ~sign_bit(type) : ~u64{0};
  combiner combine;
  if (type.is_float()) {
    combine = [type, largest = d.take_one({"min", "max"}) != 0, nan_wins = d.take("NaN")](
                  u64 a, u64 b, bool) { return float_extreme(a, b, type, largest, nan_wins); };
  } else {
    combine = take_combiner(d, type);
  }
  return collective(d, with_operands(d, 1), [=](warp& w, lane_mask lanes) {
    const per_lane<u64> values = first_inputs(w, lanes, 32);
    u64 total = values[first_lane(lanes)] & kept_bits;
    // A float meets itself too, so that a lone NaN becomes the canonical one.
    for_each_lane(type.is_float() ? lanes : lanes & (lanes - 1),
                  [&](int lane) { total = combine(total, values[lane] & kept_bits, false); });
    for_each_lane(lanes, [&](int lane) { set_meeting_result(w, lane, total, false); });
  });
}

action elect(decoder& d) {
  return collective(d, with_operands(d, 0), [](warp& w, lane_mask lanes) {
    for_each_lane(
        lanes, [&](int lane) { set_meeting_result(w, lane, first_lane(lanes), lane == first_lane(lanes)); });
  });
}

action active_mask(decoder& d) {
  d.take_type();
  return [result = d.output(0)](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) { w.values(result)[lane] = lanes; });
  };
}

constexpr family collective_table[] = {{"shfl", shuffle}, {"vote", vote},   {"match", match},
                                       {"redux", reduce}, {"elect", elect}, {"activemask", active_mask}};

}  // namespace

action warp_barrier(decoder& d) {
  return collective(d, {}, [](warp& w, lane_mask lanes) { w.announce(lanes, {sync_kind::warp_barrier}); });
}

family_list collective_families() { return collective_table; }

}  // namespace checker::machine
