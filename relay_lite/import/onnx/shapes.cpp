// Constants, shapes, and operators that rearrange elements by position.
#include <algorithm>

#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

Term vector_of(Term term) { return reshape(cast(term, DType::Int64), {-1}); }

Outputs convert_constant(const Call& call) {
  const auto floats = [](const Shape& shape, const std::vector<double>& values) {
    return Tensor::from(shape, values).cast(DType::Float32);
  };
  GraphBuilder& builder = call.builder();
  if (call.has("value_int")) return builder.table(Tensor::from<int64_t>({}, {call.integer("value_int")}));
  if (call.has("value_ints")) return builder.integers(call.integers("value_ints"));
  if (call.has("value_float")) return builder.table(floats({}, {call.number("value_float")}));
  if (call.has("value_floats"))
    return builder.table(floats({std::ssize(call.numbers("value_floats"))}, call.numbers("value_floats")));
  if (call.has("value_string") || call.has("value_strings")) throw InputError("strings are unsupported");
  return call.tensor(call.has("sparse_value") ? "sparse_value" : "value");
}

Outputs convert_constant_of_shape(const Call& call) {
  const Term value = call.has("value") ? reshape(call.tensor("value"), {}) : call.builder().scalar(0);
  return broadcast_as(value, call[0]);
}

Outputs convert_reshape(const Call& call) {
  const Term x = call[0];
  Term extents = vector_of(call.list("shape", 1));
  if (!call.flag("allowzero")) {
    // A zero copies the input's extent.
    const int64_t rank = extents.extent(0);
    if (rank > kMaxTensorRank)
      throw InputError("the result has {} axes, and the limit is {}", rank, kMaxTensorRank);
    const Term present = slice(concat({shape_of(x), call.builder().integers(Integers(rank))}, 0), 0, 0, rank);
    extents = select(equal(extents, 0), present, extents);
  }
  return reshape_as(x, extents);
}

Outputs convert_squeeze(const Call& call) {
  Integers axes = call.fixed_list("axes", 1);
  if (axes.empty()) {
    for (int64_t axis = 0; axis < call[0].rank(); ++axis) {
      if (call[0].extent(axis) == 1) axes.push_back(axis);
    }
  }
  return squeeze(call[0], axes);
}

Outputs convert_transpose(const Call& call) {
  Integers permutation = call.has("perm") ? call.integers("perm") : axis_range(0, call[0].rank());
  if (!call.has("perm")) std::ranges::reverse(permutation);
  return transpose(call[0], permutation);
}

Outputs convert_slice(const Call& call) {
  const Term starts = vector_of(call.list("starts", 1));
  const Term ends = vector_of(call.list("ends", 2));
  Term x = call[0];
  const Integers axes =
      call.list("axes", 3) ? call.fixed_list("axes", 3) : axis_range(0, std::min(starts.extent(0), x.rank()));
  const Term steps =
      call.optional(4) ? vector_of(call[4]) : call.builder().integers(Integers(axes.size(), 1));
  for (const Term& bounds : {starts, ends, steps}) {
    if (bounds.extent(0) != std::ssize(axes))
      throw InputError("expected {} starts, ends and steps, got {}", axes.size(), bounds.extent(0));
  }
  for (int64_t index = 0; index < std::ssize(axes); ++index)
    x = slice_between(x, axes[index], pick(starts, 0, index), pick(ends, 0, index), pick(steps, 0, index));
  return x;
}

Outputs convert_split(const Call& call) {
  const Term x = call[0];
  const int64_t axis = call.integer("axis", 0);
  const auto parts = static_cast<int64_t>(call.output_count());
  const Term sizes = call.list("split", 1);
  if (!sizes || sizes.shape() == Shape{0}) {
    if (call.integer("num_outputs", parts) != parts)
      throw InputError("num_outputs is {}, but there are {} outputs", call.integer("num_outputs"), parts);
    if (call.opset() < 18) return split_evenly(x, axis, parts);
    const int64_t size = (x.extent(axis) + parts - 1) / parts;
    Terms pieces;
    for (int64_t part = 0; part < parts; ++part)
      pieces.push_back(slice(x, axis, part * size, (part + 1) * size));
    return pieces;
  }
  if (sizes.shape() != Shape{parts})
    throw InputError("the sizes {} do not suit {} outputs", to_string(sizes.type()), parts);
  if (const auto fixed = call.builder().fix(sizes)) return split(x, axis, fixed->to_integers());
  Terms pieces;
  Term start = call.builder().scalar(0, DType::Int64);
  for (int64_t part = 0; part < parts; ++part) {
    const Term end = start + pick(vector_of(sizes), 0, part);
    pieces.push_back(slice_between(x, axis, start, end, call.builder().scalar(1, DType::Int64)));
    start = end;
  }
  return pieces;
}

