// Pooling and depthwise convolution: a window slides over each channel by itself.
#pragma once

#include "ir/operands.hpp"

namespace tilewright::ir {

/// The last spatial axis is x. A line is one index over the images and the other spatial axes of the output,
/// and a tap line one index over the other axes of the window.
struct Window {
  int channels = 1, lines = 1, width = 1;
  int tap_lines = 1, tap_width = 1;
  /// Along x.
  int stride = 1, dilation = 1;
  int element_bytes = 4;
  Expr initial;
  /// False where a whole tap line lies in the padding, and so may be skipped.
  std::function<Expr(const Expr& line, const Expr& tap_line)> line_exists;
  /// The input at position = x * stride + tap * dilation of a line that exists; in padding, what `step`
  /// ignores.
  std::function<Expr(const Expr& channel, const Expr& line, const Expr& tap_line, const Expr& position)>
      input;
  std::function<Expr(const Expr& total, const Expr& value, const Expr& channel, const Expr& tap_line,
                     const Expr& tap)>
      step;
  std::function<Store(const Expr& total, const Expr& channel, const Expr& line, const Expr& x)> finish;
};

/// The algorithm of a workload whose anchor is a Window.
Window as_window(Operands& operands);

/// One element of a depthwise convolution that is not the anchor, with its taps written out. It must have
/// constant weights, and one output for each channel.
Expr depthwise_element(Operands& operands, const Node& node, const Coordinates& at);

}  // namespace tilewright::ir
