// What must be right before a program starts. Each of these throws `refusal`.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace checker::cli {

/// A program of the CUDA toolkit: beside the compiler that CUDACXX names, on the PATH, or in /usr/local/cuda.
std::optional<std::filesystem::path> find_tool(const std::string& name);

bool is_source(const std::filesystem::path& file);

/// Builds a source file, followed by nvcc's flags. Returns the program, which is in `scratch`.
std::filesystem::path build_source(std::vector<std::string> source_and_flags, int arch,
                                   const std::string& suffix, const std::filesystem::path& scratch);

/// A program without the dynamic linker would run unseen.
void expect_dynamic(const std::filesystem::path& program);

/// Makes every process started from now on load our runtime.
void divert_runtime();

/// Makes every Python started from now on load our hooks, and keep what it compiles in `scratch`.
void divert_python(const std::filesystem::path& scratch);

}  // namespace checker::cli
