// How undefined values pass through tensor memory. A word is undefined only if all of it is.
#include "analysis/undefined/undefined_places.hpp"
#include "analysis/undefined/undefined_values.hpp"
#include "machine/async/matrices.hpp"

namespace checker::analysis {
namespace {

using machine::tensor_lanes;
using machine::tensor_word;
using maybe_origin = std::optional<undefined_state::origin>;

/// One block's marks, as one instruction reads and writes them.
class tensor_marks {
 public:
  tensor_marks(const machine::block& owner, const record& reader)
      : state_(state_of(owner).undefined), reader_(reader) {
    state_.tensor_words.resize(tensor_word(tensor_lanes, 0), unwritten);
  }

  u8* words() { return state_.tensor_words.data(); }

  maybe_origin at(int word) const {
    const u8 mark = state_.tensor_words[word];
    if (mark == defined) return std::nullopt;
    if (mark != unwritten) return state_.tensor_origins[mark - first_origin];
    return undefined_state::origin{
        .what = reader_, .address = static_cast<u64>(word), .is_in_tensor_memory = true};
  }

  maybe_origin any_of(int first, int count) const {
    for (int word = first; word < first + count; ++word) {
      if (state_.tensor_words[word] != defined) return at(word);
    }
    return std::nullopt;
  }

  void set(int first, int count, const maybe_origin& from) {
    std::fill_n(words() + first, count, mark_for(from));
  }
  void clear(const machine::tensor_region& region) {
    for (int lane = 0; lane < tensor_lanes; ++lane)
      std::fill_n(words() + tensor_word(lane, region.column), region.columns, unwritten);
  }

 private:
  static constexpr u8 defined = 0, unwritten = 1, first_origin = 2;

  /// Values that one instruction has read share an origin. Past the most that a byte can name, the last origin stands for new ones.
  u8 mark_for(const maybe_origin& from) {
    if (!from) return defined;
    std::vector<undefined_state::origin>& all = state_.tensor_origins;
    std::size_t place = std::ranges::find_if(all,
                                             [&](const undefined_state::origin& each) {
                                               return each.what.site == from->what.site &&
                                                      each.is_computed == from->is_computed;
                                             }) -
                        all.begin();
    if (place + first_origin > 0xff) --place;
    if (place == all.size()) all.push_back(*from);
    return static_cast<u8>(first_origin + place);
  }

