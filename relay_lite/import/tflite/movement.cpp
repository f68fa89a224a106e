// Operators that rearrange elements. They leave quantised values as they are stored.
#include <algorithm>

#include "ops/shape_rules.hpp"
#include "relay_lite/import/tflite/call.hpp"

namespace tilewright::importers::tflite {
namespace {

Term wide(Term x) { return cast(x, DType::Int64); }

/// All the inputs, with the output's quantisation.
Terms parts_of(const Call& call, int activation = 0) {
  Terms parts;
  for (size_t input = 0; input < call.input_count(); ++input)
    parts.push_back(call.as_output(activate(call[input], activation)));
  return parts;
}

Results convert_concatenation(const Call& call) {
  const auto& options = call.options<schema::ConcatenationOptions>();
  return concat(parts_of(call, options.activation()), options.axis());
}

/// Old files give the shape in the options, where [0] means a scalar.
Results convert_reshape(const Call& call) {
  if (call.has(1) && call.stored(1).rank() == 1 && call.stored(1).shape() != Shape{0})
    return reshape_as(call.stored(0), wide(call.stored(1)));
  const Shape shape = to_integers(call.options<schema::ReshapeOptions>().shape());
  return reshape(call.stored(0), shape == Shape{0} ? Shape() : shape);
}

Results convert_squeeze(const Call& call) {
  const Integers axes = to_integers(call.options<schema::SqueezeOptions>().axes());
  return axes.empty() ? squeeze(call.stored(0)) : squeeze(call.stored(0), axes);
}

Results convert_unpack(const Call& call) {
  const int64_t axis = call.options<schema::UnpackOptions>().axis();
  Terms parts = split(call.stored(0), axis, Integers(call.output_count(), 1));
  for (Term& part : parts) part = squeeze(part, {axis});
  return parts;
}

Results convert_split_v(const Call& call) {
  const int64_t axis = fixed_integer(call.stored(2));
  Sizes extents = known_sizes(call.stored(1));
  if (const auto open = std::ranges::find(extents, Size(-1)); open != extents.end()) {
    Size rest = call.stored(0).size(axis);
    for (const Size& extent : extents) rest -= min(max(extent, 0), kMaxTensorElements);
    *open = rest;
  }
  return split(call.stored(0), axis, extents);
}

Results convert_slice(const Call& call) {
  Term x = call.stored(0);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Term start = wide(pick(call.stored(1), 0, axis));
    const Term size = wide(pick(call.stored(2), 0, axis));
    x = slice_between(x, axis, start, select(less(size, 0), kMaxTensorElements, start + size),
                      call.builder().scalar(1, DType::Int64));
  }
  return x;
}

Results convert_strided_slice(const Call& call) {
  const auto& options = call.options<schema::StridedSliceOptions>();
  const int64_t entries = call.stored(1).extent(0);
  if (entries > kMaxTensorRank)
    throw InputError("it has {} bounds, and the limit is {}", entries, kMaxTensorRank);
  const Integers steps = fixed_integers(call.stored(3));
  if (std::ssize(steps) != entries) throw InputError("expected {} strides, got {}", entries, steps.size());
  const auto number = [&](int64_t value) { return call.builder().integers({value}); };
  Term x = call.stored(0);
  int64_t axis = 0;
  for (int64_t entry = 0; entry < entries; ++entry) {
    const auto is_set = [&](int32_t mask, int64_t bit) {
      return (static_cast<uint32_t>(mask) >> bit & 1U) != 0;
    };
    const Term start = wide(pick(call.stored(1), 0, entry));
    if (is_set(options.ellipsis_mask(), entry)) {
      axis = x.rank();
      for (int64_t later = entry + 1; later < entries; ++later)
        axis -= is_set(options.new_axis_mask(), later) ? 0 : 1;
    } else if (is_set(options.new_axis_mask(), entry)) {
      x = unsqueeze(x, {axis++});
    } else if (is_set(options.shrink_mask(), entry)) {
      x = gather(x, is_set(options.begin_mask(), entry) ? reshape(number(0), {}) : start, axis);
    } else {
      const int64_t far = steps[entry] > 0 ? kEnd : -kEnd;
      const Term bound = wide(pick(call.stored(2), 0, entry));
      const Term begin = is_set(options.begin_mask(), entry) ? number(-far) : start;
      Term end = is_set(options.end_mask(), entry) ? number(far) : (options.offset() ? start + bound : bound);
      // Walking backwards from before the axis gives nothing, where ONNX's rule would start at its first
      // element.
      if (steps[entry] < 0) end = select(less(begin, -extent_of(x, axis)), number(kEnd), end);
      x = slice_between(x, axis++, begin, end, number(steps[entry]));
    }
  }
  return x;
}

/// (beginnings, ends) from an [axes, 2] input, for axes that start at `first` of a tensor of `rank`.
std::pair<Sizes, Sizes> pads_of(const Call& call, size_t input, int64_t first, int64_t axes, int64_t rank) {
  const Sizes pads = known_sizes(call.stored(input));
  if (std::ssize(pads) != 2 * axes || first + axes > rank || !is_static(pads.most()))
    throw InputError("expected {} non-negative pads, got {}", 2 * axes, to_string(pads.most()));
  Sizes begin(rank), end(rank);
  for (int64_t axis = 0; axis < axes; ++axis) {
    begin[first + axis] = pads[2 * axis];
    end[first + axis] = pads[2 * axis + 1];
  }
  return {begin, end};
}

Results convert_pad(const Call& call) {
  const Term x = call[0];
  // The check is for known pads alone, since TFLite's may not crop.
  if (call.builder().fix(call.stored(1))) pads_of(call, 1, 0, x.rank(), x.rank());
  const Term pads = wide(call.stored(1));
  return pad_by(x, pick(pads, 1, 0), pick(pads, 1, 1), ops::PadMode::Constant,
                call.has(2) ? Operand(call[2]) : Operand(0.0));
}

Results convert_mirror_pad(const Call& call) {
  Term x = call.stored(0);
  const auto [begin, end] = pads_of(call, 1, 0, x.rank(), x.rank());
  if (call.options<schema::MirrorPadOptions>().symmetric() == 0)
    return pad(x, begin, end, ops::PadMode::Reflect);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (max(begin[axis], end[axis]).least() > x.size(axis).most())
      throw InputError("a pad is wider than axis {} of {}", axis, to_string(x.type()));
    x = concat(
        {reverse(part_of(x, axis, 0, begin[axis]), axis), x, part_of(reverse(x, axis), axis, 0, end[axis])},
        axis);
  }
  return x;
}

