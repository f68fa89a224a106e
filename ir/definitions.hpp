// The built-in operators as tensor expressions, in the language in which users write theirs.
#pragma once

#include <optional>
#include "ops/te/operator.hpp"

namespace tilewright::ir {

/// What a node computes, with a placeholder for each of its inputs. Its role is not Opaque. Kernels compute
/// half as float, so a built-in operator is defined on floats.
te::Operator definition_of(const Graph& graph, const Node& node);

/// The anchors that come before `result` and all that follows from them, as one operator that gives that
/// value. Its inputs are values of the graph. Nothing if the stages do not fit together.
std::optional<Node> composed(const Graph& graph, ValueId result);

}  // namespace tilewright::ir
