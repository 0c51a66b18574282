// What copy, fill, load_bytes and store_bytes share: their options, and how bytes are dealt out to a group.
#pragma once

#include <warpwise/group/adapt.cuh>
#include <warpwise/memory/access.cuh>

namespace warpwise::detail {

/// A thread moves at most this much at once, so that a warp's access is contiguous on every target.
inline constexpr int max_piece_bytes = 16;

template <class Size>
inline constexpr bool is_constant_size = false;
template <size_t Count>
inline constexpr bool is_constant_size<constant_bytes<Count>> = true;

template <class T>
inline constexpr int pointee_alignment = alignof(conditional<is_same<remove_cv<T>, void>, char, T>);

template <class Option>
inline constexpr bool is_source = false;
template <class... Options>
inline constexpr bool is_source<source_options<Options...>> = true;

template <class Option>
inline constexpr bool is_destination = false;
template <class... Options>
inline constexpr bool is_destination<destination_options<Options...>> = true;

/// `Result` of the options, with those inside a `Wrapper` unwrapped, and, unless KeepBare, the others dropped.
template <template <class...> class Wrapper, bool KeepBare, class Result, class... Options>
struct unwrap : type_is<Result> {};
template <template <class...> class Wrapper, bool KeepBare, template <class...> class Result, class... Kept,
          class First, class... Rest>
struct unwrap<Wrapper, KeepBare, Result<Kept...>, First, Rest...> {
  template <class Option>
  struct add : choice<KeepBare, Result<Kept..., Option>, Result<Kept...>> {};
  template <class... Inner>
  struct add<Wrapper<Inner...>> : type_is<Result<Kept..., Inner...>> {};

  using type = typename unwrap<Wrapper, KeepBare, typename add<First>::type, Rest...>::type;
};

/// The options of a verb that only loads, which may stand bare or in `from()`.
template <class... Options>
using source_access = typename unwrap<source_options, true, load_options<>, Options...>::type;

/// The options of a verb that only stores, which may stand bare or in `to()`.
template <class... Options>
using destination_access = typename unwrap<destination_options, true, store_options<>, Options...>::type;

template <class T>
WARPWISE_DEVICE const char* source_bytes(T* pointer) {
  static_assert(!is_volatile<T>, "warpwise: these accesses are not volatile; pass a plain pointer");
  return static_cast<const char*>(untyped(pointer));
}

template <class T>
WARPWISE_DEVICE char* destination_bytes(T* pointer) {
  static_assert(!is_const<T>, "warpwise: cannot store through a pointer to const");
  return const_cast<char*>(source_bytes(pointer));
}

/// A negative size moves nothing.
template <class Size>
WARPWISE_DEVICE int64_t byte_count(Size size) {
  static_assert(is_integer<Size> || is_constant_size<Size>,
                "warpwise: the size is a count of bytes: an integer, or bytes<N>");
  int64_t count = 0;
  if constexpr (is_integer<Size> || is_constant_size<Size>) count = static_cast<int64_t>(size);
  WARPWISE_DETAIL_ASSERT(count >= 0, "a size of %lld bytes is negative", count);
  if constexpr (is_integer<Size>)
    return static_cast<int64_t>(max(size, Size{0}));
  else
    return count;
}

/// Count pieces of Width bytes in the registers of Threads threads. Piece i belongs to thread i % Threads.
template <int Width, int Count, int Threads>
struct pieces {
  static constexpr int rounds = (Count + Threads - 1) / Threads;
  /// Only the last round can be short, so only it is predicated.
  static constexpr int full_rounds = Count / Threads;
  static constexpr int step = Threads * Width;

  isa::word<Width> held[rounds > 0 ? rounds : 1];

  template <class Access>
  WARPWISE_DEVICE void load(int rank, const char* source) {
    const char* first = source + static_cast<unsigned>(rank) * Width;
    WARPWISE_UNROLL
    for (int round = 0; round < full_rounds; ++round)
      read<Access, Width>(always{}, held[round], first + round * step);
    if constexpr (rounds > full_rounds) {
      held[full_rounds] = {};
      read<Access, Width>(rank < Count % Threads, held[full_rounds], first + full_rounds * step);
    }
  }

  template <class Access, int Alignment = Width>
  WARPWISE_DEVICE void store(int rank, char* destination) const {
    constexpr int alignment = min(Alignment, Width);
    char* first = destination + static_cast<unsigned>(rank) * Width;
    WARPWISE_UNROLL
    for (int round = 0; round < full_rounds; ++round)
      write<Access, alignment>(always{}, first + round * step, held[round]);
    if constexpr (rounds > full_rounds)
      write<Access, alignment>(rank < Count % Threads, first + full_rounds * step, held[full_rounds]);
  }
};

/// Bytes bytes in the registers of Threads threads: pieces of Width, then any rest in narrower ones.
template <int Bytes, int Width, int Threads>
struct byte_run {
  static constexpr int body_bytes = Bytes / Width * Width;
  static constexpr int tail_width = power_of_two_factor(Bytes, Width);

  pieces<Width, Bytes / Width, Threads> body;
  pieces<tail_width, (Bytes - body_bytes) / tail_width, Threads> tail;

  template <class Access>
  WARPWISE_DEVICE void load(int rank, const char* source) {
    body.template load<Access>(rank, source);
    tail.template load<Access>(rank, source + body_bytes);
  }

  template <class Access, int Alignment = Width>
  WARPWISE_DEVICE void store(int rank, char* destination) const {
    body.template store<Access, Alignment>(rank, destination);
    tail.template store<Access, Alignment>(rank, destination + body_bytes);
  }
};

}  // namespace warpwise::detail
