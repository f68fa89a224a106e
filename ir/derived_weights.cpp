#include "ir/derived_weights.hpp"

namespace tilewright::ir {
namespace {

/// The integers less their zero points.
WeightMatrix centred(const NarrowMatrix& narrow, const WeightPacking& sizes) {
  const Tensor zeros = parameter_matrix(narrow, narrow.constant.zero, sizes).values.cast(DType::Int16);
  const std::span<const int16_t> bases = zeros.values<int16_t>();
  WeightMatrix matrix =
      in_words(narrow.stored(), sizes, {DType::Int16, 16, {0}, {bases.begin(), bases.end()}});
  matrix.values = matrix.values.cast(narrowest_dtype(matrix.values));
  return matrix;
}

}  // namespace

std::optional<DerivedWeights> scaled_weights(const Instance& instance) {
  const Tensor one = Tensor::filled({DType::Float64, {1, 1}}, 1);
  if (const auto weights = instance.weights()) return DerivedWeights{one, weights};
  const Form& form = *instance.form;
  const std::optional<NarrowMatrix> narrow = instance.narrow_weights();
  if (!narrow || narrow->block != 0 || points_of(form.batches) != 1) return std::nullopt;
  const WeightPacking sizes{.taps = fixed_points_of(form.taps),
                            .depth = form.depth ? static_cast<int>(form.depth->extent()) : 1,
                            .columns = static_cast<int>(form.column->extent())};
  return DerivedWeights{one, [=] { return centred(*narrow, sizes); },
                        [=] { return parameter_matrix(*narrow, narrow->constant.scale, sizes); }};
}

int add_derived(Operands& operands, const DerivedWeights& weights, DType dtype, const WeightPacking& packing,
                int64_t row_length) {
  return operands.add_weights(dtype, packing.elements() / row_length, row_length, [=] {
    const int parts = packing.batches / static_cast<int>(weights.mixing.shape()[0]);
    WeightPacking own = packing;
    own.batches = static_cast<int>(weights.mixing.shape()[1]) * parts;
    Recipe recipe{weights.source(), own, weights.mixing};
    if (weights.scales) {
      WeightMatrix scales = weights.scales();
      scales.starts.assign(parts, 0);
      recipe.scales = pack(scales, {.batches = parts, .columns = packing.columns, .block = packing.block})
                          .reshaped({parts * packing.blocks(), packing.block});
    }
    return recipe;
  });
}

}  // namespace tilewright::ir
