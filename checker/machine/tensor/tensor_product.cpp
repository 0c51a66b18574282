#include "machine/tensor/tensor_product.hpp"

#include <cmath>

#include <fmt/core.h>

#include "machine/instructions/floats.hpp"
#include "machine/tensor/tensor_memory.hpp"

namespace checker::machine {
namespace {

/// A block has 128 rows of the result, or 64, or 32. With fewer than 128, the lanes either share out the columns, or else only half of each
/// 32 lanes is used.
class product_in_block {
 public:
  product_in_block(warp& w, int lane, const tensor_product_form& form, const tensor_product_operands& given,
                   const tensor_product_shape& shape, block& owner)
      : w_(w),
        lane_(lane),
        form_(form),
        given_(given),
        shape_(shape),
        owner_(owner),
        memory_(tensor_memory_of(owner)),
        rows_(shape.m / (form.is_for_pair ? 2 : 1)),
        uses_half_the_lanes_(rows_ == 64 && !form.is_for_pair && !form.is_weight_stationary),
        lanes_in_part_(uses_half_the_lanes_ ? tensor_lanes : rows_),
        columns_(shape.n * lanes_in_part_ / tensor_lanes),
        depth_(2 * shape.chunk_elements) {}

  /// `b_values` has B's rows from the first that is used.
  void run(std::span<const shared_matrix> b, int skipped_rows, const std::bitset<256>& zero_rows,
           const dense_matrix& b_values) {
    place_rows();
    std::optional<shared_matrix> a;
    if (!given_.a_is_in_tensor_memory) {
      a.emplace(read_shared_descriptor(w_, lane_, given_.a, shape_.factors[0], shape_.transposes[0]),
                owner_.shared_base(), shared_matrix::extents{0, rows_, shape_.chunk_elements},
                shape_.factors[0], shape_.transposes[0]);
    }
    tensor_product_terms terms{a ? &*a : nullptr, 0, b, skipped_rows, zero_rows, lanes_in_part_, given_.adds};
    find_regions(terms);
    const dense_matrix a_values = a ? values_of(w_, *a) : dense_matrix();
    if (w_.world.events != nullptr) {
      w_.world.events->tensor_work_started(
          w_, lane_, {tensor_work_event::kinds::product, owner_, regions_, &row_of_lane_, &terms});
    }
    for (int first = 0; first < tensor_lanes; first += warp_size)
      multiply_quarter(first, terms, a_values, b_values);
  }

 private:
  void place_rows() {
    constexpr int half = warp_size / 2;
    const int first_lane = tensor_address(given_.accumulator).lane;
    expect_lane(given_.accumulator, uses_half_the_lanes_ && first_lane == half ? half : 0, "the accumulator");
    const int first_bit = form_.is_for_pair ? owner_.rank % 2 * tensor_lanes : 0;
    for (int lane = 0; lane < tensor_lanes; ++lane) {
      const bool is_disabled =
          has_lane(given_.disabled_lanes[(first_bit + lane) / warp_size], lane % warp_size);
      used_[lane] = !is_disabled && (!uses_half_the_lanes_ || (lane & half) == first_lane);
      row_of_lane_[lane] = !used_[lane]           ? -1
                           : uses_half_the_lanes_ ? lane / warp_size * half + lane % half
                                                  : lane % rows_;
    }
  }

  void expect_lane(u64 address, int wanted, std::string_view operand) const {
    if (tensor_address(address).lane == wanted) return;
    misuse_tensor_memory(
        w_, lane_,
        fmt::format("{} of a tcgen05.mma starts at lane {}", operand, tensor_address(address).lane),
        "start each operand at lane 0; only with M = 64 in one block may A and the accumulator both start at "
        "lane 16");
  }

  int add_region(u64 address, const tensor_lane_set& lanes, int columns, std::string_view operand) {
    regions_.push_back({lanes, tensor_address(address).column, columns, regions_.empty()});
    memory_.expect_allocated(w_, lane_, regions_.back(), operand);
    return regions_.back().column;
  }

  void find_regions(tensor_product_terms& terms) {
    add_region(given_.accumulator, used_, columns_, "the accumulator");
    if (given_.a_is_in_tensor_memory) {
      if (shape_.transposes[0]) {
        misuse_tensor_memory(w_, lane_, "a tcgen05.mma transposes a factor that is in tensor memory",
                             "keep a transposed factor in shared memory");
      }
      expect_lane(given_.a, tensor_address(given_.accumulator).lane, "the factor A");
      terms.a_column = add_region(given_.a, used_, tensor_factor_columns, "the factor A");
    }
    if (form_.scale_count == 0) return;
    // CUTLASS keeps the number of a scale's byte in the top bits of its address, which the hardware does not look at.
    constexpr int address_bits = 30;
    const auto add_scales = [&](u64 address, int count, std::string_view operand) {
      expect_lane(address & low_bits(address_bits), 0, operand);
      return add_region(address, used_, static_cast<int>(round_up(count, warp_size) / warp_size), operand);
    };
    terms.is_scaled = true;
    terms.scale_columns = {add_scales(given_.scales[0], rows_, "the table of A's scales"),
                           add_scales(given_.scales[1], columns_, "the table of B's scales")};
  }

