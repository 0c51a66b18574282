#include "host/machine_code.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <regex>
#include <span>

#include <capstone/capstone.h>

namespace checker::host {
namespace {

constexpr std::size_t longest_instruction = 15;

/// A handle holds the state of one decoding, so threads take turns at it.
class disassembler {
 public:
  /// Never destroyed: the program's accesses are still watched while it exits.
  static disassembler& instance() {
    static auto* const only = new disassembler;
    return *only;
  }

  /// Returns `use(handle, instruction)`, or `otherwise`.
  template <class Result, class Use>
  Result decode(std::uintptr_t address, const Result& otherwise, Use use) {
    const std::scoped_lock held(lock_);
    const auto* code = std::bit_cast<const std::uint8_t*>(address);
    std::size_t size = longest_instruction;
    std::uint64_t at = address;
    return cs_disasm_iter(handle_, &code, &size, &at, decoded_) ? use(handle_, *decoded_) : otherwise;
  }

 private:
  disassembler() {
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &handle_) != CS_ERR_OK)
      throw std::runtime_error("the checker was built with a Capstone that cannot decode x86-64");
    cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
    decoded_ = cs_malloc(handle_);
  }

  std::mutex lock_;
  csh handle_ = 0;
  cs_insn* decoded_ = nullptr;
};

std::span<const cs_x86_op> operands_of(const cs_insn& code) {
  return {code.detail->x86.operands, code.detail->x86.op_count};
}

std::string_view mnemonic_of(const cs_insn& code) {
  const std::string_view whole = code.mnemonic;
  return whole.substr(whole.rfind(' ') + 1);
}

register_set general_registers(csh handle, std::span<const std::uint16_t> numbers) {
  static const auto* const form = new std::regex(R"([re]?([abcd])[xlh]|[re]?(si|di|bp)l?|r(\d+)[dwb]?)");
  register_set found;
  for (const std::uint16_t each : numbers) {
    if (std::cmatch parts; std::regex_match(cs_reg_name(handle, each), parts, *form))
      found.insert(parts.format(parts[1].matched ? "r$1x" : "r$2$3"));
  }
  return found;
}

std::optional<host_instruction> describe(csh handle, const cs_insn& code) {
  host_instruction result{std::string(mnemonic_of(code)), code.address + code.size};
  const std::span operands = operands_of(code);
  if (operands.size() == 1 && operands[0].type == X86_OP_IMM) result.target = operands[0].imm;
  result.targets_register = !operands.empty() && operands[0].type == X86_OP_REG;
  cs_regs reads{}, writes{};
  std::uint8_t read_count = 0, write_count = 0;
  cs_regs_access(handle, &code, reads, &read_count, writes, &write_count);
  const bool only_clears = code.id == X86_INS_XOR && result.targets_register &&
                           operands[1].type == X86_OP_REG && operands[0].reg == operands[1].reg;
  if (!only_clears) result.reads = general_registers(handle, {reads, read_count});
  result.writes = general_registers(handle, {writes, write_count});
  return result;
}

// Of the instructions on vectors only the plain moves count. String functions compare more than they were asked to, and a mask may leave out any byte.
std::size_t least_width_of(csh, const cs_insn& code) {
  const std::span operands = operands_of(code);
  const auto memory = std::ranges::find(operands, X86_OP_MEM, &cs_x86_op::type);
  const std::string_view name = mnemonic_of(code), text = code.op_str;
  const bool has_vector = std::ranges::any_of(operands, [](const cs_x86_op& each) { return each.size > 8; });
  const bool is_move = (name.starts_with("mov") || name.starts_with("vmov")) && text.find('{') == text.npos;
  return memory != operands.end() && (is_move || !has_vector) ? std::max<std::size_t>(memory->size, 1) : 1;
}

}  // namespace

std::optional<host_instruction> decode_at(std::uintptr_t address) {
  return disassembler::instance().decode(address, std::optional<host_instruction>(), describe);
}

std::size_t least_width_at(std::uintptr_t address) {
  return disassembler::instance().decode(address, std::size_t{1}, least_width_of);
}

}  // namespace checker::host
