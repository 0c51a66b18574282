#include <regex>
#include <sstream>

#include "forms.hpp"

namespace oracle {
namespace {

std::string resolve(const std::string& type, const std::string& opcode) {
  if (type != "T" && type != "S") return type;
  static const std::regex any_type(R"(\b([bsuf]\d+|bf16|tf32|e\dm\d)(x2)?\b)");
  words types;
  for (std::sregex_iterator next(opcode.begin(), opcode.end(), any_type), end; next != end; ++next)
    types.push_back(next->str());
  return types.at(types.size() - (type == "T" ? 1 : 2));
}

}  // namespace

words expand(const std::string& pattern) {
  const std::size_t open = pattern.find('{');
  if (open == std::string::npos) return {pattern};
  const std::size_t close = pattern.find('}', open);
  words all;
  std::istringstream choices(pattern.substr(open + 1, close - open - 1) + ",");
  for (std::string choice; std::getline(choices, choice, ',');) {
    for (const std::string& rest : expand(pattern.substr(close + 1)))
      all.push_back(pattern.substr(0, open).append(choice).append(rest));
  }
  return all;
}

void form_list::custom(const std::string& pattern, const std::string& code, const std::string& result,
                       const words& inputs) {
  for (const std::string& opcode : expand(pattern)) {
    form& added = forms.emplace_back(form{code, resolve(result, opcode), {}});
    for (std::size_t at = 0; (at = added.code.find('$')) != std::string::npos;)
      added.code.replace(at, 1, opcode);
    for (const std::string& each : inputs) added.inputs.push_back(resolve(each, opcode));
  }
}

void form_list::typed(const std::string& pattern, const std::string& result, const words& inputs) {
  custom(pattern, "$ d" + std::string(", a, b, c, e").substr(0, 3 * inputs.size()) + ";", result, inputs);
}

void form_list::uniform(const std::string& pattern, int inputs, tolerance allowed) {
  const std::size_t first = forms.size();
  typed(pattern, "T", words(inputs, "T"));
  for (std::size_t i = first; i < forms.size(); ++i) forms[i].tolerance = allowed;
}

}  // namespace oracle
