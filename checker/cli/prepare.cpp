#include "cli/prepare.hpp"

#include <algorithm>
#include <fstream>

#include <elf.h>
#include <fmt/core.h>
#include <strings.h>

#include "cli/child_process.hpp"
#include "ptx/errors.hpp"

namespace checker::cli {
namespace {

namespace fs = std::filesystem;

fs::path beside_this_program(const fs::path& relative) {
  return (fs::read_symlink("/proc/self/exe").parent_path() / relative).lexically_normal();
}

fs::path find_nvcc() {
  const char* chosen = std::getenv("CUDACXX");
  if (const auto found = chosen != nullptr ? find_program(chosen) : find_tool("nvcc")) return *found;
  throw refusal("there is no nvcc to build with. Put it on the PATH, or name it in CUDACXX");
}

bool chooses_target(std::string_view flag) {
  return flag.starts_with("-arch") || flag.starts_with("-gencode") ||
         flag.starts_with("--gpu-architecture") || flag.starts_with("--generate-code");
}

/// nvcc splits a name at commas, gives it to a shell, and knows only .cu in lower case.
bool suits_nvcc(const fs::path& source) {
  return source.extension() == ".cu" && !source.string().starts_with('-') &&
         fs::absolute(source).string().find_first_of("$,`'\"\\\n") == std::string::npos;
}

/// A file with a plain name that includes the source, so that findings still name the source.
fs::path write_stand_in(const fs::path& source, const fs::path& scratch) {
  const std::string whole = fs::absolute(source);
  if (whole.find_first_of("\"\n") != std::string::npos)
    throw refusal("nvcc cannot take the double quote or line break in " + whole + ". Rename it");
  fs::path stand_in = scratch / "source.cu";
  std::ofstream(stand_in) << "#include \"" << whole << "\"\n";
  return stand_in;
}

template <class Record>
bool read_at(std::ifstream& file, std::uint64_t offset, Record& record) {
  return !file.seekg(static_cast<std::streamoff>(offset))
              .read(reinterpret_cast<char*>(&record), sizeof record)
              .fail();
}

void put_first(const char* variable, const std::string& item) {
  const char* others = std::getenv(variable);
  setenv(variable, (others != nullptr && *others != '\0' ? item + ':' + others : item).c_str(), 1);
}

void expect_capable_processor() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
    throw refusal("the simulator needs a processor with AVX2 and FMA");
#endif
}

}  // namespace

std::optional<fs::path> find_tool(const std::string& name) {
  const char* compiler = std::getenv("CUDACXX");
  const fs::path beside_compiler = fs::path(compiler != nullptr ? compiler : "").parent_path() / name;
  for (const fs::path& each : {beside_compiler, fs::path(name), "/usr/local/cuda/bin" / fs::path(name)}) {
    if (const auto found = find_program(each)) return fs::absolute(*found);
  }
  return std::nullopt;
}

bool is_source(const fs::path& file) { return strcasecmp(file.extension().c_str(), ".cu") == 0; }

fs::path build_source(std::vector<std::string> source_and_flags, int arch, const std::string& suffix,
                      const fs::path& scratch) {
  const std::string source = source_and_flags[0];
  if (!suits_nvcc(source)) source_and_flags[0] = write_stand_in(source, scratch);
  // Apart, since it may have the name of one of the run's own files.
  fs::create_directory(scratch / "built");
  fs::path program = scratch / "built" / fs::path(source_and_flags[0]).stem();
  std::vector<std::string> command{find_nvcc(), "-cudart=shared", "-g", "-o", program};
  // The machine code is not run, but says how many registers each kernel has.
  if (std::ranges::none_of(source_and_flags, chooses_target))
    command.push_back(fmt::format("-gencode=arch=compute_{0}{1},code=[sm_{0}{1},compute_{0}{1}]", arch,
                                  arch >= (suffix == "f" ? 100 : 90) ? suffix : ""));
  if (std::ranges::count(source_and_flags, "-G") == 0) command.emplace_back("-lineinfo");
  command.insert(command.end(), source_and_flags.begin(), source_and_flags.end());
  // Last, so that a copy that the flags name comes first.
  if (const fs::path headers = beside_this_program("../include"); fs::exists(headers / "warpwise"))
    command.push_back("-I" + headers.string());
  if (child_process({command}).wait() != 0) throw refusal("nvcc could not build " + source);
  return program;
}

void expect_dynamic(const fs::path& program) {
  std::ifstream file(program, std::ios::binary);
  Elf64_Ehdr header{};
  if (!read_at(file, 0, header) || !std::equal(header.e_ident, header.e_ident + SELFMAG, ELFMAG)) return;
  Elf64_Phdr segment{};
  for (int i = 0; i < header.e_phnum && read_at(file, header.e_phoff + i * sizeof segment, segment); ++i) {
    if (segment.p_type == PT_INTERP) return;
  }
  throw refusal(program.string() + " is linked statically, even to the C library. Link it without -static");
}

void divert_runtime() {
  expect_capable_processor();
  const fs::path loader = beside_this_program(WARPWISE_LOADER_FILE);
  for (const fs::path& each :
       {loader, loader.parent_path() / WARPWISE_RUNTIME_FILE, loader.parent_path() / WARPWISE_ALIAS_FILE,
        loader.parent_path() / WARPWISE_COMPILE_FILE}) {
    if (!fs::exists(each))
      throw refusal(each.string() + " is missing. Build or install warpwise-check again");
  }
  if (loader.string().find(':') != std::string::npos) {
    throw refusal("the dynamic linker cannot take the colon in " + loader.string() +
                  ". Install warpwise-check elsewhere");
  }
  put_first("LD_AUDIT", loader);
}

void divert_python(const fs::path& scratch) {
  const fs::path libraries = beside_this_program(WARPWISE_LOADER_FILE).parent_path();
  put_first("PYTHONPATH", libraries / "python");
  // CuPy's prebuilt reductions have no PTX; the ones that it compiles do.
  setenv("CUPY_ACCELERATORS", "", 1);
  // CuTe DSL has no other switch for its source lines.
  setenv("CUTE_DSL_LINEINFO", "1", 1);
  // Triton links its launcher to the driver.
  fs::create_directory(scratch / "driver");
  for (const char* name : {"libcuda.so", "libcuda.so.1"})
    fs::create_symlink(libraries / WARPWISE_RUNTIME_FILE, scratch / "driver" / name);
  setenv("TRITON_LIBCUDA_PATH", (scratch / "driver").c_str(), 1);
}

}  // namespace checker::cli
