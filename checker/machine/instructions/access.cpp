// Loads, stores and cache hints.
#include "machine/instructions/access.hpp"

#include <atomic>
#include <cstring>

#include <fmt/core.h>

#include "machine/instructions/async_copies.hpp"
#include "machine/instructions/lanewise.hpp"

namespace checker::machine {
namespace {

memory_access take_access(decoder& d, access_kind kind, ptx::type type, int length) {
  memory_access what{kind, type.bytes() * length, type.bytes()};
  what.is_volatile = d.take("volatile");
  d.take("mmio");
  what.ordering =
      d.take_ordering(what.is_volatile ? ordering{memory_order::relaxed, memory_scope::system} : ordering{});
  what.non_coherent = d.take("nc") || d.take("proxy::readonly") || d.source.opcode == "ldu";
  skip_cache_hints(d);
  return what;
}

/// Calls `build` with a zero of the integer type of that size.
template <class Build>
action with_word(int bytes, bool is_signed, Build build) {
  switch (bytes) {
    case 1: return is_signed ? build(std::int8_t{}) : build(u8{});
    case 2: return is_signed ? build(s16{}) : build(u16{});
    case 4: return is_signed ? build(s32{}) : build(u32{});
    default: return build(u64{});
  }
}

template <class T>
T read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

action load(decoder& d) {
  const ptx::type type = d.take_type();
  const int length = d.take_vector_length();
  const memory_access what = take_access(d, access_kind::load, type, length);
  const value_rows values = take_values(d, 0, type, length, true);
  const address_operand where = d.address(1, d.take_space());
  if (what.ordering.order != memory_order::weak) d.communicates_through(where);
  return with_word(values.bytes, type.is_signed(), [&]<class T>(T) -> action {
    return [=](warp& w, lane_mask lanes) {
      per_lane<std::byte*> bytes;
      locate(w, lanes, where, what, bytes);
      std::size_t offset = 0;
      for (const reg row : values.rows) {
        u64* results = w.values(row);
        for_lanes_in_parallel(lanes,
                              [&](int lane) { results[lane] = to_row(read<T>(bytes[lane] + offset)); });
        offset += sizeof(T);
      }
      if (what.ordering.order != memory_order::weak) {
        fence_host(what.ordering);
        w.note_poll();
      }
    };
  });
}

action zero_shared(decoder& d) {
  d.take("weak");
  d.require(d.immediate(2) == 0);
  const address_operand where = d.address(0, d.take_space());
  d.communicates_through(where);
  return [where, size = d.input(1)](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const auto count = static_cast<u32>(w.values(size)[lane]);
      if (count % 8 != 0) {
        raise_fault(w, lane, "copy-misuse", "runs st.bulk",
                    fmt::format("st.bulk of {} bytes; the size must be a multiple of 8", count),
                    "clear the rest with plain stores");
      }
      per_lane<u64> addresses{};
      addresses[lane] = where.generic(w, lane);
      std::byte* bytes = locate_range(w, lane, where.space, addresses[lane], count, 8, true).data;
      if (w.world.events != nullptr) {
        w.world.events->accessed(w, lane_bit(lane), {access_kind::store, static_cast<int>(count), 8},
                                 addresses, nullptr);
      }
      std::fill_n(bytes, count, std::byte{0});
      ++w.activity.changes;
    });
  };
}

