// The instruction forms that are compared with a GPU.
#pragma once

#include <string>
#include <vector>

namespace oracle {

/// How far an approximate instruction may be from the exact result, by the PTX manual.
struct tolerance {
  double ulps = 0;
  double relative = 0;
  double absolute = 0;
  /// The manual gives no bound for a first operand that is larger.
  double largest_input = 0;

  bool is_exact() const { return ulps == 0 && relative == 0 && absolute == 0; }
};

/// `code` reads the registers a, b, c and e and the predicate k, and writes d. It may use the predicates p and q,
/// the registers t and u of d's size, and `global` and `shared`, each the address of 32 bytes of the thread's own.
struct form {
  std::string code;
  /// PTX types, which also choose the operands' values.
  std::string result;
  std::vector<std::string> inputs;
  oracle::tolerance tolerance = {};
};

using words = std::vector<std::string>;

/// "add{,.sat}.s32" gives "add.s32" and "add.sat.s32".
words expand(const std::string& pattern);

class form_list {
 public:
  /// `opcode d, a, b...;` for each expansion, with `inputs` operands of the opcode's last type.
  void uniform(const std::string& pattern, int inputs, tolerance allowed = {});

  /// The same with the types given. "T" stands for the opcode's last type, and "S" for the one before it.
  void typed(const std::string& pattern, const std::string& result, const words& inputs);

  /// Any code. "$" stands for each expansion in turn.
  void custom(const std::string& pattern, const std::string& code, const std::string& result,
              const words& inputs);

  std::vector<form> forms;
};

std::vector<form> all_forms();

}  // namespace oracle
