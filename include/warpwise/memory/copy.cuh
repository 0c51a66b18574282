#pragma once

#include <warpwise/memory/transfer.cuh>

namespace warpwise {
namespace detail {

/// Four 16-byte loads per thread keep memory busy, and take 16 registers however long the row is.
inline constexpr int default_batch = 4;

/// Below this, most of a shifted copy would be its ends.
inline constexpr int least_shifted_bytes = 128;

/// The 16 bytes that start `shift` bytes into 32.
WARPWISE_DEVICE vec<uint32_t, 4> bytes_from(vec<uint32_t, 8> words, int shift) {
  // By selects, since a run-time index would move the words to local memory.
  WARPWISE_UNROLL
  for (int i = 0; i < 6; ++i) words[i] = (shift & 8) != 0 ? words[i + 2] : words[i];
  WARPWISE_UNROLL
  for (int i = 0; i < 5; ++i) words[i] = (shift & 4) != 0 ? words[i + 1] : words[i];
  vec<uint32_t, 4> result;
  WARPWISE_UNROLL
  for (int i = 0; i < 4; ++i) result[i] = isa::funnel_right(words[i], words[i + 1], shift % 4 * 8);
  return result;
}

template <class... Options>
struct copier {
  static_assert(
      ((is_any_kind<Options, alignment, batch_size> || is_source<Options> || is_destination<Options>) && ...),
      "warpwise: copy takes aligned<N>, unroll<N>, from(load options) and to(store options)");
  static_assert(count_options<alignment, Options...> <= 1 && count_options<batch_size, Options...> <= 1,
                "warpwise: give copy at most one aligned<N> and one unroll<N>");

  using source = typename unwrap<source_options, false, load_options<>, Options...>::type;
  using destination = typename unwrap<destination_options, false, store_options<>, Options...>::type;
  static_assert(source::promised_alignment == 0 && destination::promised_alignment == 0,
                "warpwise: aligned<N> covers both pointers of a copy; put it outside from() and to()");

  static constexpr int batch = option_value_or<batch_size, default_batch, Options...>;

  /// Size and group are constants: full batches need no predicates.
  template <int Width, size_t Bytes, int Threads>
  WARPWISE_DEVICE static void constant(int rank, char* to, const char* from) {
    constexpr int batch_bytes = batch * Threads * Width;
    constexpr size_t batches = Bytes / batch_bytes;
    // Two batches are cheaper than a loop, and leave a copy to or from a thread's own array in registers.
    if constexpr (batches > 2) {
      WARPWISE_NO_UNROLL
      for (const char* end = from + batches * batch_bytes; from != end;
           from += batch_bytes, to += batch_bytes) {
        at_once<batch_bytes, Width, Threads>(rank, to, from);
      }
      at_once<Bytes % batch_bytes, Width, Threads>(rank, to, from);
    } else if constexpr (batches > 0) {
      at_once<batch_bytes, Width, Threads>(rank, to, from);
      constant<Width, Bytes - batch_bytes, Threads>(rank, to + batch_bytes, from + batch_bytes);
    } else {
      at_once<Bytes, Width, Threads>(rank, to, from);
    }
  }

  /// Both pointers are aligned to Width.
  template <int Width>
  WARPWISE_DEVICE static void aligned(int rank, int threads, char* to, const char* from, int64_t bytes) {
    const int64_t body = bytes & -static_cast<int64_t>(Width);
    whole_pieces<Width>(rank, threads, to, from, body);
    if constexpr (Width > 1) few_bytes(rank, threads, to + body, from + body, static_cast<int>(bytes - body));
  }

  /// Both pointers are aligned to Known. The destination's aligned vectors are the body, whose bytes are shifted in registers if the
  /// source's lie elsewhere. A copy too short for that takes the widest pieces for which both can be aligned.
  template <int Known>
  WARPWISE_DEVICE static void unaligned(int rank, int threads, char* to, const char* from, int64_t bytes) {
    constexpr int most = max_piece_bytes;
    const auto to_bits = static_cast<unsigned>(reinterpret_cast<size_t>(to));
    const auto shift =
        static_cast<int>((static_cast<unsigned>(reinterpret_cast<size_t>(from)) - to_bits) % most);
    const bool shifts = shift != 0 && bytes >= least_shifted_bytes;
    const int width = shifts ? most : power_of_two_factor(shift, most);

    // A shifted vector is cut from two of the source, and neither may reach outside it.
    auto head = static_cast<int>(min<int64_t>((0 - to_bits) & (width - 1), bytes));
    if (shifts && head < shift) head += most;
    const int64_t body = (bytes - head - (shifts ? most - shift : 0)) & -static_cast<int64_t>(width);
    const auto tail = static_cast<int>(bytes - head - body);

    // The ends are in flight together with the body.
    isa::word<1> first{}, last{};
    read<source, 1>(rank < head, first, from + rank);
    to += head;
    from += head;
    read<source, 1>(rank < tail, last, from + body + rank);
    if (shifts) {
      shifted_pieces(rank, threads, to, from - shift, shift, body);
    } else {
      pieces_of<Known, most>(width, rank, threads, to, from, body);
    }
    write<destination, 1>(rank < head, to - head + rank, first);
    write<destination, 1>(rank < tail, to + body + rank, last);
    if (threads >= 2 * most) return;
    few_bytes(rank + threads, threads, to - head, from - head, head);
    few_bytes(rank + threads, threads, to + body, from + body, tail);
  }