  /// Multiplies a row of a factor, whose elements are `step` apart, by the scales in a word.
  void apply_scales(double* row, std::size_t step, int word, int factor) const {
    const int in_block = depth_ / form_.scale_count;
    for (int i = 0; i < form_.scale_count; ++i) {
      const double scale =
          to_double(memory_.words()[word] >> 8 * (shape_.first_scale_bytes[factor] + i) & 0xff, shape_.scale);
      for (int k = i * in_block; k < (i + 1) * in_block; ++k) row[k * step] *= scale;
    }
  }

  void multiply_quarter(int first_lane, const tensor_product_terms& terms, const dense_matrix& a_values,
                        const dense_matrix& b_values) {
    const std::size_t columns = columns_, depth = depth_;
    if (first_lane % lanes_in_part_ == 0 || form_.scale_count != 0) {
      b_.resize(depth * columns);
      const double* from = &b_values[terms.first_row_of_b(first_lane, columns_) * depth];
      for (int column = 0; column < columns_; ++column) {
        for (std::size_t k = 0; k < depth; ++k) b_[k * columns + column] = *from++;
        if (form_.scale_count != 0)
          apply_scales(&b_[column], columns, terms.word_of_b_scale(first_lane, column), 1);
      }
    }
    dense_matrix a(depth), totals(columns);
    for (int lane = first_lane; lane < first_lane + warp_size; ++lane) {
      const int row = row_of_lane_[lane];
      if (row < 0) continue;
      if (terms.a != nullptr) {
        std::copy_n(&a_values[row * depth], depth, a.begin());
      } else {
        read_words(memory_.words() + tensor_word(lane, terms.a_column), 128 / shape_.chunk_elements,
                   shape_.factors[0], a);
      }
      if (form_.scale_count != 0) apply_scales(a.data(), 1, terms.word_of_a_scale(lane, row), 0);
      u32* const result = memory_.words() + tensor_word(lane, regions_[0].column);
      given_.adds ? read_words(result, 32, shape_.result, totals)
                  : static_cast<void>(std::ranges::fill(totals, 0));
      if (form_.accumulator_shift != 0) {
        for (double& each : totals) each = std::ldexp(each, -form_.accumulator_shift);
      }
      add_product(totals, a, b_, shape_.sign);
      write_words(result, shape_.result, shape_.saturates, totals);
    }
  }

  warp& w_;
  int lane_;
  const tensor_product_form& form_;
  const tensor_product_operands& given_;
  const tensor_product_shape& shape_;
  block& owner_;
  tensor_memory& memory_;
  int rows_;
  bool uses_half_the_lanes_;
  int lanes_in_part_;
  /// Of the result, in each lane.
  int columns_;
  int depth_;

  tensor_lane_set used_;
  rows_of_lanes row_of_lane_{};
  std::vector<tensor_region> regions_;
  /// The part of B that the present quarter of the lanes uses, transposed and scaled.
  dense_matrix b_;
};

}  // namespace

void multiply_in_tensor_memory(warp& w, int lane, const tensor_product_form& form,
                               const tensor_product_operands& given) {
  const tensor_product_shape shape = read_instruction_descriptor(w, lane, form, given.instruction_descriptor);
  const std::vector<block*> blocks = blocks_of_group(w, lane, form.is_for_pair);
  const zero_column_mask mask(given.zero_columns, shape);
  const bool transposes = shape.transposes[1];
  const shared_layout layout = read_shared_descriptor(w, lane, given.b, shape.factors[1], transposes);
  // A chunk of a transposed matrix has several rows, so a shift may start inside one.
  const int skipped = transposes ? mask.shift % shape.chunk_elements : 0;
  const shared_matrix::extents of_half{
      mask.shift - skipped,
      shape.n / static_cast<int>(blocks.size()) + (skipped != 0 ? shape.chunk_elements : 0),
      shape.chunk_elements};

  const std::ptrdiff_t depth = std::ptrdiff_t{2} * shape.chunk_elements;
  std::vector<shared_matrix> b;
  dense_matrix b_values;
  for (const block* each : blocks) {
    const dense_matrix half =
        values_of(w, b.emplace_back(layout, each->shared_base(), of_half, shape.factors[1], transposes));
    b_values.insert(b_values.end(), half.begin() + skipped * depth, half.end());
  }
  for (int row = 0; row < shape.n; ++row) {
    if (mask.zeros[row]) std::fill_n(b_values.begin() + row * depth, depth, 0);
  }
  for (block* each : blocks)
    product_in_block(w, lane, form, given, shape, *each).run(b, skipped, mask.zeros, b_values);
  ++w.activity.changes;
}

}  // namespace checker::machine
