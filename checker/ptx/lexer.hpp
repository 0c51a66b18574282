#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace checker::ptx {

enum class token_kind { end, name, directive, number, string, punctuation };

struct token {
  token_kind kind = token_kind::end;
  /// A directive keeps its dot, and a string its quotes.
  std::string_view text;
};

/// The tokens of a module, with one of look-ahead. A copy is a saved position. Errors throw `refusal`.
class lexer {
 public:
  explicit lexer(std::string_view text) : text_(text) { advance(); }

  const token& peek() const { return next_; }
  bool at(token_kind kind) const { return next_.kind == kind; }
  bool at(std::string_view text) const { return next_.text == text; }

  token take();
  bool take_if(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(token_kind kind, const char* what);

  /// Takes tokens up to and including `close`, over any nested pairs. The opening one has been taken.
  void skip_to_closing(std::string_view open, std::string_view close);
  void skip_statement();

  [[noreturn]] void fail(const std::string& problem) const;

 private:
  void advance();
  void skip_blanks();
  char ahead(std::size_t distance = 0) const {
    return at_ + distance < text_.size() ? text_[at_ + distance] : '\0';
  }

  std::string_view text_;
  std::size_t at_ = 0;
  int line_ = 1;
  token next_;
};

}  // namespace checker::ptx