action store(decoder& d) {
  if (d.take("async")) return store_async(d);
  if (d.take("bulk")) return zero_shared(d);
  const ptx::type type = d.take_type();
  const int length = d.take_vector_length();
  const memory_access what = take_access(d, access_kind::store, type, length);
  const value_rows values = take_values(d, 1, type, length, false);
  constexpr std::size_t most_rows = 8;
  d.require(values.rows.size() <= most_rows);
  const address_operand where = d.address(0, d.take_space());
  if (what.ordering.order != memory_order::weak) d.communicates_through(where);
  return with_word(values.bytes, false, [&]<class T>(T) -> action {
    return [=](warp& w, lane_mask lanes) {
      per_lane<std::byte*> bytes;
      std::array<const u64*, most_rows> sources;
      std::ranges::transform(values.rows, sources.begin(), [&](reg row) { return w.values(row); });
      const stored_values stored{{sources.data(), values.rows.size()}, sizeof(T)};
      const bool others_can_see =
          locate(w, lanes, where, what, bytes, what.ordering.order == memory_order::weak ? &stored : nullptr);
      if (what.ordering.order != memory_order::weak) fence_host(what.ordering);
      T changed_bits = 0;
      std::size_t offset = 0;
      for (const u64* row : stored.rows) {
        for_each_lane(lanes, [&](int lane) {
          const T value = from_row<T>(row[lane]);
          changed_bits |= value ^ read<T>(bytes[lane] + offset);
          std::memcpy(bytes[lane] + offset, &value, sizeof value);
        });
        offset += sizeof(T);
      }
      if (others_can_see && changed_bits != 0) ++w.activity.changes;
      if (what.ordering.order != memory_order::weak) w.offer_turn();
    };
  });
}

/// The manual makes it a weak write of no particular value, so the line is as if it had never been written.
action discard_line(decoder& d) {
  constexpr int line_bytes = 128;
  d.require(d.take("L2") && d.immediate(1) == line_bytes);
  const address_operand where = d.address(0, d.take_space());
  d.communicates();
  return [where](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      per_lane<u64> addresses{};
      addresses[lane] = where.generic(w, lane);
      std::byte* const bytes =
          locate_range(w, lane, ptx::state_space::global, addresses[lane], line_bytes, line_bytes, true).data;
      if (w.world.events != nullptr)
        w.world.events->accessed(w, lane_bit(lane), {access_kind::store, line_bytes, 8}, addresses, nullptr);
      for (int at = 0; at < line_bytes; at += sizeof unwritten_word)
        std::memcpy(bytes + at, &unwritten_word, sizeof unwritten_word);
      ++w.activity.changes;
    });
  };
}

action cache_hint(decoder& d) {
  skip_cache_hints(d);
  const ptx::state_space space = d.take_space();
  d.take("tensormap");
  if (!d.take("valid_addr")) return no_effect();
  // The program promises an address that it could load from.
  return [where = d.address(0, space)](warp& w, lane_mask lanes) {
    for_each_lane(lanes,
                  [&](int lane) { locate_range(w, lane, where.space, where.generic(w, lane), 1, 1, false); });
  };
}

action create_policy(decoder& d) {
  skip_cache_hints(d);
  d.take_any({"range", "fractional", "cvt"});
  d.take_space();
  d.take_type();
  return lanewise<>(d.output(0), {}, [] { return 0; });
}

constexpr family access_table[] = {{"ld", load},
                                   {"ldu", load},
                                   {"st", store},
                                   {"prefetch", cache_hint},
                                   {"prefetchu", cache_hint},
                                   {"applypriority", cache_hint},
                                   {"discard", discard_line},
                                   {"createpolicy", create_policy}};

}  // namespace

value_rows take_values(decoder& d, std::size_t operand, ptx::type type, int length, bool written) {
  d.require(d.parts(operand).size() == static_cast<std::size_t>(length) && type.bytes() > 0);
  value_rows values{{}, std::min(type.bytes(), 8)};
  for (const ptx::operand& part : d.parts(operand)) {
    if (type.bits == 128) {
      for (const reg half : d.wide_register(part, written)) values.rows.push_back(half);
    } else {
      values.rows.push_back(written ? d.output(part) : d.input(part, type));
    }
  }
  return values;
}

void skip_cache_hints(decoder& d) {
  d.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.skip_with_prefix("L1");
  d.skip_with_prefix("L2");
}

void fence_host(ordering how) {
  const bool total = how.order == memory_order::seq_cst && how.scope == memory_scope::system;
  total ? std::atomic_thread_fence(std::memory_order_seq_cst)
        : std::atomic_thread_fence(std::memory_order_acq_rel);
}

family_list access_families() { return access_table; }

}  // namespace checker::machine
