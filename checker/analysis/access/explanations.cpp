#include "analysis/access/explanations.hpp"

#include <ranges>
#include <set>

#include <fmt/format.h>

#include "analysis/access/race_shapes.hpp"
#include "analysis/rules/pool_rules.hpp"
#include "machine/memory/addressing.hpp"

namespace checker::analysis {
namespace {

namespace kind = report::kind;

struct reason {
  std::string why;
  std::string remedy;
  /// It names the flag, or the pair of launches, that is at fault. So it is one cause wherever the accesses are.
  bool is_whole_cause = false;
};

const char* apart_by(memory_scope needed) {
  return std::array{"in the same block", "in another block", "in another block",
                    "on another device"}[static_cast<int>(needed)];
}

bool is_for_tensor_cores(const traits& how) {
  return how.strand == strand::products || how.strand == strand::tensor_work;
}

class explainer {
 public:
  explainer(const history& past, const record& earlier, const current_access& later)
      : past_(past),
        earlier_(earlier),
        first_(past.traits_of(earlier)),
        who_(past.actor_of(earlier.actor)),
        later_(later),
        needed_(scope_between(who_, later.who)) {}

  reason of_race() const {
    if (first_.strong && later_.how.strong) return of_two_strong_accesses();
    return of_missing_order();
  }

  reason of_missing_order() const {
    if (std::optional<reason> found = of_flag()) return {found->why, found->remedy, true};
    if (who_.task != later_.who.task) return of_two_tasks();
    if (later_.who.task->launch == nullptr)
      return {"one call makes both, in no fixed order",
              "give it a result that overlaps neither its inputs nor itself", true};
    if (needed_ != memory_scope::block) {
      return {"they are in different blocks, and nothing orders them",
              needed_ == memory_scope::cluster
                  ? "sync the cluster between them"
                  : "use atomics, or a flag with a release and an acquire, or two launches"};
    }
    if (later_.who.task->launch->program.is_from_triton) {
      return {"they are threads of one program, and no barrier lies between them",
              "put tl.debug_barrier() between them; every thread loads a scalar, and one stores it"};
    }
    if (earlier_.warp == later_.what.warp) {
      return {
          "they are lanes of one warp, which need not run in step, and no barrier lies between them",
          "put __syncwarp() between them, or let only one lane write; a shuffle or a vote orders no memory"};
    }
    return {
        "they are in different warps, and no barrier lies between them",
        "put a barrier between them that all its threads reach, such as __syncthreads() outside any branch"};
  }

  reason of_copy() const {
    if (who_.task != later_.who.task) return of_two_tasks();
    if (first_.strand == strand::products) {
      return {"this thread does not know that the wgmma is complete",
              "commit it and wait for its group, and only then release its stage or sync with the writer"};
    }
    if (first_.strand == strand::tensor_work) {
      return {"this thread does not know that the operation is complete",
              "release its stage with tcgen05.commit from the thread that started it, and wait for that "
              "phase first"};
    }
    if (first_.strand == strand::map_reads) {
      return {
          "this thread does not know that the copy has read its tensor map",
          "wait for the copy first, or let its thread commit a bulk group and wait for that group's reads"};
    }
    if (who_.barrier != 0) {
      return {fmt::format("the {} completes in phase {} of the mbarrier {}, and this thread has not waited "
                          "for that phase",
                          first_.is_answer ? "request" : "copy", earlier_.time - 1, place_of(who_.barrier)),
              "wait for that phase first, and flip the parity after each one"};
    }
    const bool is_issuer = who_.block == later_.who.block && earlier_.warp == later_.what.warp &&
                           earlier_.lanes == later_.what.lanes;
    if (!is_issuer) {
      return {"this thread does not know that the copy is complete",
              "the thread that started the copy must wait for it, and only then sync with the others"};
    }
    return {"the thread has not waited for its copy",
            first_.strand == strand::bulk_writes
                ? "commit it, then wait for its group; a wait for reads only frees the source"
                : "commit it, then wait, leaving pending only groups that are newer"};
  }