Integers block_of(const Call& call) {
  Integers block = fixed_integers(call.stored(1));
  if (block.empty() || std::ranges::min(block) < 1)
    throw InputError("the block cannot be {}", to_string(block));
  check_limits(block);
  return block;
}

Results convert_space_to_batch(const Call& call) {
  const Integers block = block_of(call);
  const auto [begin, end] = pads_of(call, 2, 1, std::ssize(block), call[0].rank());
  Term x = pad(call[0], begin, end);
  for (int64_t axis = std::ssize(block); axis > 0; --axis) {
    x = move_axis(reshape_axes(x, axis, axis + 1, {-1, block[axis - 1]}), axis + 1, 0);
    x = reshape_axes(x, 0, 2, {-1});
  }
  return x;
}

Results convert_batch_to_space(const Call& call) {
  const Integers block = block_of(call);
  Term x = call.stored(0);
  const auto [begin, end] = pads_of(call, 2, 1, std::ssize(block), x.rank());
  for (int64_t axis = 1; axis <= std::ssize(block); ++axis) {
    x = move_axis(reshape_axes(x, 0, 1, {block[axis - 1], -1}), 0, axis + 1);
    x = pad_axis(reshape_axes(x, axis, axis + 2, {-1}), axis, -begin[axis], -end[axis]);
  }
  return x;
}

