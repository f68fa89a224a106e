// Convolution and transposed convolution, of any spatial rank.
#pragma once

#include "ir/contraction.hpp"

namespace tilewright::ir {

/// A Conv or ConvTranspose node, without its dtypes.
Contraction convolution(Operands& operands, const Node& node);

/// Copies the part of a value that starts at `origin` and has `shape` into scratch, in the value's own memory
/// order but for the axis `innermost`, and with zeros outside it. Returns the copy, and the elements of the
/// scratch.
std::pair<Map, Element> stage_padded(Operands& operands, ValueId value, const std::vector<int64_t>& origin,
                                     const Shape& shape, std::optional<int> innermost);

}  // namespace tilewright::ir
