// Gathers, scatters and selections.
#include <limits>

#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

constexpr std::string_view kOnReference = "Runs on the reference";

ops::ScatterKind scatter_kind(const Call& call) {
  return static_cast<ops::ScatterKind>(call.choice("reduction", {"none", "add", "mul", "min", "max"}));
}

Outputs convert_scatter_elements(const Call& call) {
  return call.builder().add(ops::ScatterElements{call[0].axis(call.integer("axis", 0)), scatter_kind(call)},
                            call.inputs());
}

Outputs convert_one_hot(const Call& call) {
  GraphBuilder& builder = call.builder();
  const Term depth = reshape(cast(call[1], DType::Int64), {});
  if (const auto fixed = builder.fix(depth); fixed && fixed->to_integers()[0] < 1)
    throw InputError("the depth cannot be {}", fixed->to_integers()[0]);
  const Term indices = unsqueeze(cast(call[0], DType::Int64), {call.integer("axis", -1)});
  const Term classes = align(range(builder.scalar(0, DType::Int64), depth, builder.scalar(1, DType::Int64)),
                             indices.axis(call.integer("axis", -1)), indices.rank());
  const Term wrapped = call.opset() < 11 ? indices : select(less(indices, 0), indices + depth, indices);
  return select(equal(wrapped, classes), pick(call[2], 0, 1), pick(call[2], 0, 0));
}

Outputs convert_compress(const Call& call) {
  const Term chosen = squeeze(call.builder().add(ops::NonZero{}, {call[1]}), {0});
  return call.has("axis") ? gather(call[0], chosen, call.integer("axis"))
                          : gather(reshape(call[0], {-1}), chosen, 0);
}

Outputs convert_reverse_sequence(const Call& call) {
  const Term x = call[0];
  const int64_t time_axis = call.integer("time_axis", 0);
  const Term lengths = align(call[1], x.axis(call.integer("batch_axis", 1)), x.rank());
  const Term steps = positions_along(x, time_axis);
  return gather_elements(
      x, broadcast_as(select(less(steps, lengths), lengths - steps - 1, steps), shape_of(x)), time_axis);
}

Outputs convert_tensor_scatter(const Call& call) {
  const Term cache = call[0];
  const int64_t axis = cache.axis(call.integer("axis", -2));
  Term places = positions_along(call[1], axis);
  if (call.optional(2)) places = places + align(call[2], 0, cache.rank());
  if (call.choice("mode", {"linear", "circular"}) == 1)
    places = binary(ops::BinaryKind::Mod, places, extent_of(cache, axis));
  return call.builder().add(ops::ScatterElements{axis},
                            {cache, broadcast_as(places, shape_of(call[1])), call[1]});
}

Outputs convert_top_k(const Call& call) {
  const Term count = call.has("k") ? call.builder().integers({call.integer("k")}) : call[1];
  return top_k(call[0], count, call.integer("axis", -1), call.flag("largest", true));
}

Outputs convert_suppression(const Call& call) {
  GraphBuilder& builder = call.builder();
  Term boxes = call[0];
  if (call.flag("center_point_box")) {
    const Terms halves = split(boxes, -1, {2, 2});
    boxes = concat({halves[0] - halves[1] * 0.5, halves[0] + halves[1] * 0.5}, -1);
  }
  const auto scalar = [&](size_t index, double otherwise, DType dtype) {
    return call.optional(index) ? reshape(call[index], {}) : builder.scalar(otherwise, dtype);
  };
  return builder.add(ops::NonMaxSuppression{},
                     {boxes, call[1], scalar(2, 0, DType::Int64), scalar(3, 0, boxes.dtype()),
                      scalar(4, -std::numeric_limits<double>::infinity(), boxes.dtype())});
}

/// Sorts, and keeps each element that differs from the one before it.
Outputs convert_unique(const Call& call) {
  if (call.has("axis") && call[0].rank() != 1) throw InputError("the attribute \"axis\" is unsupported");
  GraphBuilder& builder = call.builder();
  const Term x = reshape(call[0], {-1});
  const Term count = shape_of(x);
  const Terms sorted = top_k(x, count, 0, false);
  const auto ascending_order = [](Term keys) { return top_k(keys, shape_of(keys), 0, false)[1]; };
  const Term first = broadcast_as(builder.scalar(1, DType::Bool), minimum(count, 1));
  const Term is_new = concat({first, ~equal(slice(sorted[0], 0, 1, kEnd), slice(sorted[0], 0, 0, -1))}, 0);
  const Term starts = squeeze(builder.add(ops::NonZero{}, {is_new}), {0});
  const Term groups = builder.add(ops::Cumulate{}, {cast(is_new, DType::Int64)}) - 1;
  const Term indices = gather(sorted[1], starts, 0);
  const Term inverse = gather(groups, ascending_order(sorted[1]), 0);
  const Term counts = slice(concat({starts, count}, 0), 0, 1, kEnd) - starts;
  if (call.flag("sorted", true)) return Terms{gather(x, indices, 0), indices, inverse, counts};
  const Term order = ascending_order(indices);
  const Term reordered = gather(indices, order, 0);
  return Terms{gather(x, reordered, 0), reordered, gather(ascending_order(order), inverse, 0),
               gather(counts, order, 0)};
}

}  // namespace

Operators indexing_operators() {
  using C = const Call&;
  return {
      {"Compress", convert_compress, kOnReference},
      {"Gather", [](C c) -> Outputs { return gather(c[0], c[1], c.integer("axis", 0)); }},
      {"GatherElements", [](C c) -> Outputs { return gather_elements(c[0], c[1], c.integer("axis", 0)); }},
      {"GatherND",
       [](C c) -> Outputs { return c.builder().add(ops::GatherND{c.integer("batch_dims", 0)}, c.inputs()); }},
      {"NonMaxSuppression", convert_suppression, kOnReference},
      {"NonZero", [](C c) -> Outputs { return c.builder().add(ops::NonZero{}, c.inputs()); }, kOnReference},
      {"OneHot", convert_one_hot},
      {"ReverseSequence", convert_reverse_sequence},
      {"Scatter", convert_scatter_elements},
      {"ScatterElements", convert_scatter_elements},
      {"ScatterND", [](C c) -> Outputs { return scatter_nd(c[0], c[1], c[2], scatter_kind(c)); }},
      {"TensorScatter", convert_tensor_scatter},
      {"TopK", convert_top_k, "Runs on the reference if the count depends on the data"},
      {"Unique", convert_unique, "Not along an axis. Runs on the reference"},
  };
}

}  // namespace tilewright::importers::onnx
