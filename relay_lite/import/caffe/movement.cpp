// Layers that rearrange or resize.
#include <algorithm>
#include <cmath>

#include "relay_lite/import/caffe/call.hpp"

namespace tilewright::importers::caffe {
namespace {

Results convert_concat(const Call& call) {
  const schema::Concat& p = call.layer.concat_param();
  return concat(call.bottoms, p.has_concat_dim() ? int64_t{p.concat_dim()} : p.axis());
}

Results convert_slice(const Call& call) {
  const schema::Slice& p = call.layer.slice_param();
  const int64_t axis = p.has_slice_dim() ? int64_t{p.slice_dim()} : p.axis();
  if (p.slice_point().empty()) return split_evenly(call[0], axis, call.layer.top_size());
  Sizes extents;
  int64_t start = 0;
  for (const int64_t point : p.slice_point()) extents.push_back(point - std::exchange(start, point));
  extents.push_back(call[0].size(axis) - start);
  return split(call[0], axis, extents);
}

Results convert_flatten(const Call& call) {
  const schema::Flatten& p = call.layer.flatten_param();
  return reshape_axes(call[0], call[0].axis(p.axis()), call[0].axis(p.end_axis()) + 1, {-1});
}

/// An extent of 0 copies the bottom's.
Results convert_reshape(const Call& call) {
  const schema::Reshape& p = call.layer.reshape_param();
  const Term x = call[0];
  const int64_t first = p.axis() >= 0 ? p.axis() : x.rank() + p.axis() + 1;
  Sizes extents;
  for (const int64_t extent : p.shape().dim())
    extents.push_back(extent == 0 ? x.size(first + std::ssize(extents)) : Size(extent));
  return reshape_axes(x, first, p.num_axes() == -1 ? x.rank() : first + p.num_axes(), extents);
}

Results convert_crop(const Call& call) {
  const schema::Crop& p = call.layer.crop_param();
  Term x = call[0];
  const int64_t first = x.axis(p.axis());
  if (p.offset_size() > 1 && p.offset_size() != x.rank() - first)
    throw InputError("expected 1 or {} offsets, got {}", x.rank() - first, p.offset_size());
  for (int64_t axis = first; axis < x.rank(); ++axis) {
    const int64_t offset =
        p.offset().empty() ? 0 : p.offset(p.offset_size() == 1 ? 0 : static_cast<int>(axis - first));
    const Size count = call[1].size(axis);
    if ((x.size(axis) - offset - count).most() < 0)
      throw InputError("cannot crop {} to {} at an offset of {}", to_string(call[0].shape()),
                       to_string(call[1].shape()), offset);
    x = part_of(x, axis, offset, count);
  }
  return x;
}

/// Axes that are not listed follow in their order.
Results convert_permute(const Call& call) {
  Integers order(call.layer.permute_param().order().begin(), call.layer.permute_param().order().end());
  for (int64_t axis = 0; axis < call[0].rank(); ++axis) {
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  }
  return transpose(call[0], order);
}

Results convert_shuffle(const Call& call) {
  const Term groups = reshape_axes(call[0], 1, 2, {call.layer.shuffle_channel_param().group(), -1});
  return reshape_as(move_axis(groups, 1, 2), shape_of(call[0]));
}

/// In most forks `scale` enlarges the image. Those that follow Darknet have a stride for that, and then
/// `scale` multiplies the values.
Results convert_upsample(const Call& call) {
  if (call.bottoms.size() != 1) throw InputError("unpooling with a mask is unsupported");
  const schema::Upsample& p = call.layer.upsample_param();
  const bool has_stride = p.has_stride() || p.has_stride_h() || p.has_stride_w();
  if (has_stride && (p.has_scale_h() || p.has_scale_w()))
    throw InputError("expected a stride or scale_h and scale_w, got both");
  const auto axis = [&](int64_t index, double stride, double scale) {
    const double shared = has_stride ? static_cast<double>(p.stride()) : p.scale();
    const double factor = stride != 0 ? stride : (scale != 0 ? scale : shared);
    if (!(factor >= 1 && factor < 1e6) || factor != std::floor(factor))
      throw InputError("the {} must be a whole number, not {}", has_stride ? "stride" : "scale", factor);
    return ResizedAxis{index, call[0].size(index) * static_cast<int64_t>(factor)};
  };
  return resize(has_stride && p.has_scale() ? call[0] * p.scale() : call[0],
                {axis(2, p.stride_h(), p.scale_h()), axis(3, p.stride_w(), p.scale_w())},
                {Interpolation::Nearest, Coordinates::Asymmetric, Rounding::Floor});
}

Results convert_interp(const Call& call) {
  const schema::Interp& p = call.layer.interp_param();
  if (p.shrink_factor() < 1 || p.zoom_factor() < 1 || p.pad_beg() > 0 || p.pad_end() > 0)
    throw InputError("the factors must be positive, and the pads may only crop");
  const Term x = pad(call[0], {0, 0, p.pad_beg(), p.pad_beg()}, {0, 0, p.pad_end(), p.pad_end()});
  const auto axis = [&](int64_t index, int64_t stated) {
    if (call.bottoms.size() > 1) return ResizedAxis{index, call[1].size(index)};
    const bool by_factors = p.has_shrink_factor() || p.has_zoom_factor();
    return ResizedAxis{
        index, by_factors ? (x.size(index) - 1) / p.shrink_factor() * p.zoom_factor() + 1 : Size(stated)};
  };
  return resize(x, {axis(2, p.height()), axis(3, p.width())},
                {Interpolation::Linear, Coordinates::AlignCorners});
}

}  // namespace

Operators movement_operators() {
  using C = const Call&;
  return {
      {"BatchReindex", [](C c) -> Results { return gather(c[0], cast(c[1], DType::Int32), 0); }},
      {"Concat", convert_concat},
      {"Crop", convert_crop},
      {"Flatten", convert_flatten},
      {"Interp", convert_interp, "From DeepLab's fork"},
      {"Permute", convert_permute, "From the SSD fork"},
      {"Reshape", convert_reshape},
      {"ShuffleChannel", convert_shuffle, "From forks"},
      {"Slice", convert_slice},
      {"Split", [](C c) -> Results { return Terms(c.layer.top_size(), c[0]); }},
      {"Tile",
       [](C c) -> Results {
         return tile(c[0], c.layer.tile_param().axis(), c.builder.integers({c.layer.tile_param().tiles()}));
       }},
      {"Upsample", convert_upsample, "From YOLO's forks: nearest neighbours, by a whole scale or stride"},
  };
}

}  // namespace tilewright::importers::caffe
