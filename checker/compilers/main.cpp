// The loader starts this program in place of each nvcc and ptxas: `warpwise-compile PATH ARGUMENT...`. It runs that
// compiler, and keeps the PTX behind its output. Apart from line information, the output is what the program asked for.
#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <span>
#include <sstream>

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ptx/cubin_file.hpp"
#include "ptx/kept_ptx.hpp"
#include "report/problems.hpp"
#include "report/run_files.hpp"
#include "report/run_folder.hpp"

namespace checker::compilers {
namespace {

namespace fs = std::filesystem;
using words = std::vector<std::string>;
using names = std::initializer_list<std::string_view>;

bool has_any(const words& arguments, names wanted) {
  return std::ranges::find_first_of(arguments, wanted) != arguments.end();
}

/// Empty if the compiler is left to choose a name.
std::string output_of(const words& arguments) {
  std::string output;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::size_t equals = arguments[i].find('=');
    const std::string option = arguments[i].substr(0, equals);
    if (option != "-o" && option != "--output-file") continue;
    if (equals != std::string::npos) output = arguments[i].substr(equals + 1);
    if (equals == std::string::npos && i + 1 < arguments.size()) output = arguments[i + 1];
  }
  return output;
}

/// Empty for a pipe or a device, since to read that would take it from the program.
std::string contents_of(const fs::path& file) {
  std::error_code ignored;
  std::ostringstream bytes;
  if (fs::is_regular_file(file, ignored)) bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return std::move(bytes).str();
}

/// Returns only if the compiler has succeeded. Otherwise this process ends as the compiler did.
void run(const char* path, words arguments) {
  std::vector<char*> pointers;
  for (std::string& each : arguments) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = fork();
  if (child == 0) {
    // Whoever kills this process means to kill the compiler.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvp(fs::absolute(path).c_str(), pointers.data());
  }
  int status = 0;
  if (child <= 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) {
    std::perror(path);
    _exit(127);
  }
  if (WIFSIGNALED(status)) raise(WTERMSIG(status));
  if (status != 0) _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

/// ptxas takes files of any name.
words inputs_of_ptxas(const words& arguments, const std::string& output) {
  words modules;
  for (const std::string& each : std::span(arguments).subspan(1)) {
    std::string text = each != output ? contents_of(each) : "";
    if (text.find(".version") != std::string::npos) modules.emplace_back(text.c_str());
  }
  return modules;
}

void compile(const char* path, words arguments, const report::run_folder& folder) {
  const bool is_nvcc = fs::path(path).filename() == "nvcc";
  if (is_nvcc && !has_any(arguments, {"-lineinfo", "--generate-line-info", "-G", "--device-debug"}))
    arguments.insert(arguments.begin() + 1, "-lineinfo");
  run(path, arguments);

  const report::settings chosen = folder.read_settings();
  const std::string output = output_of(arguments);
  // What is written to the run's own folder will not be loaded in a later run.
  using lifetime = ptx::kept_ptx::lifetime;
  const lifetime until =
      output.starts_with(chosen.scratch_folder) ? lifetime::this_run : lifetime::later_runs;
  const ptx::kept_ptx kept(chosen.scratch_folder, chosen.cache_folder);
  if (is_nvcc && !has_any(arguments, {"-ptx", "--ptx"})) return;
  const std::string code = contents_of(output);
  if (is_nvcc && !code.empty()) kept.keep(code, {code}, until);
  if (is_nvcc || !ptx::is_cubin(code.c_str())) return;
  if (const words modules = inputs_of_ptxas(arguments, output); !modules.empty())
    kept.keep(ptx::bytes_of_cubin(code.data()), modules, until);
}

}  // namespace
}  // namespace checker::compilers

int main(int argc, char** argv) try {
  const char* folder = std::getenv(checker::report::folder_variable);
  if (argc < 3 || folder == nullptr)
    throw std::runtime_error("this program is only for warpwise-check to start");
  checker::compilers::compile(argv[1], {argv + 2, argv + argc},
                              checker::report::run_folder(std::filesystem::path(folder)));
} catch (const std::exception& problem) {
  std::fprintf(stderr, "warpwise-check: %s\n", checker::report::message_of(problem).c_str());
  return checker::report::exit_refused;
}
