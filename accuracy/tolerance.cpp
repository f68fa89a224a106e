#include "accuracy/tolerance.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "ops/interpreter.hpp"
#include "ops/te/operator.hpp"

namespace tilewright {
namespace {

constexpr double kFp32PerElement = 1e-3;
constexpr double kHalfPerKernel = 2e-2;
/// The smallest normal half: Adreno flushes what is below it.
constexpr double kHalfFlushed = 6.2e-5;
/// A model in half may be this many times as far off as the reference is with its tensors rounded to half.
constexpr double kHalfMultiple = 5;
/// Rounding can happen to cost nothing, as for small integers, where arithmetic in half still costs this.
constexpr double kHalfFloor = 1e-3;
/// A kernel gets one.
constexpr double kStepsPerModel = 8;
/// For floats computed from quantised values in such a way that steps no longer apply.
constexpr double kDequantised = 0.05;

enum class Scope { Kernel, Model };

template <typename... Kinds>
bool is_any(const Op& op) {
  return (std::holds_alternative<Kinds>(op) || ...);
}

/// Whether `op` is a user's operator with such a stage.
template <typename Predicate>
bool has_stage(const Op& op, Predicate predicate) {
  const auto* custom = std::get_if<ops::Custom>(&op);
  return custom != nullptr && std::ranges::any_of(custom->definition->stages(), predicate);
}

bool only_moves_elements(const Op& op) {
  return is_any<ops::Pad, ops::Slice, ops::Concat, ops::Transpose, ops::Reshape, ops::Broadcast, ops::Gather,
                ops::GatherElements, ops::GatherND, ops::DynamicReshape, ops::DynamicBroadcast,
                ops::DynamicSlice, ops::Select>(op);
}

bool makes_a_choice(const Op& op) {
  if (const auto* binary = std::get_if<ops::Binary>(&op)) return binary->kind >= ops::BinaryKind::Equal;
  return is_any<ops::ArgReduce, ops::TopK, ops::NonMaxSuppression, ops::NonZero>(op);
}

bool has_long_sum(const Graph& graph) {
  return std::any_of(graph.nodes().begin(), graph.nodes().end(), [](const Node& node) {
    const auto* reduce = std::get_if<ops::Reduce>(&node.op);
    const auto* pool = std::get_if<ops::Pool>(&node.op);
    return is_any<ops::Conv, ops::ConvTranspose, ops::MatMul, ops::Normalize, ops::Cumulate>(node.op) ||
           has_stage(node.op, std::mem_fn(&te::Stage::has_long_sum)) ||
           (reduce != nullptr && reduce->kind != ops::ReduceKind::Min &&
            reduce->kind != ops::ReduceKind::Max) ||
           (pool != nullptr && pool->kind != ops::PoolKind::Max);
  });
}

bool computes_halves(const Graph& graph) {
  return std::any_of(graph.values().begin(), graph.values().end(), [](const Value& value) {
    return value.type.dtype == DType::Float16 && value.producer >= 0;
  });
}

/// What is known of how a right kernel's value may differ from the reference's.
struct Doubt {
  /// It comes from arithmetic on floats, so rounding it may go either way.
  bool inexact = false;
  /// Roundings that went the other way move it by at most this.
  double slack = 0;
  bool rounded = false;
  /// It comes from an integer convolution or product, and has not been narrowed since.
  bool accumulated = false;
  bool quantised = false;
  /// It has been through an operator for which `slack` cannot be followed.
  bool unbounded = false;
  bool chosen = false, chosen_from_quantised = false;

