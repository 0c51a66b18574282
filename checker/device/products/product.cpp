#include "device/products/product.hpp"

#include <cmath>
#include <cstring>
#include <numbers>

#include <fmt/core.h>

#include "device/captured_memory.hpp"
#include "device/pool_allocators.hpp"
#include "device/products/arithmetic.hpp"
#include "device/products/placed_matrix.hpp"
#include "report/kinds.hpp"

namespace checker::device {
namespace {

using machine::s64;
using machine::u64;

/// A matrix that a product reads or writes.
struct operand {
  const strided_matrix* form;
  s64 rows;
  s64 columns;
  const char* role;
  bool is_written = false;
};

bool is_zero(const factor& scale) {
  return std::holds_alternative<double>(scale) && std::get<double>(scale) == 0;
}

bool has_sums(const product& what) { return what.terms != 0 && std::ranges::none_of(what.scales, is_zero); }

/// The result comes first.
std::vector<operand> operands_of(const product& what) {
  std::vector<operand> all{{&what.result, what.rows, what.columns, "the result", true}};
  if (has_sums(what)) {
    all.push_back({&what.left, what.rows, what.terms, "the first matrix"});
    all.push_back({&what.right, what.terms, what.columns, "the second matrix"});
  }
  if (!is_zero(what.addend_scale))
    all.push_back({&what.addend, what.rows, what.columns, "the matrix that is added"});
  const auto add = [&](const factor& each, const char* role) {
    if (const auto* form = std::get_if<strided_matrix>(&each))
      all.push_back({form, what.rows, what.columns, role});
  };
  for (const factor& each : what.scales) add(each, "a scale");
  add(what.addend_scale, "a scale");
  add(what.result_scale, "a scale");
  add(what.bias, "the bias");
  if (what.workspace_bytes != 0)
    all.push_back({&what.workspace, what.workspace_bytes, 1, "the workspace", true});
  return all;
}

placed_matrix place(platform& p, const operand& which, s64 batch) {
  const strided_matrix& form = *which.form;
  u64 first = form.address + batch * form.batch_stride * form.element.bytes();
  if (form.is_pointer_array)
    std::memcpy(&first, p.memory.find(form.address)->bytes(form.address + batch * sizeof first, sizeof first),
                sizeof first);
  return {form, first, which.rows, which.columns};
}

/// In cuBLAS this is the approximation by tanh.
double gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

/// A sum is garbage if any of its terms is.
matrix_values sums_of(platform& p, const product& what, s64 batch) {
  const auto count = static_cast<std::size_t>(what.rows * what.columns);
  if (!has_sums(what)) return {std::vector<double>(count), std::vector<bool>(count)};
  const matrix_values left = place(p, {&what.left, what.rows, what.terms, ""}, batch).read(p),
                      right = place(p, {&what.right, what.terms, what.columns, ""}, batch).read(p);
  std::vector<bool> bad_rows(what.rows), bad_columns(what.columns);
  for (s64 i = 0; i < what.rows * what.terms; ++i) {
    if (left.is_garbage[i]) bad_rows[i % what.rows] = true;
  }
  for (s64 i = 0; i < what.terms * what.columns; ++i) {
    if (right.is_garbage[i]) bad_columns[i / what.terms] = true;
  }
  matrix_values sums{dense_product(left.numbers, right.numbers, what.rows, what.columns, what.terms),
                     std::vector<bool>(count)};
  for (std::size_t i = 0; i < count; ++i)
    sums.is_garbage[i] = bad_rows[i % what.rows] || bad_columns[i / what.rows];
  return sums;
}

void compute(platform& p, const product& what, s64 batch) {
  matrix_values sums = sums_of(p, what, batch);
  const std::size_t count = sums.numbers.size();
  const auto values_of = [&](const factor& each) -> matrix_values {
    if (const auto* form = std::get_if<strided_matrix>(&each))
      return place(p, {form, what.rows, what.columns, ""}, batch).read(p);
    return {std::vector(count, std::get<double>(each)), std::vector<bool>(count)};
  };
  const auto combine = [&](const matrix_values& with, auto operation) {
    for (std::size_t i = 0; i < count; ++i) {
      sums.numbers[i] = operation(sums.numbers[i], with.numbers[i]);
      if (with.is_garbage[i]) sums.is_garbage[i] = true;
    }
  };
  for (const factor& each : what.scales) combine(values_of(each), std::multiplies());
  if (!is_zero(what.addend_scale)) {
    matrix_values scaled = values_of(what.addend_scale);
    const matrix_values addend = values_of(what.addend);
    for (std::size_t i = 0; i < count; ++i) {
      if (scaled.numbers[i] == 0) continue;
      scaled.numbers[i] *= addend.numbers[i];
      if (addend.is_garbage[i]) scaled.is_garbage[i] = true;
    }
    combine(scaled, std::plus());
  }
  if (!is_zero(what.bias)) combine(values_of(what.bias), std::plus());
  combine(values_of(what.result_scale), [&](double sum, double scale) {
    return scale * (what.activation == activation::relu   ? std::max(sum, 0.0)
                    : what.activation == activation::gelu ? gelu(sum)
                                                          : sum);
  });
  place(p, {&what.result, what.rows, what.columns, ""}, batch).write(p, sums);
}

/// Builds the two steps of one product: the reading of its arrays of pointers, if it has any, and the arithmetic.
class product_steps {
 public:
  product_steps(platform& p, const stream& on, std::string name, product what)
      : p_(p),
        sent_{.device = on.device(), .stream = on.number},
        name_(std::move(name)),
        what_(std::make_shared<const product>(std::move(what))) {}