  reason of_barrier() const {
    const barrier_role second = later_.how.barrier;
    if (first_.barrier == barrier_role::init && second == barrier_role::init)
      return {"two threads initialise it", "let one thread initialise it, then sync"};
    if (first_.barrier == barrier_role::init || second == barrier_role::init) {
      return {"its init is not ordered with this use of its bytes",
              "sync all its users between the init and their first use, and before any new init"};
    }
    return {"the end of its life is not ordered with this use of its bytes",
            "sync all its users, invalidate it, and sync again before reusing the bytes"};
  }

  std::string place_of(u64 address) const {
    const machine::launch* running = later_.who.task->launch;
    return machine::describe_address(running->world, running, address);
  }

  /// What the races that one change would mend have in common. Within a block, they lie between the same barriers.
  std::string cause_of(const reason& text, u64 address) const {
    if (text.is_whole_cause || who_.task != later_.who.task) return text.why;
    if (needed_ != memory_scope::block || first_.is_non_coherent() || later_.how.is_non_coherent()) {
      const machine::allocation* owner = later_.who.task->launch->world.memory.find(address);
      return fmt::format("{} in {}", text.why, owner != nullptr ? owner->address() : 0);
    }
    const std::set barriers{past_.barrier_before(earlier_), past_.barrier_before(later_.what)};
    return fmt::format("{} after {}", text.why, fmt::join(barriers, "and "));
  }

 private:
  const block_state& block() const { return *later_.block; }

  reason of_two_strong_accesses() const {
    if (first_.element_bytes != later_.how.element_bytes)
      return {"both are atomic, but of different sizes",
              "use one size for all atomic accesses to these bytes"};
    const bool first_is_short = first_.scope < needed_;
    return {fmt::format("both are atomic, but the one at {} has {} scope, and the other thread is {}",
                        past_.line_of(first_is_short ? earlier_ : later_.what),
                        name_of(first_is_short ? first_.scope : later_.how.scope), apart_by(needed_)),
            fmt::format("give both {} scope", name_of(needed_))};
  }

  reason of_two_processes() const {
    if (who_.task->may_wait_for_others || later_.who.task->may_wait_for_others) {
      return {
          "they are in different processes, and no flag or event orders these two accesses; a volatile or "
          "relaxed flag does not",
          "after the first access, release a flag at system scope, and acquire it before the second"};
    }
    return {"they are in different processes, and nothing makes one wait for the other",
            "synchronise the first one's stream before a barrier of the hosts, or use an interprocess event "
            "or a collective"};
  }

  reason of_two_tasks() const {
    if (who_.task->process_number != later_.who.task->process_number) return of_two_processes();
    if (later_.who.task->overlaps || who_.task->overlaps) {
      return {"the launches may overlap, and this thread has not waited for the earlier one",
              "call cudaGridDependencySynchronize() first, in every thread that touches that memory"};
    }
    // Were one made to wait for the other, a flag between them might never be set.
    if (who_.task->may_wait_for_others || later_.who.task->may_wait_for_others)
      return {"they are in different streams, and no event or flag orders these two accesses", ""};
    if (who_.task->is_hosts || later_.who.task->is_hosts) {
      return {
          "they are in different streams, and nothing makes one wait for the other; a copy or a memset may "
          "return before it is done",
          "use one stream, or an event between the two, or synchronise"};
    }
    return {"they are in different streams, and nothing makes one wait for the other",
            "use one stream, or an event between the two"};
  }

  /// Not every atomic or volatile read is meant to order something. Between two threads of a block, which have barriers, only a wait is.
  bool may_be_a_flag(const flag_read& seen) const {
    // Data that is atomic is not its own flag.
    if (seen.write.site == earlier_.site) return false;
    return needed_ != memory_scope::block || past_.traits_of(seen.read).use == machine::value_use::polls;
  }

