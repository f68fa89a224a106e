// The reference: plain loops in float64, with no Halide and no graph rewrite.
#pragma once

#include <span>
#include <vector>

#include "ops/graph.hpp"

namespace tilewright {

/// Runs one primitive. An index out of range is an InputError.
std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> inputs);

/// Runs a whole graph. An input of the wrong name, shape or dtype is an InputError.
TensorMap interpret(const Graph& graph, const TensorMap& inputs);

/// As `interpret`, with inputs and outputs by position.
std::vector<Tensor> interpret_in_order(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace tilewright
