#include "machine/instructions/builtins.hpp"

#include <cstdio>
#include <cstring>

#include <fmt/core.h>

namespace checker::machine {
namespace {

struct caller {
  warp& w;
  int lane;
  std::vector<u64> arguments;

  u64 read(u64 address, int bytes) const {
    u64 value = 0;
    std::memcpy(&value, locate_range(w, lane, ptx::state_space::generic, address, bytes, 1, false).data,
                bytes);
    return value;
  }

  std::string text_at(u64 address, std::size_t most = std::string::npos) const {
    std::string text;
    while (text.size() < most) {
      const auto next = static_cast<char>(read(address++, 1));
      if (next == '\0') break;
      text += next;
    }
    return text;
  }
};

template <class Value>
std::string host_format(const std::string& specifier, Value value) {
  std::string text(std::max(0, std::snprintf(nullptr, 0, specifier.c_str(), value)), '\0');
  std::snprintf(text.data(), text.size() + 1, specifier.c_str(), value);
  return text;
}

/// Formats one printf call. Its values are packed in memory, each aligned to its size.
class printer {
 public:
  explicit printer(const caller& from) : from_(from), next_value_(from.arguments[1]) {}

  std::string format(std::string_view pattern) {
    std::string text;
    while (!pattern.empty()) {
      const std::size_t end = pattern[0] == '%' ? pattern.find_first_not_of("+- #0123456789.*hlLzjt", 1) : 0;
      if (end == std::string_view::npos) return text.append(pattern);
      text += end == 0 ? std::string(1, pattern[0]) : convert(pattern.substr(0, end), pattern[end]);
      pattern.remove_prefix(end + 1);
    }
    return text;
  }

  int values_used() const { return values_used_; }

 private:
  u64 take(int bytes) {
    ++values_used_;
    next_value_ = round_up(next_value_, bytes) + bytes;
    return from_.read(next_value_ - bytes, bytes);
  }

  std::string convert(std::string_view options, char conversion) {
    std::string specifier;
    bool wide = false;
    for (const char each : options) {
      if (each == '*') {
        specifier += std::to_string(static_cast<s32>(take(4)));
      } else if (std::string_view("lLzjt").find(each) != std::string_view::npos) {
        wide = true;
      } else {
        specifier += each;
      }
    }
    const auto is_one_of = [&](std::string_view choices) {
      return choices.find(conversion) != std::string_view::npos;
    };
    if (is_one_of("diouxX") && wide)
      return host_format(specifier + "ll" + conversion, static_cast<long long>(take(8)));
    if (is_one_of("diouxXc")) return host_format(specifier + conversion, static_cast<int>(take(4)));
    if (is_one_of("aAeEfFgG")) return host_format(specifier + conversion, std::bit_cast<double>(take(8)));
    if (conversion == 'p') return host_format(specifier + conversion, std::bit_cast<void*>(take(8)));
    if (conversion != 's') return conversion == '%' ? "%" : std::string(options) + conversion;
    // With a precision, the text need not end in a zero.
    const std::size_t dot = specifier.find('.');
    const std::size_t most = dot == std::string::npos ? dot : std::strtoul(&specifier[dot + 1], nullptr, 10);
    const u64 address = take(8);
    return host_format(specifier + conversion,
                       address == 0 ? "(null)" : from_.text_at(address, most).c_str());
  }

  const caller& from_;
  u64 next_value_;
  int values_used_ = 0;
};

u64 print(const caller& from) {
  if (from.arguments[0] == 0) return ~u64{0};
  printer formatter(from);
  const std::string text = formatter.format(from.text_at(from.arguments[0]));
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
  return formatter.values_used();
}

u64 fail_assertion(const caller& from) {
  const report::site at = from.w.site(from.lane, {});
  fmt::print(stderr, "{}:{}: {}: block: [{},{},{}], thread: [{},{},{}] Assertion `{}` failed.\n",
             from.text_at(from.arguments[1]), from.arguments[2], from.text_at(from.arguments[3]), at.block[0],
             at.block[1], at.block[2], at.thread[0], at.thread[1], at.thread[2],
             from.text_at(from.arguments[0]));
  throw kernel_abort(from.w, from.lane, from.text_at(from.arguments[0]));
}

u64 allocate(const caller& from) {
  const u64 bytes = from.arguments[0];
  device_heap& heap = from.w.world.heaps[from.w.launch.device];
  if (bytes == 0 || !heap.has_room_for(bytes)) return 0;
  const allocation* memory = from.w.world.memory.allocate(memory_kind::device, bytes, from.w.launch.device);
  if (memory == nullptr) return 0;
  heap.add(memory->address(), bytes);
  return memory->address();
}

u64 free_in_heap(const caller& from) {
  const u64 address = from.arguments[0];
  if (address == 0) return 0;
  device_heap& heap = from.w.world.heaps[from.w.launch.device];
  if (!heap.holds(address)) {
    raise_fault(from.w, from.lane, "bad-call", "calls free",
                fmt::format("a free of {:#x}, which is no live result of malloc", address),
                "free each pointer once, and pass the pointer that malloc gave");
  }
  heap.remove(address);
  from.w.world.memory.release(*from.w.world.memory.find(address));
  return 0;
}

struct builtin {
  std::string_view name;
  std::size_t arguments;
  u64 (*run)(const caller&);
};

constexpr builtin builtins[] = {{"vprintf", 2, print},
                                {"__assertfail", 5, fail_assertion},
                                {"malloc", 1, allocate},
                                {"free", 1, free_in_heap}};

}  // namespace

action call_builtin(decoder& d, std::string_view name, const call_site& site) {
  const auto* found = std::ranges::find(builtins, name, &builtin::name);
  if (found == std::end(builtins)) {
    const bool of_runtime = name.starts_with("cuda") || name.starts_with("__cuda");
    d.unsupported(fmt::format(
        "it calls {}, {}", demangle(name),
        of_runtime ? "and device-side launch is not simulated" : "which is in no PTX of the program"));
  }
  d.require(site.arguments.size() == found->arguments);
  d.communicates();
  if (found->run == allocate || found->run == free_in_heap) d.linker.result.uses_heap = true;
  return [site, run = found->run](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      std::byte* frame = w.stack(lane).memory.data() + w.values(site.frame_pointer)[lane];
      caller from{w, lane, {}};
      for (const placement each : site.arguments)
        std::memcpy(&from.arguments.emplace_back(), frame + each.offset, std::min(each.size, 8U));
      const u64 result = run(from);
      for (const placement each : site.results)
        std::memcpy(frame + each.offset, &result, std::min(each.size, 8U));
    });
  };
}

}  // namespace checker::machine