 private:
  template <int Bytes, int Width, int Threads>
  WARPWISE_DEVICE static void at_once(int rank, char* to, const char* from) {
    byte_run<Bytes, Width, Threads> run;
    run.template load<source>(rank, from);
    run.template store<destination>(rank, to);
  }

  template <int Narrowest, int Width>
  WARPWISE_DEVICE static void pieces_of(int width, int rank, int threads, char* to, const char* from,
                                        int64_t bytes) {
    if (Width == Narrowest || width == Width) {
      whole_pieces<Width>(rank, threads, to, from, bytes);
    } else if constexpr (Width > Narrowest) {
      pieces_of<Narrowest, Width / 2>(width, rank, threads, to, from, bytes);
    }
  }

  template <int Width>
  WARPWISE_DEVICE static void whole_pieces(int rank, int threads, char* to, const char* from, int64_t bytes) {
    const int stride = threads * Width;
    const int step = batch * stride;
    to += rank * Width;
    from += rank * Width;
    WARPWISE_NO_UNROLL
    for (int64_t left = bytes - rank * Width; left > 0; left -= step, to += step, from += step) {
      const auto in_batch = static_cast<int>(min<int64_t>(left, step));
      isa::word<Width> held[batch] = {};
      read<source, Width>(always{}, held[0], from);
      WARPWISE_UNROLL
      for (int i = 1; i < batch; ++i) read<source, Width>(i * stride < in_batch, held[i], from + i * stride);
      write<destination, Width>(always{}, to, held[0]);
      WARPWISE_UNROLL
      for (int i = 1; i < batch; ++i)
        write<destination, Width>(i * stride < in_batch, to + i * stride, held[i]);
    }
  }

  /// Each piece takes two loads, so a batch is half as long.
  WARPWISE_DEVICE static void shifted_pieces(int rank, int threads, char* to, const char* from, int shift,
                                             int64_t bytes) {
    constexpr int width = max_piece_bytes, count = (batch + 1) / 2;
    const int stride = threads * width, step = count * stride;
    to += rank * width;
    from += rank * width;
    WARPWISE_NO_UNROLL
    for (int64_t left = bytes - rank * width; left > 0; left -= step, to += step, from += step) {
      const auto in_batch = static_cast<int>(min<int64_t>(left, step));
      vec<uint32_t, 8> held[count] = {};
      WARPWISE_UNROLL
      for (int i = 0; i < count; ++i)
        read<source, width>(i == 0 || i * stride < in_batch, held[i], from + i * stride);
      WARPWISE_UNROLL
      for (int i = 0; i < count; ++i)
        write<destination, width>(i == 0 || i * stride < in_batch, to + i * stride,
                                  bytes_from(held[i], shift));
    }
  }

  WARPWISE_DEVICE static void few_bytes(int rank, int threads, char* to, const char* from, int bytes) {
    WARPWISE_NO_UNROLL
    for (int i = rank; i < bytes; i += threads) at_once<1, 1, 1>(0, to + i, from + i);
  }
};

}  // namespace detail

/// Copies `size` bytes, a run-time count or `bytes<N>`, between ranges that do not overlap, in any spaces.
/// Every thread of the group calls with the same arguments. It orders nothing: `sync` the group before
/// reading what another thread copied.
///
/// Each thread loads a batch of pieces (`unroll<N>`, by default 4), then stores it. With `aligned<N>` a piece
/// is N bytes, at most 16; without, the pointers are examined at run time, which takes more code, and pieces are 16 bytes
/// at any alignment unless the copy is short.
template <class Group, class To, class From, class Size, class... Options,
          detail::require<detail::is_adaptable_group<Group>> = 0>
WARPWISE_DEVICE void copy(const Group& group, To* destination, From* source, Size size, Options...) {
  using copier = detail::copier<Options...>;
  constexpr int by_type = detail::min(detail::pointee_alignment<To>, detail::pointee_alignment<From>);
  constexpr int alignment = detail::option_value_or<detail::alignment, by_type, Options...>;
  constexpr int width = detail::min(alignment, detail::max_piece_bytes);
  constexpr bool width_is_fixed =
      width == detail::max_piece_bytes || detail::count_options<detail::alignment, Options...> != 0;

  const auto team = detail::adapt(group);
  constexpr int threads = decltype(team)::static_size;
  char* to = detail::destination_bytes(destination);
  const char* from = detail::source_bytes(source);
  const detail::int64_t count = detail::byte_count(size);
  detail::assert_accessible<typename copier::source, alignment>(count > 0, from);
  detail::assert_accessible<typename copier::destination, alignment>(count > 0, to);

  if constexpr (!width_is_fixed) {
    copier::template unaligned<width>(team.rank(), team.size(), to, from, count);
  } else if constexpr (detail::is_constant_size<Size> && threads != dynamic_size) {
    copier::template constant<width, Size::value, threads>(team.rank(), to, from);
  } else {
    copier::template aligned<width>(team.rank(), team.size(), to, from, count);
  }
}

}  // namespace warpwise
