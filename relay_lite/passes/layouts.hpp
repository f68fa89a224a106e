// The choice of each tensor's layout.
#pragma once

#include <optional>

#include "ir/workload.hpp"
#include "schedules/target.hpp"

namespace tilewright::passes {

/// The layout in which the output of a Transpose, Slice, Broadcast or Reshape already lies, given its
/// input's. Nothing for a Reshape that strides cannot express.
std::optional<Layout> view_through(const Op& op, const Shape& input, const Layout& layout,
                                   const Shape& output);

/// How a kernel would have its output laid out.
struct Arrangement {
  /// The axes in memory, outermost first.
  std::vector<int> order;
  /// If not 0, in an image with rows of this many texels.
  int64_t image_width = 0;
  /// Why not in an image, on a target that uses them.
  std::string note;
};

/// Below -O2 the order is row-major. From -O2
/// convolution and pooling put channels innermost, which every library vectorises over, and so does whatever
/// feeds them. Other kernels follow their largest input, so that no layout is converted inside a model.
/// Adreno keeps channels-last tensors in images, a row of texels to a row of pixels.
Arrangement arrange(const Workload& workload, const Target& target, bool feeds_convolution);

/// Packs the axes densely in that order.
Layout ordered_layout(const Shape& shape, const std::vector<int>& order, DType storage);

/// Whether the elements lie row-major from the start of a buffer, in their own dtype.
bool is_plain(const TensorType& type, const Layout& layout);

/// True for Conv, ConvTranspose and Pool.
bool slides_window(const Op& op);

}  // namespace tilewright::passes
