// The choice of each tensor's layout.
#pragma once

#include <optional>

#include "ir/workload.hpp"
#include "schedules/target.hpp"

namespace tilewright::passes {

/// The layout in which the output of a Transpose, Slice, Broadcast or Reshape already lies, given its
/// input's. Nothing for a Reshape that strides cannot express.
std::optional<Layout> view_through(const Op& op, const Sizes& input, const Layout& layout,
                                   const Sizes& output);

/// How a kernel would have its output laid out.
struct Arrangement {
  /// The axes in memory, outermost first.
  std::vector<int> order;
  /// If not 0, in an image with rows of this many texels.
  int64_t image_width = 0;
  /// Why not in an image, on a target that uses them.
  std::string note;
};

/// The axis of `value` that a reader would have innermost: the channels, if it slides a window over it.
std::optional<int> wanted_innermost(const Graph& graph, const Node& reader, ValueId value,
                                    const Target& target);

/// Below -O2 the order is row-major. From -O2 a contraction or a window puts its columns innermost, which
/// every library vectorises over. Other kernels put `wanted` there, or else follow their largest input, so
/// that no layout is converted inside a model. Adreno keeps channels-last tensors in images, a row of texels
/// to a row of pixels.
Arrangement arrange(const Workload& workload, const Target& target, std::optional<int> wanted);

/// Reorders the outer axes of a tensor where that lets the views that follow it, in this order, cost no
/// kernel.
Arrangement suited_to_views(Arrangement arrangement, const Graph& graph,
                            const std::vector<const Node*>& views);

/// As `arrange`, for a tensor whose order is settled, and whose kernels can all write images.
Arrangement in_image_if_possible(const TensorType& type, std::vector<int> order, const Target& target);

/// Whether each part of a 4-D Concat starts at a texel of its image, so that it can be written there by
/// itself.
bool parts_fill_texels(const Graph& graph, const Node& concat);

/// Packs the axes densely in that order. In an image each pixel starts a texel, and has the place that it
/// would have at the largest size.
Layout ordered_layout(const Sizes& shape, const Arrangement& arrangement, DType storage);

/// Whether the elements lie row-major from the start of a buffer, in their own dtype.
bool is_plain(const TensorType& type, const Layout& layout);

}  // namespace tilewright::passes
