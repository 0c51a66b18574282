// A generated source file may be gone, or be another file, by the time of a finding. So the lines that PTX refers to are
// added to its end while they are fresh, as comments of the form `//@ FILE LINE TEXT`.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace checker::ptx {

/// By the numbers of a file and of its line.
using quotes = std::map<std::pair<int, int>, std::string>;

/// The texts of sources that are in no file, by their names.
using named_texts = std::map<std::string, std::string>;

/// Changes nothing in PTX that has quotes already.
std::string with_quotes(std::string ptx, const named_texts& in_memory = {});

/// Cuts them off the PTX.
quotes take_quotes(std::string& ptx);

/// The name that a `.file` directive gives in double quotes.
std::string unquote(std::string_view quoted);

}  // namespace checker::ptx
