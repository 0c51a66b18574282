#include "host/mappings.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <mutex>

#include <pthread.h>
#include <unistd.h>

#include "host/lifetime.hpp"
#include "host/page_guard.hpp"

namespace checker::host {
namespace {

constexpr std::uint64_t largest_guard_of_stack = 64 << 10;

struct maps_line {
  byte_span pages;
  /// Such as "rw-p", where a last letter of s means shared.
  std::string rights;
  std::string object;
  std::string name;
};

std::vector<maps_line> read_maps(const std::filesystem::path& process) {
  // "first-end rights offset device inode name"
  std::ifstream maps(process / "maps");
  std::vector<maps_line> lines;
  std::uint64_t first = 0, end = 0;
  char dash = 0;
  for (std::string rights, offset, device, inode, name;
       maps >> std::hex >> first >> dash >> end >> rights >> offset >> device >> inode &&
       std::getline(maps, name);)
    lines.push_back({between(first, end), rights, device.append(" ").append(inode), name});
  return lines;
}

/// Memory that is known to be private, writable, and neither code nor a thread's stack. To read the system's list takes
/// time for each mapping, and closed pages make many.
struct ordinary_memory {
  signal_safe_lock lock;
  system_memory system;
  std::pmr::unsynchronized_pool_resource pool{&system};
  span_set pages{&pool};
};

void set_ordinary(byte_span bytes, bool is_ordinary) {
  auto& known = lasting<ordinary_memory>();
  const std::scoped_lock held(known.lock);
  is_ordinary ? known.pages.add(pages_around(bytes)) : known.pages.remove(pages_around(bytes));
}

bool is_known_as_ordinary(byte_span bytes) {
  auto& known = lasting<ordinary_memory>();
  const std::scoped_lock held(known.lock);
  return known.pages.first_in(bytes).bytes == bytes.bytes;
}

/// The system names only the first thread's stack. Each other one has a few closed pages just below it, and may have
/// been joined with the mapping above it.
byte_span stack_in(const maps_line& line, const maps_line* below) {
  if (line.name.ends_with("[stack]")) return line.pages;
  if (below == nullptr || below->pages.end() != line.pages.address || below->rights != "---p" ||
      !below->object.ends_with(" 0") || below->pages.bytes > largest_guard_of_stack ||
      page_guard::instance().watches_pages_of(below->pages))
    return {line.pages.address, 0};
  pthread_attr_t defaults;
  std::size_t usual_bytes = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &usual_bytes);
  pthread_attr_destroy(&defaults);
  return intersection(line.pages, {line.pages.address, usual_bytes});
}

}  // namespace

std::vector<mapping> mappings_of(byte_span bytes) {
  // A fiber's stack looks like any other memory.
  if (stack_lifetime(bytes.address).is_on_stack()) return {{pages_around(bytes), true, false, true, ""}};
  if (is_known_as_ordinary(bytes)) return {{pages_around(bytes), true, false, false, ""}};
  const std::vector<maps_line> lines = read_maps("/proc/self");
  std::vector<mapping> found;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const maps_line& each = lines[i];
    if (intersection(each.pages, bytes).empty()) continue;
    const byte_span stack = stack_in(each, i != 0 ? &lines[i - 1] : nullptr);
    const byte_span rest = between(stack.end(), each.pages.end());
    if (each.rights == "rw-p") set_ordinary(rest, true);
    const bool is_writable = each.rights[1] == 'w' || page_guard::instance().watches_pages_of(each.pages);
    for (const byte_span& part : {stack, rest}) {
      if (intersection(part, bytes).empty()) continue;
      found.push_back({part, is_writable, each.rights[2] == 'x', stack.contains(part.address),
                       each.rights.ends_with('s') ? each.object : ""});
    }
  }
  return found;
}

void follow_mappings(const system_call& call, long result) {
  if (result < 0) return;
  const auto span_at = [](long address, long bytes) {
    return byte_span{static_cast<std::uint64_t>(address), static_cast<std::uint64_t>(bytes)};
  };
  const system_arguments& given = call.arguments;
  if (call.number == SYS_mmap) {
    const bool is_ordinary = static_cast<int>(given[2]) == (PROT_READ | PROT_WRITE) &&
                             (given[3] & (MAP_SHARED | MAP_STACK | MAP_GROWSDOWN)) == 0;
    set_ordinary(span_at(result, given[1]), is_ordinary);
  }
  if (call.number == SYS_munmap || call.number == SYS_mprotect || call.number == SYS_mremap)
    set_ordinary(span_at(given[0], given[1]), false);
}

bool is_mapped_by_other_process(const std::string& shared_object) {
  std::error_code ignored;
  for (const std::filesystem::directory_entry& each : std::filesystem::directory_iterator("/proc", ignored)) {
    const std::string name = each.path().filename();
    if (std::isdigit(name[0]) == 0 || name == std::to_string(getpid())) continue;
    if (std::ranges::any_of(read_maps(each), [&](const maps_line& line) {
          return line.rights.ends_with('s') && line.object == shared_object;
        }))
      return true;
  }
  return false;
}

bool has_mapped_io_ring() {
  return std::ranges::any_of(read_maps("/proc/self"),
                             [](const maps_line& each) { return each.name.ends_with("[io_uring]"); });
}

}  // namespace checker::host
