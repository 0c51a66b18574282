#include "api/visible_devices.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <ranges>

#include "api/identity.hpp"

namespace checker::api {
namespace {

/// An entry is a number, or enough of the start of a UUID to tell it from the others.
std::optional<int> device_named(std::string_view entry, int count) {
  entry.remove_prefix(std::min(entry.find_first_not_of(' '), entry.size()));
  if (int number = 0; std::from_chars(entry.begin(), entry.end(), number).ec == std::errc())
    return number >= 0 && number < count ? std::optional(number) : std::nullopt;
  std::vector<int> matches;
  for (int each = 0; each < count && entry.starts_with("GPU-"); ++each) {
    if (uuid_text_of(each).starts_with(entry)) matches.push_back(each);
  }
  return matches.size() == 1 ? std::optional(matches[0]) : std::nullopt;
}

}  // namespace

std::vector<int> visible_devices(std::string_view list, int count) {
  std::vector<int> numbers;
  for (const auto entry : std::views::split(list, ',')) {
    const std::optional<int> number = device_named({entry.begin(), entry.end()}, count);
    if (!number) break;
    if (std::ranges::count(numbers, *number) != 0) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace checker::api
