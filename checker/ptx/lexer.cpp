#include "ptx/lexer.hpp"

#include <algorithm>

#include "ptx/errors.hpp"

namespace checker::ptx {
namespace {

constexpr std::string_view source_begin = ".source_begin", source_end = ".source_end";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$';
}

}  // namespace

void lexer::skip_blanks() {
  while (at_ < text_.size()) {
    const char c = ahead();
    std::size_t end = at_ + 1;
    if (c == '/' && ahead(1) == '/') {
      end = std::min(text_.find('\n', at_), text_.size());
    } else if (c == '/' && ahead(1) == '*') {
      end = text_.find("*/", at_ + 2);
      if (end == std::string_view::npos) fail("a comment never ends");
      end += 2;
    } else if (c == '.' && text_.substr(at_).starts_with(source_begin)) {
      // Between these, cuda-tile puts its own form of the kernel, which is not PTX.
      end = text_.find(source_end, at_);
      if (end == std::string_view::npos) fail("a section of source never ends");
      end += source_end.size();
    } else if (c != ' ' && c != '\t' && c != '\n' && c != '\r') {
      return;
    }
    for (; at_ < end; ++at_) line_ += text_[at_] == '\n' ? 1 : 0;
  }
}

void lexer::advance() {
  skip_blanks();
  const std::size_t start = at_;
  const char first = ahead();
  token_kind kind = token_kind::punctuation;
  if (at_ == text_.size()) {
    kind = token_kind::end;
  } else if (is_digit(first)) {
    kind = token_kind::number;
    const bool decimal = first != '0' || !is_word(ahead(1)) || is_digit(ahead(1));
    for (; is_word(ahead()) || ahead() == '.'; ++at_) {
      if (decimal && (ahead() == 'e' || ahead() == 'E') && (ahead(1) == '-' || ahead(1) == '+')) ++at_;
    }
  } else if (first == '.' && is_word(ahead(1))) {
    kind = token_kind::directive;
    ++at_;
    while (is_word(ahead()) || (ahead() == ':' && ahead(1) == ':')) at_ += ahead() == ':' ? 2 : 1;
  } else if (is_word(first) || (first == '%' && is_word(ahead(1)))) {
    kind = token_kind::name;
    ++at_;
    while (is_word(ahead())) ++at_;
  } else if (first == '"') {
    kind = token_kind::string;
    for (++at_; ahead() != '"'; at_ += ahead() == '\\' ? 2 : 1) {
      if (at_ >= text_.size() || ahead() == '\n') fail("a string never ends");
    }
    ++at_;
  } else {
    at_ += (first == '<' || first == '>') && ahead(1) == first ? 2 : 1;
  }
  next_ = {kind, text_.substr(start, at_ - start)};
}

token lexer::take() {
  if (at(token_kind::end)) fail("the text ends too early");
  const token taken = next_;
  advance();
  return taken;
}

bool lexer::take_if(std::string_view text) {
  if (!at(text)) return false;
  advance();
  return true;
}

void lexer::expect(std::string_view text) {
  if (!take_if(text)) fail("expected '" + std::string(text) + "'");
}

std::string_view lexer::expect(token_kind kind, const char* what) {
  if (!at(kind)) fail(std::string("expected ") + what);
  return take().text;
}

void lexer::skip_to_closing(std::string_view open, std::string_view close) {
  for (std::size_t depth = 1; depth > 0;) {
    const std::string_view text = take().text;
    if (text == open) ++depth;
    if (text == close) --depth;
  }
}

void lexer::skip_statement() {
  while (take().text != ";") {
  }
}

void lexer::fail(const std::string& problem) const {
  constexpr std::size_t shown = 40;
  throw refusal("cannot read line " + std::to_string(line_) + " of the program's PTX: " + problem + ", at '" +
                std::string(next_.text.substr(0, shown)) +
                "'. Check any inline PTX there, or build the program again");
}

}  // namespace checker::ptx