Results convert_tile(const Call& call) {
  Term x = call.stored(0);
  for (int64_t axis = 0; axis < x.rank(); ++axis) x = tile(x, axis, pick(call.stored(1), 0, axis));
  return x;
}

Results convert_reverse(const Call& call) {
  Term x = call.stored(0);
  for (const int64_t axis : fixed_integers(call.stored(1))) x = reverse(x, axis);
  return x;
}

Results convert_gather(const Call& call) {
  const auto& options = call.options<schema::GatherOptions>();
  const Term x = call.stored(0);
  const Term indices = call.stored(1).dtype() == DType::Int32 ? call.stored(1) : wide(call.stored(1));
  if (options.batch_axes() == 0) return gather(x, indices, options.axis());
  const int64_t batch_axes = options.batch_axes() + (options.batch_axes() < 0 ? indices.rank() : 0);
  const int64_t axis = x.axis(options.axis());
  Term y = call.builder().add(ops::GatherND{batch_axes},
                              {move_axis(x, axis, batch_axes), unsqueeze(indices, {-1})});
  // The axes between the batch and the gathered one go back in front of those of the indices.
  for (int64_t moved = 0; moved < axis - batch_axes; ++moved)
    y = move_axis(y, indices.rank() + moved, batch_axes + moved);
  return y;
}

Results convert_scatter_nd(const Call& call) {
  const Term zeros = broadcast_as(call.builder().scalar(0, call[1].dtype()), wide(call.stored(2)));
  return scatter_nd(zeros, call.stored(0), call[1], ops::ScatterKind::Add);
}

/// Each element looks up the update that lands on it, if one does. The starts move so that the update fits.
Results convert_update_slice(const Call& call) {
  const Term x = call.stored(0);
  Term update = call.stored(1), covered;
  if (update.rank() != x.rank() || call.stored(2).shape() != Shape{x.rank()})
    throw InputError("the update {} and its starts do not suit {}", to_string(update.type()),
                     to_string(x.type()));
  Integers axes = axis_range(0, x.rank());
  std::erase_if(axes, [&](int64_t axis) { return x.size(axis) == update.size(axis); });
  for (const int64_t axis : axes) {
    const Size length = update.size(axis), room = x.size(axis) - length;
    if (room.most() < 0)
      throw InputError("the update {} is larger than {}", to_string(update.type()), to_string(x.type()));
    if (length == 0) return x;
    const auto number = [&](const Size& size) { return call.builder().number(size, call.stored(2).dtype()); };
    const Term start = clip(pick(call.stored(2), 0, axis), 0, number(room));
    // Along one axis it is a scatter, which can update a state in place.
    if (axes.size() == 1)
      return call.builder().add(
          ops::ScatterElements{axis},
          {x, broadcast(positions_along(update, axis, start.dtype()) + start, update.sizes()), update});
    const Term source = iota(call.builder(), x.size(axis), start.dtype()) - start;
    const Term nearest = clip(source, 0, number(length - 1));
    if (length != 1) update = gather(update, nearest, axis);
    const Term within = align(equal(source, nearest), axis, x.rank());
    covered = covered ? covered & within : within;
  }
  return covered ? select(covered, update, x) : update;
}

double seed_of(const Call& call) {
  const auto& options = call.options<schema::RandomOptions>();
  return static_cast<double>(options.seed() % 4093 * 4093 + options.seed2() % 4093);
}

Results convert_one_hot(const Call& call) {
  const int64_t axis = call.options<schema::OneHotOptions>().axis();
  const Term indices = unsqueeze(call.stored(0), {axis});
  const Term classes =
      align(iota(call.builder(), known_sizes(reshape(call.stored(1), {}))[0], indices.dtype()),
            indices.axis(axis), indices.rank());
  return select(equal(indices, classes), call[2], call[3]);
}

}  // namespace

