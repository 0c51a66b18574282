#include "ptx/module.hpp"

#include <charconv>

#include "ptx/body.hpp"
#include "ptx/errors.hpp"
#include "ptx/operands.hpp"
#include "ptx/variables.hpp"

namespace checker::ptx {
namespace {

void read_file(lexer& in, module& target) {
  const auto number = static_cast<int>(read_count(in));
  target.files[number] = unquote(in.expect(token_kind::string, "a file's name"));
  while (in.take_if(",")) read_count(in);
}

/// Only the names of inlined functions are of use: labels, each followed by the bytes of a text.
void read_section(lexer& in, module& target) {
  const bool has_strings = in.at(".debug_str");
  while (!in.take_if("{")) in.take();
  if (!has_strings) return in.skip_to_closing("{", "}");
  for (std::string_view label; !in.take_if("}");) {
    if (!in.at(token_kind::number)) {
      const token next = in.take();
      if (next.kind == token_kind::name) label = next.text;
    } else if (const auto byte = static_cast<char>(read_count(in)); byte != 0) {
      target.strings[label] += byte;
    }
  }
}

void read_target(lexer& in, module& target) {
  do {
    const std::string_view name = in.expect(token_kind::name, "a target");
    if (name.starts_with("sm_")) {
      target.target_name = name;
      std::from_chars(std::to_address(name.begin() + 3), std::to_address(name.end()), target.target);
    }
    target.is_debug = target.is_debug || name == "debug";
  } while (in.take_if(","));
}

std::size_t read_parameters(lexer& in, function& target) {
  std::size_t count = 0;
  if (!in.take_if("(")) return count;
  for (; !in.take_if(")"); ++count) {
    if (count > 0) in.expect(",");
    target.variables.push_back(read_variable(in, read_declaration(in)));
  }
  return count;
}

void read_function_directives(lexer& in, function& target) {
  while (in.at(token_kind::directive)) {
    const std::string_view name = in.take().text.substr(1);
    if (name == "pragma") {
      in.skip_statement();
      continue;
    }
    std::vector<std::uint64_t>& numbers = target.directives[name];
    while (in.at(token_kind::number)) {
      numbers.push_back(read_count(in));
      in.take_if(",");
    }
  }
}

function read_function(lexer& in, std::vector<location>& locations) {
  function result;
  result.is_kernel = in.take().text == ".entry";
  if (in.take_if(".attribute")) {
    in.expect("(");
    in.skip_to_closing("(", ")");
  }
  result.result_count = read_parameters(in, result);
  result.name = in.expect(token_kind::name, "a function's name");
  result.parameter_count = read_parameters(in, result);
  read_function_directives(in, result);
  if (in.take_if(";")) return result;

  in.expect("{");
  result.has_body = true;
  const lexer start = in;
  try {
    read_body(in, result, locations);
  } catch (const refusal& error) {
    result.error = error.what();
    result.instructions.clear();
    in = start;
    in.skip_to_closing("{", "}");
  }
  return result;
}

void read_definition(lexer& in, module& target) {
  const char* const start = in.peek().text.data();
  linkage kind = linkage::internal;
  if (in.take_if(".extern")) kind = linkage::external;
  if (in.take_if(".visible") || in.take_if(".weak") || in.take_if(".common")) kind = linkage::visible;

  if (in.at(".entry") || in.at(".func")) {
    target.functions.push_back(read_function(in, target.locations));
    target.functions.back().linkage = kind;
    const char* const end =
        in.at(token_kind::end) ? std::to_address(target.text->end()) : in.peek().text.data();
    target.functions.back().text = {start, end};
  } else {
    for (variable& each : read_variables(in)) {
      if (each.linkage == linkage::internal) each.linkage = kind;
      target.variables.push_back(std::move(each));
    }
  }
}

}  // namespace

std::string instruction::name() const {
  std::string text(opcode);
  for (const std::string_view modifier : modifiers) text.append(".").append(modifier);
  return text;
}

module parse(std::string text) {
  if (text.size() > max_module_bytes)
    throw refusal("a module holds more than 256 MiB of PTX; split the source file");
  module result;
  result.quotes = take_quotes(text);
  result.text = std::make_unique<const std::string>(std::move(text));
  lexer in(*result.text);
  in.expect(".version");
  for (const char each : in.expect(token_kind::number, "a version").substr(0, 4))
    result.version = each == '.' ? result.version : 10 * result.version + (each - '0');
  while (!in.at(token_kind::end)) {
    if (in.take_if(".target")) {
      read_target(in, result);
    } else if (in.take_if(".address_size")) {
      if (read_count(in) != 64) in.fail("only 64-bit addresses are supported");
    } else if (in.take_if(".file")) {
      read_file(in, result);
    } else if (in.take_if(".section") || in.take_if(".nv_intermediate_source_section")) {
      read_section(in, result);
    } else if (in.at(".pragma") || in.at(".alias") || in.at(";")) {
      in.skip_statement();
    } else {
      read_definition(in, result);
    }
  }
  return result;
}

}  // namespace checker::ptx