  memory_call first() const {
    memory_call call = empty_call();
    for (const operand& each : operands_of(*what_)) {
      const analysis::host_range pointers{each.form->address, what_->batches * sizeof(u64), false};
      if (!each.form->is_pointer_array) continue;
      if (!is_in_bounds(pointers, {nullptr, 0, 0, "an array of pointers"})) return empty_call();
      call.ranges.push_back(pointers);
    }
    const u64 now = p_.engine.world.pieces.now();
    if (call.ranges.empty()) return arithmetic(now);
    hold_to_pieces(p_, call, now);
    call.then = [*this](const memory_call& before) {
      const bool has_arrays = std::ranges::all_of(before.ranges, [&](const analysis::host_range& each) {
        return is_in_bounds(each, {nullptr, 0, 0, "an array of pointers"});
      });
      return has_arrays ? arithmetic(before.pool_time) : empty_call();
    };
    return call;
  }

 private:
  memory_call empty_call() const {
    return {[] {}, name_, {}, called_from_};
  }

  /// Reports it if it is not.
  bool is_in_bounds(const analysis::host_range& bytes, const operand& of) const {
    const machine::allocation* memory = p_.memory.find(bytes.address);
    if (memory != nullptr && memory->holds(bytes.address, bytes.bytes)) return true;
    const char* verb = of.is_written ? "writes" : "reads";
    p_.engine.record(
        {std::string(report::kind::out_of_bounds),
         fmt::format("{} {} {} bytes at {:#x} as {}, which {}", name_, verb, bytes.bytes, bytes.address,
                     of.role,
                     memory != nullptr ? "run past the end of " + memory->description()
                                       : "are in no allocation of CUDA's"),
         {site_of_call(name_, fmt::format("{} them", verb), sent_, called_from_)},
         "check its pointers, its sizes and its leading dimensions. cuBLAS counts matrices by columns"});
    return false;
  }

  memory_call arithmetic(u64 pool_time) const {
    memory_call call = empty_call();
    // By the time that it runs, in a graph above all, one of its allocations may have been freed.
    std::map<std::shared_ptr<machine::allocation>, std::shared_ptr<captured_memory>> used;
    const std::vector<operand> operands = operands_of(*what_);
    for (const operand& each : operands) {
      const bool is_batched = each.form->is_pointer_array || each.form->batch_stride != 0;
      for (s64 batch = 0; batch < (is_batched ? what_->batches : 1); ++batch) {
        const placed_matrix matrix = place(p_, each, batch);
        if (!is_in_bounds(matrix.extent(), each)) return empty_call();
        // To add to the result is no race with writing it.
        const bool is_in_place =
            each.form == &what_->addend && matrix.has_bytes_of(place(p_, operands.front(), batch));
        if (!is_in_place) matrix.add_ranges(call.ranges, each.is_written);
        const u64 address = matrix.extent().address;
        const auto [entry, is_new] = used.try_emplace(p_.memory.find(address)->shared_from_this());
        if (is_new)
          entry->second =
              std::make_shared<captured_memory>(p_.engine, address, each.is_written, name_, sent_);
      }
    }
    call.run = [&p = p_, what = what_, used = std::move(used)] {
      if (!std::ranges::all_of(used, [](const auto& each) { return each.second->is_still_there(); })) return;
      for (s64 batch = 0; batch < what->batches; ++batch) compute(p, *what, batch);
    };
    hold_to_pieces(p_, call, pool_time);
    return call;
  }

  platform& p_;
  submitted_work sent_;
  std::string name_;
  std::shared_ptr<const product> what_;
  host::call_stack called_from_ = host::capture_stack();
};

}  // namespace

void multiply(platform& p, stream& on, std::string name, product what) {
  if (what.rows == 0 || what.columns == 0 || what.batches == 0) return;
  p.submit(on, {on.device(), product_steps(p, on, std::move(name), std::move(what)).first()});
}

}  // namespace checker::device
