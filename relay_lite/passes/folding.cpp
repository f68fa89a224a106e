#include "relay_lite/passes/folding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "core/error.hpp"
#include "ops/graph_json.hpp"
#include "ops/interpreter.hpp"
#include "ops/limits.hpp"
#include "ops/live_sizes.hpp"
#include "ops/work.hpp"
#include "relay_lite/passes/narrow_weights.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

/// Elements. The builder's short cuts, the import and the compilation each have this much, so floats add 12
/// MB at most.
constexpr double kMostGrowth = double{1 << 20} / kAllowanceDivisor;
/// Weights pass through a few folded steps (widening, scaling, transposition).
constexpr int64_t kWorkPerSuppliedByte = 32;
/// The operations that folding may take even with no weights at all.
constexpr int64_t kFreeWork = (int64_t{1} << 27) / kAllowanceDivisor;
/// Shape arithmetic takes fewer operations than this.
constexpr int64_t kAlwaysFolded = 256;

/// Finds the values that follow from constants, and what is made of each.
struct Survey {
  explicit Survey(const Graph& graph)
      : first(graph.values().size()), is_known(first.size()), is_kept(first.size()), demand(first.size()) {
    std::iota(first.begin(), first.end(), 0);
    const std::vector<std::vector<int>> readers = readers_of(graph);
    std::unordered_map<std::string, ValueId> seen;
    for (ValueId value = 0; value < std::ssize(first); ++value) {
      const std::optional<Tensor>& constant = graph.value(value).constant;
      if (!constant) continue;
      is_known[value] = true;
      const std::string identity = constant->size() <= 8
                                       ? fmt::format("{:02x}", fmt::join(constant->bytes(), ""))
                                       : fmt::format("{}", fmt::ptr(constant->bytes().data()));
      first[value] = seen.emplace(to_string(constant->type()) + identity, value).first->second;
    }
    for (const Node& node : graph.nodes()) {
      std::vector<ValueId> inputs = node.inputs;
      for (ValueId& input : inputs) input = first[input];
      const bool follows =
          std::ranges::all_of(inputs, [&](ValueId input) { return is_known[input]; }) &&
          std::ranges::all_of(node.outputs,
                              [&](ValueId output) { return is_static(graph.type(output).shape); }) &&
          !is_any_of<ops::If, ops::Loop>(node.op) && !is_live(node.op) &&
          !stays_narrow(graph, node, readers[node.outputs[0]]);
      if (!follows) {
        for (const ValueId input : inputs) is_kept[input] = true;
        continue;
      }
      const ValueId output = node.outputs[0];
      for (const ValueId each : node.outputs) is_known[each] = true;
      if (node.outputs.size() == 1)
        first[output] = seen.emplace(fmt::format("{}{}", op_to_json(node.op), inputs), output).first->second;
      if (first[output] != output || is_any_of<ops::Reshape>(node.op)) continue;
      for (const ValueId input : inputs)
        demand[input] += static_cast<double>(element_count(graph.type(output).shape));
    }
  }

  /// For each value, the first that is sure to equal it.
  std::vector<ValueId> first;
  /// Whether it follows from constants, and whether a node that does not reads it.
  std::vector<bool> is_known, is_kept;
  /// The elements of all that is folded from it.
  std::vector<double> demand;
};

/// The result's elements, less its share of the operands that it replaces. A kernel packs its weights anyway,
/// so it costs nothing to rearrange an operand that stays.
double growth_of(const Graph& graph, const Node& node, const Survey& survey) {
  if (is_any_of<ops::Reshape>(node.op)) return 0;
  double share = 1;
  for (const ValueId input : node.inputs) {
    const ValueId operand = survey.first[input];
    if (survey.demand[operand] > 0 &&
        (!survey.is_kept[operand] || is_any_of<ops::Transpose, ops::Slice>(node.op)))
      share -= static_cast<double>(element_count(graph.type(operand).shape)) / survey.demand[operand];
  }
  return std::max(share, 0.0) * static_cast<double>(element_count(graph.type(node.outputs[0]).shape));
}

}  // namespace

std::optional<int64_t> ConstantFolder::work_of(const Op& op, std::span<const TensorType> inputs,
                                               const TensorType& result) {
  if (is_any_of<ops::Loop, ops::If>(op) || is_live(op)) return std::nullopt;
  return is_any_of<ops::Reshape, ops::ShapeOf>(op) ? 0 : reference_work(op, inputs, result);
}

bool ConstantFolder::spend(int64_t work, double growth) {
  if (work <= kAlwaysFolded) return true;
  if (growth_ + growth > kMostGrowth || work_ + work > kFreeWork + kWorkPerSuppliedByte * supplied_bytes_)
    return false;
  growth_ += growth;
  work_ += work;
  return true;
}

Graph fold_constants(const Graph& graph) {
  const Graph exposed = expose_narrow_weights(graph);
  const Survey survey(exposed);
  ConstantFolder folder;
  for (const Value& value : exposed.values()) {
    if (value.constant) folder.supply(*value.constant);
  }
  Rewriter rewriter(exposed);
  for (const Node& node : exposed.nodes()) {
    const ValueId output = node.outputs[0];
    if (survey.first[output] != output) {
      rewriter.replace(output, rewriter.mapped(survey.first[output]));
      continue;
    }
    std::vector<Tensor> operands;
    std::vector<TensorType> types;
    for (const ValueId input : rewriter.mapped(node.inputs)) {
      if (const auto& constant = rewriter.result.value(input).constant)
        types.push_back(operands.emplace_back(*constant).type());
    }
    if (!survey.is_known[output] || operands.size() < node.inputs.size() ||
        !folder.spend(ConstantFolder::work_of(node.op, types, exposed.type(output)).value(),
                      growth_of(exposed, node, survey))) {
      rewriter.copy(node);
      continue;
    }
    try {
      const std::vector<Tensor> results = evaluate(node.op, operands);
      for (size_t index = 0; index < results.size(); ++index)
        rewriter.replace(node.outputs[index], rewriter.result.add_constant(results[index]));
    } catch (const InputError& error) {
      throw InputError("{}: {}", node.layers.empty() ? op_name(node.op) : to_string(node.layers[0]),
                       error.what());
    }
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