Operators movement_operators() {
  using C = const Call&;
  constexpr std::string_view kOnReference = "Runs on the reference";
  return {
      {"BATCH_TO_SPACE_ND", convert_batch_to_space},
      {"BROADCAST_ARGS",
       [](C c) -> Results {
         return c.builder().sizes(broadcast_sizes(known_sizes(c.stored(0)), known_sizes(c.stored(1))));
       }},
      {"BROADCAST_TO", [](C c) -> Results { return broadcast_as(c.stored(0), wide(c.stored(1))); }},
      {"CONCATENATION", convert_concatenation},
      {"DEPTH_TO_SPACE",
       [](C c) -> Results {
         return channels_last(
             depth_to_space(channels_first(c.stored(0)), c.options<schema::DepthToSpaceOptions>().block()));
       }},
      {"DYNAMIC_UPDATE_SLICE", convert_update_slice},
      {"EMBEDDING_LOOKUP", [](C c) -> Results { return gather(c[1], c.stored(0), 0); }},
      {"EXPAND_DIMS", [](C c) -> Results { return unsqueeze(c.stored(0), {fixed_integer(c.stored(1))}); }},
      {"FILL", [](C c) -> Results { return broadcast_as(c.stored(1), wide(c.stored(0))); }},
      {"GATHER", convert_gather},
      {"GATHER_ND",
       [](C c) -> Results { return c.builder().add(ops::GatherND{}, {c.stored(0), wide(c.stored(1))}); }},
      {"MIRROR_PAD", convert_mirror_pad},
      {"ONE_HOT", convert_one_hot},
      {"PACK", [](C c) -> Results { return stack(parts_of(c), c.options<schema::PackOptions>().axis()); }},
      {"PAD", convert_pad},
      {"PADV2", convert_pad},
      {"MULTINOMIAL",
       [](C c) -> Results {
         return random_classes(c[0], known_sizes(reshape(c.stored(1), {}))[0], seed_of(c));
       }},
      {"RANDOM_STANDARD_NORMAL",
       [](C c) -> Results { return random_normal(c.builder(), c.stored(0), seed_of(c)); }},
      {"RANDOM_UNIFORM", [](C c) -> Results { return random_uniform(c.builder(), c.stored(0), seed_of(c)); }},
      {"RANGE", [](C c) -> Results { return range(c[0], c[1], c[2]); }},
      {"RANK",
       [](C c) -> Results {
         return c.builder().scalar(static_cast<double>(c.stored(0).rank()), DType::Int32);
       }},
      {"RESHAPE", convert_reshape},
      {"REVERSE_V2", convert_reverse},
      {"SCATTER_ND", convert_scatter_nd},
      {"SHAPE", [](C c) -> Results { return shape_of(c.stored(0)); }},
      {"SLICE", convert_slice},
      {"SPACE_TO_BATCH_ND", convert_space_to_batch},
      {"SPACE_TO_DEPTH",
       [](C c) -> Results {
         return channels_last(
             space_to_depth(channels_first(c.stored(0)), c.options<schema::SpaceToDepthOptions>().block()));
       }},
      {"SPLIT",
       [](C c) -> Results {
         return split_evenly(c.stored(1), fixed_integer(c.stored(0)), c.output_count());
       }},
      {"SPLIT_V", convert_split_v},
      {"SQUEEZE", convert_squeeze},
      {"STRIDED_SLICE", convert_strided_slice},
      {"TILE", convert_tile},
      {"TOPK_V2", [](C c) -> Results { return top_k(c.stored(0), c.stored(1)); },
       "Runs on the reference if the count depends on the data"},
      {"TRANSPOSE", [](C c) -> Results { return transpose(c.stored(0), fixed_integers(c.stored(1))); }},
      {"UNPACK", convert_unpack},
      {"WHERE",
       [](C c) -> Results { return transpose(c.builder().add(ops::NonZero{}, {c.stored(0)}), {1, 0}); },
       kOnReference},
      {"ZEROS_LIKE",
       [](C c) -> Results { return broadcast_as(c.builder().scalar(0, c[0].dtype()), shape_of(c[0])); }},
  };
}

}  // namespace tilewright::importers::tflite
