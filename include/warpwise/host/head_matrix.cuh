// Rows that are the attention heads of tokens, and so have two strides.
#pragma once

#include <climits>

#include <warpwise/host/divisor.cuh>
#include <warpwise/host/validate.cuh>

namespace warpwise {

/// A matrix with a row for each head of each token. It owns nothing, and has fewer than 2^31 rows. `heads_of` makes one.
/// Its members are there to be read; to change one, make another.
template <class T>
struct head_matrix {
  using element_type = T;  ///< An element.

  T* data = nullptr;              ///< The first element of the first token's first head.
  std::int64_t tokens = 0;        ///< How many tokens.
  std::int64_t heads = 0;         ///< Heads in a token.
  std::int64_t rows = 0;          ///< The heads of all tokens.
  std::int64_t columns = 0;       ///< Elements in a head.
  std::int64_t token_stride = 0;  ///< Elements from the start of a token to the next.
  std::int64_t stride = 0;        ///< Elements from the start of a head to the next in its token.

  constexpr head_matrix() = default;

  /// The sizes and then the strides, in the order of a tensor of the shape (tokens, heads, head size).
  constexpr head_matrix(T* first, std::int64_t token_count, std::int64_t head_count, std::int64_t head_size,
                        std::int64_t between_tokens, std::int64_t between_heads)
      : data(first),
        tokens(token_count),
        heads(head_count),
        rows(is_countable() ? tokens * heads : -1),
        columns(head_size),
        token_stride(between_tokens),
        stride(between_heads),
        heads_(rows > 0 ? static_cast<std::uint32_t>(heads) : 1),
        gap_(tokens > 1 ? static_cast<std::uint64_t>(token_stride) -
                              static_cast<std::uint64_t>(heads) * static_cast<std::uint64_t>(stride)
                        : 0) {}

  /// It converts to one of const elements.
  template <class Other, std::enable_if_t<std::is_same_v<const Other, T>, int> = 0>
  constexpr head_matrix(const head_matrix<Other>& other)
      : head_matrix(other.data, other.tokens, other.heads, other.columns, other.token_stride, other.stride) {}

  /// The start of row i, which is head `i % heads` of token `i / heads`.
  WARPWISE_HOST_DEVICE constexpr T* row(std::int64_t i) const {
    const auto number = static_cast<std::uint32_t>(i);
    return data + static_cast<std::int64_t>(number * static_cast<std::uint64_t>(stride) +
                                            heads_.divide(number) * gap_);
  }

  /// The start of one head of one token.
  WARPWISE_HOST_DEVICE constexpr T* head(std::int64_t token, std::int64_t number) const {
    return data + token * token_stride + number * stride;
  }

  /// Whether it has no element.
  WARPWISE_HOST_DEVICE constexpr bool empty() const { return rows == 0 || columns == 0; }

  /// Whether `stride` also leads from a token's last head to the next token's first, as in a plain matrix.
  WARPWISE_HOST_DEVICE constexpr bool is_even() const { return gap_ == 0; }

  /// `count` of each head's columns, from `first` on.
  constexpr head_matrix slice(std::int64_t first, std::int64_t count) const {
    return {data + first, tokens, heads, count, token_stride, stride};
  }

  /// The first token's heads.
  constexpr matrix<T> first_token() const { return {data, heads, columns, stride}; }

  /// The first head of each token.
  constexpr matrix<T> first_heads() const { return {data, tokens, columns, token_stride}; }

  /// Whether every head is made of whole, aligned pieces of that many bytes.
  bool is_in_pieces(int bytes) const {
    return first_token().is_in_pieces(bytes) && first_heads().is_in_pieces(bytes);
  }

 private:
  constexpr bool is_countable() const {
    return tokens >= 0 && heads >= 0 && (heads == 0 || tokens <= INT_MAX / heads);
  }

  divisor heads_;
  /// What each token adds beyond its heads' strides. It is unsigned so that it may wrap round.
  std::uint64_t gap_ = 0;
};

/// The heads of a matrix whose rows are tokens. A launcher refuses the result if `head_size` does not divide the columns.
template <class T>
constexpr head_matrix<T> heads_of(const matrix<T>& tokens, std::int64_t head_size) {
  const bool is_whole = head_size > 0 && tokens.columns % head_size == 0;
  return {tokens.data, tokens.rows,   is_whole ? tokens.columns / head_size : -1,
          head_size,   tokens.stride, head_size};
}

/// Whether a kernel could read the heads, and unless their elements are const, write them.
template <class T>
status validate(const head_matrix<T>& values) {
  const status counted =
      first_error({require_that(values.heads >= 0, "a row is not made of whole heads"),
                   require_that(values.tokens >= 0, "a row count, size or stride is negative"),
                   require_that(values.rows >= 0, "there are 2^31 heads or more")});
  if (!counted.ok() || values.rows == 0) return counted;
  const matrix<T> token = values.first_token(), firsts = values.first_heads();
  if (const status each = first_error({validate(token), validate(firsts)}); !each.ok()) return each;
  const auto lies_between = [](const matrix<T>& inner, const matrix<T>& outer) {
    return outer.rows <= 1 || (inner.rows - 1) * inner.stride + inner.columns <= outer.stride;
  };
  return require_that(
      std::is_const_v<T> || values.empty() || lies_between(token, firsts) || lies_between(firsts, token),
      "the heads to be written overlap or interleave");
}

}  // namespace warpwise
