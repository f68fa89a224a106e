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
    // An extent that is 0 at the start of its range means itself.
    std::vector<bool> is_live;
    for (const Size& size : call.builder().known(extents)->sizes()) is_live.push_back(size.is_live());
    extents =
        select(equal(extents, 0) & ~call.builder().table(Tensor::from({rank}, is_live)), present, extents);
  }
  return reshape_as(x, extents);
}

Outputs convert_squeeze(const Call& call) {
  const Integers axes = call.fixed_list("axes", 1);
  return axes.empty() ? squeeze(call[0]) : squeeze(call[0], axes);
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
    const Term size = (extent_of(x, axis) + static_cast<double>(parts - 1)) / static_cast<double>(parts);
    Terms pieces;
    for (int64_t part = 0; part < parts; ++part) {
      const Term start = size * static_cast<double>(part);
      pieces.push_back(slice_between(x, axis, start, start + size, call.builder().scalar(1, DType::Int64)));
    }
    return pieces;
  }
  if (sizes.shape() != Shape{parts})
    throw InputError("the sizes {} do not suit {} outputs", to_string(sizes.type()), parts);
  if (sizes.is_constant() || (parts <= kShortTensor ? call.builder().sizes_in(sizes).is_known()
                                                    : call.builder().fix(sizes).has_value()))
    return split(x, axis, known_sizes(sizes));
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
  GraphBuilder& builder = call.builder();
  const Term pads = vector_of(call.list(call.has("paddings") ? "paddings" : "pads", 1));
  const Integers axes = call.optional(3) ? fixed_integers(call[3]) : axis_range(0, x.rank());
  const int64_t count = std::ssize(axes);
  if (pads.extent(0) != 2 * count) throw InputError("expected {} pads, got {}", 2 * count, pads.extent(0));
  // The pads of each axis, with a 0 after the given ones for the axes that are left out.
  const auto spread = [&](int64_t first) {
    Integers sources(x.rank(), 2 * count);
    for (int64_t index = 0; index < count; ++index) sources[x.axis(axes[index])] = first + index;
    return gather(concat({pads, builder.integers({0})}, 0), builder.integers(sources), 0);
  };
  const auto mode = static_cast<ops::PadMode>(call.choice("mode", {"constant", "edge", "reflect", "wrap"}));
  const Term fill = call.optional(2);
  return pad_by(x, spread(0), spread(count), mode,
                fill && fill.shape() != Shape{0} ? Operand(fill) : Operand(call.number("value", 0)));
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
Term diagonal_offsets(Term x) { return positions_along(x, -1) - positions_along(x, -2); }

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
      {"Pad", convert_pad},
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
