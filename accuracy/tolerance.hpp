// The accuracy rules: how far each output of a kernel or a model may be from the reference's.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/metrics.hpp"
#include "ops/graph.hpp"
#include "schedules/target.hpp"

namespace tilewright {

/// One per output of a kernel's graph.
std::vector<Tolerance> kernel_tolerances(const Graph& graph, Precision precision);

struct OutputRule {
  Tolerance tolerance;
  /// The output follows a choice (a threshold, a ranking, an index) made on values that are only as good as a
  /// quantisation step or a half. A difference that the rules allow there may change it entirely.
  bool hangs_on_a_choice = false;
  /// What the reference gives with those roundings, where the rule has taken them into account.
  std::optional<Tensor> rounded;
};

/// One per output of a model. At half precision, and with coarse products, this runs the reference with those
/// roundings, and compares that with `expected`.
std::vector<OutputRule> model_rules(const Graph& graph, Precision precision, std::span<const Tensor> inputs,
                                    std::span<const Tensor> expected, const SizeValues& sizes = {});

/// Whether one of the marked inputs goes into a sum of products. Those assume that their operands are finite.
bool multiplies_any(const Graph& graph, const std::vector<bool>& inputs);

}  // namespace tilewright