Outputs convert_tile(const Call& call) {
  if (call.opset() < 6 && call.optional(2)) return tile(call[0], fixed_integer(call[2]), call[1]);
  Term x = call[0];
  if (call[1].shape() != Shape{x.rank()})
    throw InputError("the repeats {} do not suit {}", to_string(call[1].type()), to_string(x.type()));
  for (int64_t axis = 0; axis < x.rank(); ++axis) x = tile(x, axis, pick(call[1], 0, axis));
  return x;
}

Outputs convert_pad(const Call& call) {
  const Term x = call[0];
  const Integers pads = call.fixed_list(call.has("paddings") ? "paddings" : "pads", 1);
  const Integers axes = call.optional(3) ? fixed_integers(call[3]) : axis_range(0, x.rank());
  if (pads.size() != 2 * axes.size())
    throw InputError("expected {} pads, got {}", 2 * axes.size(), pads.size());
  Integers begin(x.rank()), end(x.rank());
  for (size_t index = 0; index < axes.size(); ++index) {
    begin[x.axis(axes[index])] = pads[index];
    end[x.axis(axes[index])] = pads[index + axes.size()];
  }
  const auto mode = static_cast<ops::PadMode>(call.choice("mode", {"constant", "edge", "reflect", "wrap"}));
  const Term fill = call.optional(2);
  return fill && fill.shape() != Shape{0} ? pad(x, begin, end, mode, fill)
                                          : pad(x, begin, end, mode, call.number("value", 0));
}

Outputs convert_center_crop_pad(const Call& call) {
  Term x = call[0];
  const Integers extents = fixed_integers(call[1]);
  const Integers axes = call.has("axes") ? call.integers("axes") : axis_range(0, x.rank());
  if (extents.size() != axes.size() || !is_static(extents))
    throw InputError("the shape {} does not suit {} axes", to_string(extents), axes.size());
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t change = extents[index] - x.extent(axes[index]);
    x = pad_axis(x, axes[index], change / 2, change - change / 2);
  }
  return x;
}

/// Each element's column less its row, over the last two axes.
Term diagonal_offsets(Term x) {
  GraphBuilder& builder = x.builder();
  return iota(builder, x.extent(-1), DType::Int64) -
         unsqueeze(iota(builder, x.extent(-2), DType::Int64), {1});
}

Outputs convert_trilu(const Call& call) {
  const Term offsets = diagonal_offsets(call[0]);
  const Term k = call.optional(1) ? reshape(call[1], {}) : call.builder().scalar(0, DType::Int64);
  return select(call.flag("upper", true) ? less_equal(k, offsets) : less_equal(offsets, k), call[0], 0);
}

Outputs convert_eye_like(const Call& call) {
  if (call[0].rank() != 2) throw InputError("expected a matrix, got {}", to_string(call[0].type()));
  return cast(equal(diagonal_offsets(call[0]), static_cast<double>(call.integer("k", 0))),
              call.dtype("dtype", call[0].dtype()));
}

}  // namespace

Operators shape_operators() {
  using C = const Call&;
  return {
      {"CenterCropPad", convert_center_crop_pad},
      {"Concat",
       [](C c) -> Outputs {
         return concat(c.inputs(), c.opset() < 4 ? c.integer("axis", 1) : c.integer("axis"));
       }},
      {"Constant", convert_constant},
      {"ConstantOfShape", convert_constant_of_shape},
      {"DepthToSpace",
       [](C c) -> Outputs {
         return depth_to_space(c[0], c.integer("blocksize"), c.choice("mode", {"DCR", "CRD"}) == 1);
       }},
      {"Expand", [](C c) -> Outputs { return broadcast_as(c[0], c[1]); }},
      {"EyeLike", convert_eye_like},
      {"Flatten", [](C c) -> Outputs { return flatten(c[0], c.integer("axis", 1)); }},
      {"Pad", convert_pad, "The pads must not depend on the data"},
      {"Range", [](C c) -> Outputs { return range(c[0], c[1], c[2]); }},
      {"Reshape", convert_reshape},
      {"Shape",
       [](C c) -> Outputs {
         return slice(shape_of(c[0]), 0, c.integer("start", 0), c.integer("end", kEnd));
       }},
      {"Size", [](C c) -> Outputs { return reduce(ops::ReduceKind::Product, shape_of(c[0]), {0}, false); }},
      {"Slice", convert_slice},
      {"SpaceToDepth", [](C c) -> Outputs { return space_to_depth(c[0], c.integer("blocksize")); }},
      {"Split", convert_split},
      {"Squeeze", convert_squeeze},
      {"Tile", convert_tile},
      {"Transpose", convert_transpose},
      {"Trilu", convert_trilu},
      {"Unsqueeze", [](C c) -> Outputs { return unsqueeze(c[0], c.fixed_list("axes", 1)); }},
  };
}

}  // namespace tilewright::importers::onnx
