// The large constants whose rows a Gather looks up, such as embeddings.
#pragma once

#include "ir/operands.hpp"

namespace tilewright::ir {

/// Smaller tables of floats are constants like any other.
inline constexpr int64_t kSmallestTable = 4096;

/// An element of `value`, if that is such a table. Tables are stored as weights are: in half precision, or in
/// their few bits. Where the workload shares its weights, a table lies just as a product with its transpose
/// packs it, and so is stored once.
std::optional<Expr> table_element(Operands& operands, ValueId value, const Coordinates& at);

}  // namespace tilewright::ir
