#include "ir/byte_products.hpp"

#include "ir/byte_lhs.hpp"
#include "ir/elementwise.hpp"
#include "ir/intrinsics.hpp"
#include "ir/packed_rhs.hpp"

namespace tilewright::ir {
namespace {

const Tensor& weights_of(const Instance& instance) {
  return instance.operands->graph().value(instance.source_of(instance.form->rhs.read)).constant.value();
}

/// For each batch and column, what `step` makes of its weights, starting from 0.
Tensor over_columns(const WeightMatrix& matrix, const WeightPacking& sizes, const auto& step) {
  Tensor totals({DType::Int32, {sizes.batches, sizes.columns}});
  for_each_line(matrix, sizes, [&](int batch, int, int, std::span<const int16_t> line) {
    int32_t* total = &totals.values<int32_t>()[int64_t{batch} * sizes.columns];
    for (const int16_t weight : line) step(*total++, weight);
  });
  return totals;
}

/// What must be taken from each column to leave signed bytes. A column sticks out at one end at most.
Tensor bases_of(const WeightMatrix& matrix, const WeightPacking& sizes) {
  return over_columns(matrix, sizes,
                      [](int32_t& base, int16_t weight) {
                        base = std::clamp(base, weight - INT8_MAX, weight - INT8_MIN);
                      })
      .cast(DType::Int16);
}

WeightMatrix as_words(const WeightMatrix& matrix, const WeightPacking& sizes, int terms) {
  const Tensor bases = bases_of(matrix, sizes);
  const std::span<const int16_t> values = bases.values<int16_t>();
  return in_words(matrix, sizes,
                  {terms == 2 ? DType::Int16 : DType::Int32,
                   8,
                   terms == 2 ? std::vector{0, 8} : std::vector{0, 8, 16, 24},
                   {values.begin(), values.end()}});
}

/// The same product with one column of ones, whose sums go to `scratch`.
Contraction row_sums_of(Contraction product, Operands& operands, int scratch, const WeightPacking& sizes,
                        int terms) {
  product.columns = 1;
  product.spare_columns = 0;
  product.weights = [=] {
    const WeightPacking one_column{sizes.batches, sizes.taps, sizes.depth};
    return as_words(
        {Tensor::filled({DType::Int16, {1}}, 1), std::vector<int64_t>(int64_t{sizes.batches} * sizes.taps)},
        one_column, terms);
  };
  product.rhs = [=, type = compute_type(product.operand)](const Expr&, const Expr&, const Expr&,
                                                          const Expr& k) {
    const auto ones = [&](int count) { return literal(type, 0x01010101 >> (32 - 8 * count)); };
    return sizes.depth % terms == 0
               ? ones(terms)
               : Halide::select(k < sizes.depth / terms, ones(terms), ones(sizes.depth % terms));
  };
  product.finish = [=, &operands, rows = product.rows](const Expr& sum, const Expr& batch, const Expr& row,
                                                       const Expr&) {
    return operands.store(scratch, batch * rows + row, sum);
  };
  return product;
}

/// Whether pairs of bytes are better widened once in each run than by every tile that uses them. That takes
/// an eighth of a tile's instructions, and the sums of the rows as well if the weights have bases.
bool widens_ahead(const Contraction& whole, bool has_bases) {
  constexpr int64_t kFewestRows = 96, kFewestProducts = 1 << 23;
  const int64_t rows = whole.rows.typical();
  return !whole.weights_are_shared && rows >= kFewestRows &&
         (has_bases || rows * (whole.reduction() * whole.columns).typical() >= kFewestProducts);
}

/// Makes the rhs of a product of pairs one that is worked out from the stored bytes, with their bases.
void widen_ahead(Contraction& product, Operands& operands, const Contraction& whole,
                 const WeightPacking& sizes) {
  constexpr int kPanel = 16;
  const Contraction::Factor bytes = stored_weights(operands, product);
  const WeightPacking one_line{sizes.batches, 1, 1, sizes.columns, kPanel, 1, 1};
  const int bases = operands.add_packed(DType::Int16, one_line.elements(), [=] {
    WeightMatrix matrix{bases_of(whole.weights(), sizes), {}, 0, 1};
    for (int64_t batch = 0; batch < sizes.batches; ++batch) matrix.starts.push_back(batch * sizes.columns);
    return Recipe{matrix, one_line};
  });
  product.rhs = [=, &operands](const Expr& batch, const Expr& column, const Expr& tap, const Expr& k) {
    const int panels = static_cast<int>(one_line.blocks());
    const Expr panel = Halide::min(column / kPanel, panels - 1);
    const Expr pair = Halide::cast<int32_t>(bytes(batch, column, tap, k));
    const Expr base =
        Halide::cast<int32_t>(operands.load(bases, (batch * panels + panel) * kPanel + column % kPanel));
    const Expr first = Halide::cast<int32_t>(Halide::cast<int8_t>(pair)) + base;
    const Expr second =
        Halide::select(sizes.depth % 2 == 0 || 2 * k + 1 < sizes.depth, (pair >> 8) + base, 0);
    return (first & 0xFFFF) | second * 0x10000;
  };
  product.rhs_takes_any_column = true;
  product.operand = DType::Int32;
  product.weights = nullptr;
}

}  // namespace

bool multiplies_bytes(const Instance& instance) {
  const Form& form = *instance.form;
  if (form.reductions[0].term->dtype != DType::Int32 || !instance.weights() || !byte_lhs(instance))
    return false;
  const Tensor& weights = weights_of(instance);
  const size_t axis = position_of(form.rhs.read->operands, form.column);
  return narrowest_dtype(weights) == DType::Int8 ||
         (weights.dtype() == DType::Int16 && spans_a_byte(weights, axis));
}

ByteProduct in_bytes(const Instance& instance, const ByteStep& step) {
  Operands& operands = *instance.operands;
  const Contraction whole = as_contraction(instance);
  const auto count = [](const Size& extent) { return static_cast<int>(extent.fixed()); };
  const WeightPacking sizes{count(whole.batches), whole.taps, count(whole.depth), count(whole.columns)};
  const bool has_pairs = step.lhs == ByteStep::Lhs::Pairs;
  const int terms = has_pairs ? 2 : 4;

  ByteProduct result{.product = whole};
  Contraction& c = result.product;
  Expr zero = 0;
  if (has_pairs) {
    c = in_pairs(whole);
    std::tie(result.copy, c.lhs) = c.stage_lhs(true);
    c.operand = DType::Int16;
    c.lines.reset();
  } else {
    const bool is_unsigned = operands.graph().type(byte_lhs(instance)->stored).dtype == DType::UInt8;
    const bool flips = step.lhs == (is_unsigned ? ByteStep::Lhs::Signed : ByteStep::Lhs::Unsigned);
    LhsWords words = lhs_words(instance, whole.lines, flips, step.copies);
    std::tie(result.copy, c.lhs, c.lines, zero) = std::tie(words.copy, words.at, words.lines, words.zero);
    c.depth = ceil_div(sizes.depth, terms);
    c.operand = DType::Int32;
    c.unpacks_words = step.unpacks;
    c.accumulate = [name = dot_call(step.unit, is_unsigned != flips)](const Expr& total, const Expr& a,
                                                                      const Expr& b) {
      return call(name.c_str(), total.type(), {a, b, total});
    };
  }
  c.lhs_is_packed = true;
  c.lhs_is_costly = false;
  c.stage_lhs = nullptr;
  c.rhs = nullptr;
  c.weights = [=] { return as_words(whole.weights(), sizes, terms); };

  const bool has_bases = narrowest_dtype(weights_of(instance)) != DType::Int8;
  if (has_pairs && widens_ahead(whole, has_bases)) {
    widen_ahead(c, operands, whole, sizes);
    return result;
  }

  const int64_t columns = int64_t{sizes.batches} * sizes.columns;
  int totals = -1, bases = -1, row_sums = -1;
  if (!Halide::Internal::is_const_zero(Halide::Internal::simplify(zero))) {
    totals = operands.add_constant(DType::Int32, columns, [=] {
      return over_columns(whole.weights(), sizes, [](int32_t& total, int16_t weight) { total += weight; });
    });
  }
  if (has_bases) {
    bases = operands.add_constant(DType::Int16, columns, [=] { return bases_of(whole.weights(), sizes); });
    row_sums = operands.add_scratch(DType::Int32, whole.batches * whole.rows);
    result.row_sums = row_sums_of(c, operands, row_sums, sizes, terms);
  }
  c.finish = [=, &operands](Expr sum, const Expr& batch, const Expr& row, const Expr& column) {
    const Expr own = batch * sizes.columns + operands.existing(column);
    if (totals >= 0) sum = subtract(sum, multiply(zero, operands.load(totals, own)));
    if (bases >= 0)
      sum = add(sum, multiply(Halide::cast<int32_t>(operands.load(bases, own)),
                              operands.load(row_sums, batch * whole.rows + row)));
    return whole.finish(sum, batch, row, column);
  };
  return result;
}

}  // namespace tilewright::ir