  undefined_state& state_;
  record reader_;
};

maybe_origin row_or_none(const std::vector<maybe_origin>& rows, std::size_t which) {
  return which < rows.size() ? rows[which] : std::nullopt;
}

}  // namespace

void undefined_values::on_tensor_allocation(const machine::warp& w,
                                            const machine::tensor_allocation_event& event) {
  if (event.frees) return;
  tensor_marks(w.block, {}).clear(event.region);
  block_state& own = state_of(w.block);
  define(own.undefined, own, machine::shared_offset_of(event.result_address), sizeof(u32), true);
}

void undefined_values::on_tensor_move(machine::warp& w, const machine::tensor_move_event& move) {
  tensor_marks marks(w.block, here(w, machine::all_lanes));
  undefined_registers undefined(w);
  const int words_in_register = move.packs ? 2 : 1;
  taint of_any;
  for (std::size_t n = 0; n < move.registers.size(); ++n) {
    taint value = move.regions[0].writes ? undefined.of(move.registers[n], machine::all_lanes) : taint{};
    for (int thread = 0; thread < machine::warp_size; ++thread) {
      const int word = move.first_word + move.words[n][thread];
      if (move.regions[0].writes) {
        marks.set(word, words_in_register,
                  machine::has_lane(value.lanes, thread) ? maybe_origin(value.from) : std::nullopt);
      } else if (const maybe_origin from = marks.at(word); from && marks.at(word + words_in_register - 1)) {
        merge(value, {machine::lane_bit(thread), *from});
      }
    }
    if (!move.regions[0].writes) undefined.set(move.registers[n], machine::all_lanes, value);
    merge(of_any, value);
  }
  if (move.reduced) undefined.set(*move.reduced, machine::all_lanes, of_any);
}

void undefined_values::on_tensor_copy(machine::warp& w, int lane, const machine::tensor_work_event& work) {
  tensor_marks marks(work.owner, {});
  const machine::tensor_region& target = work.regions[0];
  const machine::shared_matrix& source = *work.copied;
  const std::size_t chunks_in_row = source.chunks.size() / source.rows;
  // A word gets four elements, which take fewer than four bytes if they are packed.
  const u64 bytes_for_word = source.type.bits / 2;
  for (int to = 0; to < tensor_lanes; ++to) {
    for (int i = 0; target.lanes[to] && i < target.columns; ++i) {
      const u64 address =
          source.chunks[(*work.rows)[to] * chunks_in_row + i / 4].address + i % 4 * bytes_for_word;
      marks.set(tensor_word(to, target.column + i), 1, undefined_at(w, lane, address, bytes_for_word));
    }
  }
}

void undefined_values::on_tensor_product(machine::warp& w, int lane, const machine::tensor_work_event& work) {
  tensor_marks marks(work.owner, here(w, machine::lane_bit(lane)));
  const machine::tensor_product_terms& terms = *work.product;
  const machine::tensor_region& result = work.regions[0];
  const std::vector<maybe_origin> of_a = undefined_rows(w, {nullptr, terms.a}, lane);
  std::vector<maybe_origin> of_b;
  for (std::size_t half = 0; half < terms.b.size(); ++half) {
    const std::vector<maybe_origin> rows = undefined_rows(w, {nullptr, &terms.b[half]}, lane);
    if (rows.empty()) continue;
    of_b.resize(half * terms.b[half].rows);
    of_b.insert(of_b.end(), rows.begin(), rows.end());
  }

  // For the present quarter of the lanes, the columns that B spoils.
  std::vector<std::pair<int, origin>> spoilt;
  for (int to = 0; to < tensor_lanes; ++to) {
    if (to % machine::warp_size == 0) spoilt.clear();
    for (int i = 0; to % machine::warp_size == 0 && i < result.columns; ++i) {
      const int row = terms.first_row_of_b(to, result.columns) + i;
      maybe_origin from = terms.zero_rows[row] ? std::nullopt : row_or_none(of_b, terms.skipped_rows + row);
      if (!from && terms.is_scaled) from = marks.at(terms.word_of_b_scale(to, i));
      if (from) spoilt.emplace_back(i, *from).second.is_computed = true;
    }
    const int row = (*work.rows)[to], first = tensor_word(to, result.column);
    if (row < 0) continue;
    maybe_origin from = terms.a != nullptr
                            ? row_or_none(of_a, row)
                            : marks.any_of(tensor_word(to, terms.a_column), machine::tensor_factor_columns);
    if (!from && terms.is_scaled) from = marks.at(terms.word_of_a_scale(to, row));
    if (from) from->is_computed = true;
    if (from || !terms.adds) {
      marks.set(first, result.columns, from);
    } else if (marks.any_of(first, result.columns)) {
      // From here on, the product is what has read them.
      for (int word = first; word < first + result.columns; ++word) {
        maybe_origin added = marks.at(word);
        if (added) added->is_computed = true;
        marks.set(word, 1, added);
      }
    }
    for (const auto& [column, by_b] : spoilt) marks.set(first + column, 1, by_b);
  }
}

void undefined_values::on_tensor_work(machine::warp& w, int lane, const machine::tensor_work_event& work) {
  if (work.product != nullptr) return on_tensor_product(w, lane, work);
  if (work.copied != nullptr) return on_tensor_copy(w, lane, work);
  machine::shift_lanes(tensor_marks(work.owner, {}).words(), work.regions[0]);
}

}  // namespace checker::analysis
