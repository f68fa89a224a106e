// Pooling and depthwise convolution: a window slides over each channel by itself.
#pragma once

#include "ir/instance.hpp"

namespace tilewright::ir {

/// The last spatial axis is x. A line is one index over the images and the other spatial axes of the output,
/// and a tap line one index over the other axes of the window.
struct Window {
  Size channels = 1, lines = 1, width = 1;
  int tap_lines = 1, tap_width = 1;
  /// Along x.
  int stride = 1, dilation = 1;
  int element_bytes = 4;
  /// Whether neighbouring channels are neighbours in the input's memory, and whether the taps have weights.
  bool is_packed = true, is_weighted = false;
  Expr initial;
  /// False where a whole tap line lies in the padding, and so may be skipped.
  std::function<Expr(const Expr& line, const Expr& tap_line)> line_exists;
  /// The same along x. It is set where a branch round a load is cheaper than a value for the padding.
  std::function<Expr(const Expr& position)> position_exists;
  /// The input at position = x * stride + tap * dilation of a line that exists; in padding, what `step`
  /// ignores.
  std::function<Expr(const Expr& channel, const Expr& line, const Expr& tap_line, const Expr& position)>
      input;
  /// The same with no test, for a position that is sure to be inside. Set only where the width is live: with
  /// a fixed one the simplifier drops the tests itself.
  std::function<Expr(const Expr& channel, const Expr& line, const Expr& tap_line, const Expr& position)>
      inner_input;
  /// For any x, the positions from x * stride + first_inner to x * stride + last_inner are inside.
  int first_inner = 0, last_inner = 0;
  std::function<Expr(const Expr& total, const Expr& value, const Expr& channel, const Expr& tap_line,
                     const Expr& tap)>
      step;
  std::function<Store(const Expr& total, const Expr& channel, const Expr& line, const Expr& x)> finish;
};

Window as_window(const Instance& instance);

/// One element of a depthwise convolution that is not the anchor, with its taps written out.
Expr window_element(const Instance& instance, const Coordinates& at);

}  // namespace tilewright::ir