  /// Looks for a flag that was meant to order the two.
  std::optional<reason> of_flag() const {
    if (later_.block == nullptr) return std::nullopt;
    auto seen =
        block().flag_reads | std::views::filter([&](const flag_read& each) { return may_be_a_flag(each); });
    const auto from_its_block = [&](const flag_read& each) {
      return each.write.actor == who_.block && each.write.time >= earlier_.time;
    };
    const auto from_its_task = [&](const flag_read& each) {
      return past_.actor_of(each.write.actor).task == who_.task && past_.traits_of(each.write).modifies;
    };
    const auto released_too_soon = [&](const flag_read& each) {
      return each.write.actor == who_.block && each.released_to.has_value();
    };
    auto found = std::ranges::find_if(seen, from_its_block);
    if (found == seen.end() && needed_ != memory_scope::block)
      found = std::ranges::find_if(seen, released_too_soon);
    if (found == seen.end() && needed_ != memory_scope::block)
      found = std::ranges::find_if(seen, from_its_task);
    return found == seen.end() ? std::nullopt : std::optional(of_flag_read(*found));
  }

  reason of_flag_read(const flag_read& flag) const {
    const std::string write = past_.line_of(flag.write), read = past_.line_of(flag.read);
    const std::string pair = fmt::format(
        "write the flag with a release and read it with an acquire, both at {} scope", name_of(needed_));
    if (!flag.released_to)
      return {fmt::format("the order falls short: the flag's write at {} is relaxed, with no fence before it",
                          write),
              pair};
    if (*flag.released_to < needed_) {
      return {fmt::format("the scope falls short: the release at {} has {} scope, and the reader is {}",
                          write, name_of(*flag.released_to), apart_by(needed_)),
              pair};
    }
    const warp_threads& reader = block().warps[flag.read.warp];
    const clock& reader_knows = reader.views.of(machine::first_lane(flag.read.lanes)).order;
    if (!reader_knows.has_any(key::of_strand(flag.write.actor, strand::accesses), key::unit_bits) ||
        (needed_ == memory_scope::block && !flag.read_ordering.acquires())) {
      if (!flag.read_ordering.acquires()) {
        return {
            fmt::format(
                "the order falls short: the flag's read at {} is relaxed, with no fence of {} scope after it",
                read, name_of(needed_)),
            pair};
      }
      return {fmt::format("the scope falls short: the acquire at {} has {} scope, and the writer is {}", read,
                          name_of(flag.read_ordering.scope), apart_by(needed_)),
              pair};
    }
    if (unknown_lanes(reader_knows, earlier_.actor, first_.strand, earlier_.warp, earlier_.lanes,
                      earlier_.time) == 0) {
      return {fmt::format("the acquire at {} was made by another thread, and no barrier passes it on", read),
              "sync with the acquiring thread after its wait"};
    }
    return {
        fmt::format("the release at {} covers only what its thread had done or synced with by then", write),
        // A block that has waited since may have waited for an answer to that very flag.
        earlier_.time > flag.write.time && who_.last_wait >= flag.write.time
            ? ""
            : "sync all the threads that access the data, and only then release the flag"};
  }