  void merge(const Doubt& other) {
    inexact |= other.inexact;
    slack = std::max(slack, other.slack);
    rounded |= other.rounded;
    accumulated |= other.accumulated;
    quantised |= other.quantised;
    unbounded |= other.unbounded;
    chosen |= other.chosen;
    chosen_from_quantised |= other.chosen_from_quantised;
  }
};

/// By how much the node can magnify a difference in an input, where that is simple to say.
std::optional<double> gain_of(const Graph& graph, const Node& node) {
  if (only_moves_elements(node.op) || is_any<ops::Cast, ops::Pool>(node.op)) return 1;
  const auto* binary = std::get_if<ops::Binary>(&node.op);
  if (binary == nullptr) return std::nullopt;
  using Kind = ops::BinaryKind;
  const Kind kind = binary->kind;
  if (kind == Kind::Add || kind == Kind::Sub || kind == Kind::Min || kind == Kind::Max) return 1;
  const auto& factor = graph.value(node.inputs[graph.value(node.inputs[0]).constant ? 0 : 1]).constant;
  if (kind != Kind::Mul || !factor) return std::nullopt;
  double largest = 0;
  for (const double value : factor->to_doubles()) largest = std::max(largest, std::abs(value));
  return largest;
}

/// Quantising is a Round and then a Cast to a narrow integer; each time, the count of steps starts afresh.
Doubt doubt_after(const Graph& graph, const Node& node, Doubt doubt, Scope scope) {
  const DType to = graph.type(node.outputs[0]).dtype;
  const auto* unary = std::get_if<ops::Unary>(&node.op);
  const bool rounds = unary != nullptr && unary->kind == ops::UnaryKind::Round;
  const bool truncates = is_any<ops::Cast>(node.op) && is_float(graph.type(node.inputs[0]).dtype) &&
                         !is_float(to) && to != DType::Bool;
  if (!is_float(to) && to != DType::Bool && has_stage(node.op, std::mem_fn(&te::Stage::truncates_arithmetic)))
    return {.slack = 1};
  if ((rounds || truncates) && doubt.inexact) {
    const bool quantises = truncates && doubt.rounded && size_of(to) <= 2;
    doubt.slack = quantises && scope == Scope::Model ? kStepsPerModel : 1;
    doubt.quantised |= quantises;
    doubt.rounded = rounds;
    doubt.accumulated = false;
    doubt.unbounded = false;
    return doubt;
  }
  // TFLite narrows its sums in fixed point. A kernel does that exactly, but TFLite's own differ in their
  // rounding.
  if (is_any<ops::Cast>(node.op) && doubt.accumulated && size_of(to) == 1 && to != DType::Bool &&
      scope == Scope::Model)
    return {.slack = kStepsPerModel, .quantised = true, .chosen_from_quantised = doubt.chosen_from_quantised};
  doubt.accumulated |= is_any<ops::Conv, ops::ConvTranspose, ops::MatMul>(node.op) && !is_float(to);
  if (makes_a_choice(node.op)) {
    doubt.chosen = true;
    doubt.chosen_from_quantised |= doubt.quantised;
  }
  const std::optional<double> gain = doubt.slack > 0 ? gain_of(graph, node) : 1;
  // A gather's result does not move by a step when its index does.
  const bool is_indexed = is_any<ops::Gather, ops::GatherElements, ops::GatherND>(node.op) &&
                          !graph.value(node.inputs[1]).constant;
  doubt.unbounded |= !gain || (is_indexed && doubt.slack > 0);
  doubt.slack = doubt.unbounded || to == DType::Bool ? 0 : doubt.slack * *gain;
  doubt.rounded &= !doubt.unbounded;
  doubt.inexact |= is_float(to) && !only_moves_elements(node.op);
  return doubt;
}

std::vector<Doubt> output_doubts(const Graph& graph, Precision precision, Scope scope) {
  std::vector<Doubt> doubts(graph.values().size());
  for (const Port& input : graph.inputs())
    doubts[input.value].inexact = precision == Precision::Fp16 && is_float(graph.type(input.value).dtype);
  for (const Node& node : graph.nodes()) {
    if (node.outputs.empty() || is_any<ops::ShapeOf>(node.op)) continue;
    Doubt merged;
    // A Select's condition is left out: most join two branches where they meet, as LeakyRelu does.
    for (const ValueId input : std::span(node.inputs).subspan(is_any<ops::Select>(node.op) ? 1 : 0))
      merged.merge(doubts[input]);
    for (const ValueId output : node.outputs) doubts[output] = doubt_after(graph, node, merged, scope);
  }
  std::vector<Doubt> outputs;
  for (const Port& output : graph.outputs()) outputs.push_back(doubts[output.value]);
  return outputs;
}

/// One step of a dequantised value is its scale only to within the rounding of the product.
double absolute_tolerance(const Doubt& doubt, DType dtype) {
  return doubt.slack * (is_float(dtype) ? 1.001 : 1);
}

/// Values that would overflow stay as they are: otherwise the baseline would be infinite, and allow anything.
Tensor rounded_to_half(const Tensor& tensor) {
  if (tensor.dtype() != DType::Float32) return tensor;
  Tensor result = tensor.clone();
  for (float& value : result.values<float>()) {
    if (const auto rounded = static_cast<float>(Half(value)); std::isfinite(rounded)) value = rounded;
  }
  return result;
}

std::vector<Tensor> interpret_in_half(const Graph& graph, std::span<const Tensor> inputs) {
  std::vector<Tensor> values(graph.values().size());
  std::vector<int> uses(values.size());
  for (const Node& node : graph.nodes()) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  for (const Port& output : graph.outputs()) ++uses[output.value];
  for (size_t index = 0; index < inputs.size(); ++index)
    values[graph.inputs()[index].value] = rounded_to_half(inputs[index]);
  const auto take = [&](ValueId id) {
    // Scalars, such as an epsilon, are literals in the kernels and are not stored.
    if (const auto& constant = graph.value(id).constant)
      return constant->size() > 1 ? rounded_to_half(*constant) : *constant;
    return --uses[id] == 0 ? std::exchange(values[id], {}) : values[id];
  };
  for (const Node& node : graph.nodes()) {
    std::vector<Tensor> operands(node.inputs.size());
    std::transform(node.inputs.begin(), node.inputs.end(), operands.begin(), take);
    const std::vector<Tensor> results = evaluate(node.op, operands);
    for (size_t index = 0; index < results.size(); ++index)
      values[node.outputs[index]] = rounded_to_half(results[index]);
  }
  std::vector<Tensor> outputs;
  for (const Port& output : graph.outputs()) outputs.push_back(take(output.value));
  return outputs;
}

}  // namespace

std::vector<Tolerance> kernel_tolerances(const Graph& graph, Precision precision) {
  const bool in_half = precision == Precision::Fp16 || computes_halves(graph);
  const std::vector<Doubt> doubts = output_doubts(graph, precision, Scope::Kernel);
  std::vector<Tolerance> tolerances(doubts.size());
  for (size_t index = 0; index < doubts.size(); ++index) {
    const DType dtype = graph.type(graph.outputs()[index].value).dtype;
    Tolerance& tolerance = tolerances[index];
    tolerance.absolute = absolute_tolerance(doubts[index], dtype);
    if (!is_float(dtype)) continue;
    if (!has_long_sum(graph)) tolerance.per_element = in_half ? kHalfPerKernel : kFp32PerElement;
    if (in_half) {
      tolerance.relative = kHalfPerKernel;
      tolerance.absolute = std::max(tolerance.absolute, kHalfFlushed);
    }
  }
  return tolerances;
}

std::vector<OutputRule> model_rules(const Graph& graph, Precision precision, std::span<const Tensor> inputs,
                                    std::span<const Tensor> expected) {
  const bool in_half = precision == Precision::Fp16;
  const std::vector<Tensor> rounded = in_half ? interpret_in_half(graph, inputs) : std::vector<Tensor>();
  const std::vector<Doubt> doubts = output_doubts(graph, precision, Scope::Model);
  std::vector<OutputRule> rules(doubts.size());
  for (size_t index = 0; index < doubts.size(); ++index) {
    const Doubt& doubt = doubts[index];
    const DType dtype = expected[index].dtype();
    Tolerance& tolerance = rules[index].tolerance;
    rules[index].hangs_on_a_choice = doubt.chosen_from_quantised || (doubt.chosen && in_half);
    tolerance.absolute = absolute_tolerance(doubt, dtype);
    if (!is_float(dtype)) continue;
    if (computes_halves(graph)) tolerance.relative = kHalfPerKernel;
    if (doubt.quantised && doubt.unbounded) tolerance.relative = kDequantised;
    if (!in_half) continue;
    const double baseline = compare(rounded[index], expected[index]).error;
    const bool is_usable = std::isfinite(baseline) && !doubt.chosen;
    tolerance.relative = std::max(
        tolerance.relative, is_usable ? kHalfMultiple * std::max(baseline, kHalfFloor) : kHalfPerKernel);
    tolerance.absolute = std::max(tolerance.absolute, kHalfFlushed);
  }
  return rules;
}

bool assumes_finite_inputs(const Graph& graph) {
  return std::any_of(graph.nodes().begin(), graph.nodes().end(), [](const Node& node) {
    return is_any<ops::Conv, ops::ConvTranspose, ops::MatMul>(node.op) ||
           has_stage(node.op, std::mem_fn(&te::Stage::is_contraction));
  });
}

}  // namespace tilewright
