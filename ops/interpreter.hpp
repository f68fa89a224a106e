// The reference: plain loops in float64, with no Halide and no graph rewrite.
#pragma once

#include <span>
#include <vector>

#include "ops/graph.hpp"

namespace tilewright {

/// Runs one primitive. An index out of range is an InputError.
std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> inputs);
/// The same for one that may have live sizes. A Bound or a Loop adds the values that it finds.
std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> inputs, SizeValues& sizes);

/// Runs a whole graph. An input of the wrong name, shape or dtype is an InputError.
/// States are ports like any other here, but one that is left out has its starting value. `sizes` may give
/// the run's seed, which otherwise is that of a session's first run.
TensorMap interpret(const Graph& graph, const TensorMap& inputs, const SizeValues& sizes = {});

/// `inputs`, with the values of fixed inputs and the starting values of states wherever they are left out.
TensorMap with_defaults(const Graph& graph, TensorMap inputs);

/// `sizes`, with what the inputs' shapes say of the graph's symbols, and with a seed.
SizeValues sizes_of_run(const Graph& graph, std::span<const Tensor> inputs, SizeValues sizes = {});

/// As `interpret`, with inputs and outputs by position.
std::vector<Tensor> interpret_in_order(const Graph& graph, std::span<const Tensor> inputs,
                                       const SizeValues& sizes = {});

/// For a part of a run, whose sizes are known. It adds those that it finds.
std::vector<Tensor> interpret_part(const Graph& graph, std::span<const Tensor> inputs, SizeValues& sizes);

}  // namespace tilewright