  const history& past_;
  const record& earlier_;
  const traits& first_;
  const actor& who_;
  const current_access& later_;
  memory_scope needed_;
};

std::string_view kind_of(const traits& first, const traits& second, relation how) {
  if (first.lifetime != lifetime_event::none || second.lifetime != lifetime_event::none)
    return kind::use_after_free;
  if (how == relation::lacks_proxy_fence) return kind::missing_proxy_fence;
  if (first.barrier != barrier_role::none || second.barrier != barrier_role::none)
    return kind::barrier_misuse;
  if (first.is_non_coherent() || second.is_non_coherent()) return kind::non_coherent_load;
  return first.is_asynchronous ? kind::missing_wait : kind::data_race;
}

}  // namespace

const char* name_of(memory_scope scope) {
  return std::array{"block", "cluster", "device", "system"}[static_cast<int>(scope)];
}

const char* operation_name_of(const traits& how) {
  return how.strand == strand::products      ? "wgmma"
         : how.strand == strand::tensor_work ? "tcgen05 operation"
                                             : "copy";
}

std::string action_of(const traits& how) {
  if (how.lifetime != lifetime_event::none)
    return how.lifetime == lifetime_event::free ? "frees it" : "allocates it";
  if (how.barrier != barrier_role::none)
    return std::array{"initialises", "uses", "invalidates"}[static_cast<int>(how.barrier) - 1] +
           std::string(" the mbarrier");
  if (is_for_tensor_cores(how)) return fmt::format("starts a {} that reads it", operation_name_of(how));
  if (how.proxy == proxy::tensor_map) return "starts a copy by it";
  if (how.is_answer) return "makes a request whose answer goes there";
  if (how.is_asynchronous) return how.writes ? "starts a copy to it" : "starts a copy from it";
  if (how.is_non_coherent()) return "reads it through the read-only cache";
  return std::string(how.modifies ? "updates it"
                     : how.writes ? "writes it"
                                  : "reads it") +
         (!how.strong       ? ""
          : how.is_volatile ? " as volatile"
                            : " atomically");
}

std::string place_of(const block_state& b, u64 address) {
  return machine::describe_address(b.source.launch.world, &b.source.launch, address);
}

namespace {

wording explain_race(std::string_view found, const history& past, machine::world& where,
                     const record& earlier, const current_access& later, u64 address) {
  const traits& first = past.traits_of(earlier);
  const explainer explain(past, earlier, later);
  const std::string place = machine::describe_address(where, later.who.task->launch, address);
  const auto words = [&](std::string_view subject, const reason& text) {
    wording all{fmt::format("{} {}: {}", subject, place, text.why), text.remedy, action_of(first),
                action_of(later.how)};
    all.cause = explain.cause_of(text, address);
    all.is_race = true;
    return all;
  };
  if (first.lifetime == lifetime_event::allocation) {
    return words("an access", {"its stream has not waited for the allocation",
                               "allocate it in that stream, or put an event between the two"});
  }
  const task& first_task = *past.actor_of(earlier.actor).task;
  const bool is_in_one_process = first_task.process_number == later.who.task->process_number;
  if (found == kind::use_after_free && !is_in_one_process) {
    return words("an access to another process's memory",
                 {first.lifetime == lifetime_event::free
                      ? "its owner has freed that memory, or has ended"
                      : "its owner frees that memory, or ends, without waiting for the access",
                  "let the owner keep it until each other process has finished with it and has said so"});
  }
  if (found == kind::use_after_free) {
    return words(
        "an access and a free",
        {"nothing makes the free wait for the access, and cudaFree does not wait for memory of a pool",
         "free it with cudaFreeAsync in the stream of its last use, or put an event between the two"});
  }
  const char* const pair = first.writes && later.how.writes ? "two writes" : "a read and a write";
  if (const auto reuse = is_in_one_process
                             ? describe_reuse(where.pieces, first_task, *later.who.task, address)
                             : std::nullopt) {
    return words(pair, {*reuse,
                        "tell the pool of every stream that uses it, as PyTorch's record_stream does, or "
                        "wait for that stream before you free it"});
  }
  if (found == kind::missing_proxy_fence && later.how.proxy == proxy::tensor_map) {
    return words("a copy uses a tensor map that was written",
                 {"the write was not released and then acquired by tensor-map fences",
                  "run fence.proxy.tensormap::generic.release after the write, and after syncing, its "
                  "acquire in the copy's block"});
  }
  if (found == kind::missing_proxy_fence && first.proxy == proxy::async) {
    return words("an ordinary access follows a bulk copy",
                 {"the wait for the copy was restricted to the async proxy",
                  "wait without .sync_restrict, or run fence.proxy.async after the wait"});
  }
  if (found == kind::missing_proxy_fence && later.how.is_answer) {
    return words("a launch-control answer overwrites an ordinary access",
                 {"no proxy fence lies between them, and a barrier does not order the two kinds",
                  "run fence.proxy.async after reading an answer, and before the next request"});
  }
  if (found == kind::missing_wait && first.is_answer)
    return words("a launch-control answer may still be on its way to memory", explain.of_copy());
  if (found == kind::missing_proxy_fence) {
    const char* const operation = operation_name_of(later.how);
    return words(
        is_for_tensor_cores(later.how) ? fmt::format("a {} follows an ordinary write", operation)
                                       : "a bulk copy follows an ordinary access",
        {"no proxy fence lies between them, and a barrier does not order the two kinds",
         fmt::format("run fence.proxy.async after the ordinary accesses and before the {}, on every path",
                     operation)});
  }
  if (found == kind::non_coherent_load) {
    return words(
        "a non-coherent load reads memory",
        {"it is written while the load's kernel may run, and no flag or fence makes such a load fresh",
         "use an ordinary load: no __ldg, ld.global.nc or const __restrict__ for this data"});
  }
  if (found == kind::barrier_misuse) return words("the mbarrier", explain.of_barrier());
  if (found == kind::missing_wait)
    return words(is_for_tensor_cores(first)
                     ? fmt::format("a {} may still be reading memory", operation_name_of(first))
                     : "an asynchronous copy may still be using memory",
                 explain.of_copy());
  return words(pair, explain.of_race());
}

const char* text_of(excuse why, bool are_both_writes) {
  if (why == excuse::guess)
    return "the plain read only gives a loop of compare-and-swap its first guess, which the loop checks";
  return are_both_writes ? "both store the same value"
                         : "the write stores the value that the read would get without it";
}

}  // namespace

void report_race(findings& out, const history& past, machine::world& where, const race& found,
                 const current_access& later) {
  const traits& first = past.traits_of(found.earlier);
  const std::string_view kind = kind_of(first, later.how, found.relation);
  const bool is_note = found.excuse != excuse::none;
  const auto explain = [&] {
    wording text = explain_race(kind, past, where, found.earlier, later, found.address);
    text.shape = shape_of(past, found, later);
    if (is_note) text.harmless_because = text_of(found.excuse, first.writes && later.how.writes);
    if (found.excuse == excuse::guess) text.remedy = "make the first read a relaxed atomic load";
    return text;
  };
  out.add(kind, found.earlier, later.what, explain, is_note);
}

void report_volatile_race(findings& out, const history& past, machine::world& where, const record& earlier,
                          const current_access& later, u64 address) {
  out.add(kind::volatile_race, earlier, later.what, [&]() -> wording {
    const traits& first = past.traits_of(earlier);
    const explainer explain(past, earlier, later);
    const reason text = explain.of_missing_order();
    wording all{fmt::format("{} of volatile data {}: {}",
                            first.writes && later.how.writes ? "two writes" : "a read and a write",
                            machine::describe_address(where, later.who.task->launch, address), text.why),
                text.remedy, action_of(first), action_of(later.how)};
    all.cause = explain.cause_of(text, address);
    all.is_race = true;
    return all;
  });
}

void report_stale_read(findings& out, const history& past, machine::world& where, const record& write,
                       const current_access& read, u64 address) {
  if (read.how.is_volatile) return report_volatile_race(out, past, where, write, read, address);
  out.add(kind::stale_read, write, read.what, [&]() -> wording {
    const explainer explain(past, write, read);
    const reason text = explain.of_missing_order();
    wording all{fmt::format("a read {} may miss a write that a flag has announced: {}",
                            machine::describe_address(where, read.who.task->launch, address), text.why),
                text.remedy, action_of(past.traits_of(write)), "reads it atomically"};
    all.cause = explain.cause_of(text, address);
    all.is_race = true;
    return all;
  });
}

}  // namespace checker::analysis
