#include "host/page_guard.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include <pthread.h>
#include <sys/mman.h>

namespace checker::host {
namespace {

/// Each costs the process two of its 65,000 mappings.
constexpr std::size_t most_scattered_spans = 8192;
/// A call of mprotect takes about as long as it does to change this many pages.
constexpr std::uint64_t pages_per_call = 32;
constexpr unsigned most_doublings_of_loan = 12;

bool allow(byte_span pages, int rights) {
  return bare_system_call(SYS_mprotect, pages.address, pages.bytes, rights) == 0;
}

/// `visit` may change the set.
template <class Visit>
void for_each_part(const span_set& set, byte_span range, Visit visit) {
  for (byte_span part = set.first_in(range); !part.empty();
       part = set.first_in(between(part.end(), range.end())))
    visit(part);
}

}  // namespace

page_guard& page_guard::instance() { return lasting<page_guard>(); }

void page_guard::apply(byte_span pages) {
  ++changes_;
  bool is_refused = false;
  for_each_part(pages_, pages, [&](byte_span rest) {
    while (!rest.empty()) {
      // It shrinks to where all that decides the rights is alike.
      byte_span alike = rest;
      const auto starts_in = [&](byte_span found) {
        if (found.empty()) return false;
        const bool is_inside = found.address == alike.address;
        alike = between(alike.address, is_inside ? found.end() : found.address);
        return is_inside;
      };
      bool is_writable = starts_in(lent_.first_in(alike)) || !starts_in(guarded_.first_in(alike));
      for (const held_pages& each : holds_)
        is_writable = is_writable || starts_in(intersection(each.pages, alike));
      const int rights = is_writable                            ? PROT_READ | PROT_WRITE
                         : starts_in(readable_.first_in(alike)) ? PROT_READ
                                                                : PROT_NONE;
      is_refused = !allow(alike, rights) || is_refused;
      rest = between(alike.end(), rest.end());
    }
  });
  // Huge pages cannot be split, and a process has only so many mappings.
  if (is_refused) {
    has_failed_ = true;
    guarded_.remove(all_memory);
    for_each_part(pages_, all_memory, [](byte_span part) { allow(part, PROT_READ | PROT_WRITE); });
  }
  cost_of_reopening_ = guarded_.bytes() / page_bytes + guarded_.spans() * pages_per_call;
}

void page_guard::apply_where_guarded(byte_span pages) {
  for_each_part(guarded_, pages, [&](byte_span part) { apply(part); });
}

void page_guard::close_pages(byte_span pages) {
  for_each_part(readable_, pages, [&](byte_span part) {
    if (has_failed_) return;
    readable_.remove(part);
    guarded_.add(part);
    apply(part);
  });
}

void page_guard::open_pages(byte_span pages) {
  for_each_part(guarded_, pages, [&](byte_span part) {
    readable_.add(part);
    guarded_.remove(part);
    apply(part);
  });
}

// Closing too much is always safe, and joins the spans.
void page_guard::limit_mappings() {
  if (std::max(guarded_.spans(), readable_.spans()) > pages_.spans() + most_scattered_spans)
    close_pages(all_memory);
}

void page_guard::watch(byte_span bytes, bool is_registered) {
  const std::scoped_lock held(lock_);
  bytes_.add(bytes);
  if (is_registered) registered_.add(bytes);
  const byte_span pages = pages_around(bytes);
  // The first and the last page may be closed already, for other registered memory.
  byte_span fresh = pages;
  if (pages_.contains(pages.address)) fresh = between(pages.address + page_bytes, pages.end());
  if (pages_.contains(pages.end() - 1)) fresh = between(fresh.address, pages.end() - page_bytes);
  pages_.add(fresh);
  readable_.add(fresh);
  start_of_pages_ = pages_.hull().address;
  end_of_pages_ = pages_.hull().end();
}

void page_guard::unwatch(byte_span bytes) {
  const std::scoped_lock held(lock_);
  bytes_.remove(bytes);
  registered_.remove(bytes);
  byte_span pages = pages_around(bytes);
  if (bytes_.overlaps(page_of(bytes.address))) pages = between(pages.address + page_bytes, pages.end());
  if (bytes_.overlaps(page_of(bytes.end() - 1))) pages = between(pages.address, pages.end() - page_bytes);
  open_pages(pages);
  pages_.remove(pages);
  readable_.remove(pages);
  start_of_pages_ = pages_.hull().address;
  end_of_pages_ = pages_.hull().end();
}

bool page_guard::watches(byte_span bytes) {
  if (is_far_from(bytes)) return false;
  const std::scoped_lock held(lock_);
  return bytes_.overlaps(bytes);
}

bool page_guard::watches_pages_of(byte_span bytes) {
  if (is_far_from(bytes)) return false;
  const std::scoped_lock held(lock_);
  return pages_.overlaps(bytes);
}

void page_guard::close(byte_span bytes) {
  const std::scoped_lock held(lock_);
  close_pages(pages_around(bytes));
  limit_mappings();
}

void page_guard::open(byte_span bytes, bool for_writes) {
  const std::scoped_lock held(lock_);
  limit_mappings();
  if (for_writes) return open_pages(pages_around(bytes));
  for_each_part(guarded_, pages_around(bytes), [&](byte_span part) {
    readable_.add(part);
    apply(part);
  });
}

fault_target page_guard::target_of(std::uint64_t address, bool writes) {
  const std::scoped_lock held(lock_);
  if (!guarded_.contains(address) || (!writes && readable_.contains(address))) return fault_target::nothing;
  if (!bytes_.contains(address)) return fault_target::neighbour;
  return registered_.contains(address) ? fault_target::registered : fault_target::twinned;
}

bool page_guard::may_retry() {
  const std::uint64_t thread = pthread_self();
  const std::scoped_lock held(lock_);
  const std::pair now(thread, changes_);
  return std::exchange(last_retry_, now) != now;
}

bool page_guard::hold(std::uint64_t holder, byte_span bytes) {
  if (is_far_from(bytes)) return false;
  const std::scoped_lock held(lock_);
  if (!pages_.overlaps(bytes)) return false;
  holds_.push_back({holder, pages_around(bytes)});
  apply_where_guarded(pages_around(bytes));
  return true;
}

void page_guard::release(std::uint64_t holder) {
  const std::scoped_lock held(lock_);
  for (std::size_t i = holds_.size(); i-- > 0;) {
    if (holds_[i].holder != holder) continue;
    const byte_span pages = std::exchange(holds_[i], holds_.back()).pages;
    holds_.pop_back();
    apply_where_guarded(pages);
  }
}

void page_guard::lend(std::uint64_t address) {
  const std::scoped_lock held(lock_);
  const unsigned doublings = std::min(loans_++, most_doublings_of_loan);
  const byte_span pages =
      block_of(address, registered_.contains(address) ? page_bytes << doublings : page_bytes);
  lent_.add(pages);
  apply_where_guarded(pages);
}

void page_guard::end_loans() {
  const std::scoped_lock held(lock_);
  loans_ = 0;
  for_each_part(lent_, all_memory, [&](byte_span part) {
    lent_.remove(part);
    apply_where_guarded(part);
  });
}

void page_guard::give_up() {
  for_each_part(pages_, all_memory, [](byte_span part) { allow(part, PROT_READ | PROT_WRITE); });
  end_of_pages_ = 0;
  loans_ = 0;
}

}  // namespace checker::host
