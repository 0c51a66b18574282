#include "device/assembler.hpp"

#include <cctype>
#include <fstream>
#include <set>
#include <sstream>

#include <fmt/format.h>
#include <unistd.h>

#include "host/command_output.hpp"
#include "ptx/errors.hpp"

namespace checker::device {
namespace {

namespace fs = std::filesystem;

/// The module without its other kernels, which would take ptxas far longer.
std::string text_for(const ptx::module& module, const ptx::function& kernel) {
  // Debug information refers to every kernel.
  if (module.is_debug) return *module.text;
  std::string text;
  const char* next = module.text->data();
  for (const ptx::function& each : module.functions) {
    if (!each.is_kernel || each.name == kernel.name) continue;
    text.append(next, std::to_address(each.text.begin()));
    next = std::to_address(each.text.end());
  }
  return text.append(next, std::to_address(module.text->end()));
}

/// Throws `refusal`.
std::string cubin_of(const std::string& text, std::vector<std::string> command, const fs::path& folder) {
  const std::hash<std::string> hash;
  const fs::path kept =
      folder / fmt::format("{:x}-{:x}", hash(text), hash(fmt::format("{}", fmt::join(command, " "))));
  if (!fs::exists(kept)) {
    fs::create_directories(folder);
    const fs::path source = folder / fmt::format("{}.ptx", gettid()),
                   made = folder / fmt::format("{}.cubin", gettid());
    std::ofstream(source) << text;
    command.insert(command.end(), {source, "--output-file", made});
    const std::string said = host::output_of(std::move(command));
    fs::remove(source);
    if (!fs::exists(made) || fs::is_empty(made))
      throw refusal(fmt::format("ptxas could not assemble it: {:.200}", said.substr(0, said.find('\n'))));
    fs::rename(made, kept);
  }
  std::ostringstream bytes;
  bytes << std::ifstream(kept, std::ios::binary).rdbuf();
  return std::move(bytes).str();
}

}  // namespace

assembly assembler::assemble(const machine::program& kernel, int register_limit) const try {
  if (ptxas_.empty()) throw refusal("there is no ptxas on the PATH");
  std::set<const ptx::module*> modules;
  for (const machine::routine& each : kernel.routines) modules.insert(each.module);
  assembly result;
  for (const ptx::module* module : modules) {
    const bool has_suffix = !module->target_name.empty() && std::isalpha(module->target_name.back()) != 0;
    std::vector<std::string> command{ptxas_, "--disable-warnings",
                                     fmt::format("--gpu-name=sm_{}{}", arch_, has_suffix ? "a" : "")};
    // Only then does each function keep a record of its own frame.
    if (modules.size() > 1 || kernel.has_dynamic_stack) command.emplace_back("--compile-only");
    if (module->is_debug) command.emplace_back("--device-debug");
    if (register_limit != 0) command.push_back(fmt::format("--maxrregcount={}", register_limit));
    result.functions.merge(
        ptx::resources_in(cubin_of(text_for(*module, *kernel.kernel), std::move(command), folder_)));
  }
  return result;
} catch (const refusal& problem) {
  return {{}, problem.what()};
}

}  // namespace checker::device
