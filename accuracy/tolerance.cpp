#include "accuracy/tolerance.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "core/error.hpp"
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

/// Whether `op` is a user's operator with such a stage.
template <typename Predicate>
bool has_stage(const Op& op, Predicate predicate) {
  const auto* custom = std::get_if<ops::Custom>(&op);
  return custom != nullptr && std::ranges::any_of(custom->definition->stages(), predicate);
}

bool only_moves_elements(const Op& op) {
  return is_any_of<ops::Pad, ops::Slice, ops::Concat, ops::Transpose, ops::Reshape, ops::Broadcast,
                   ops::Gather, ops::GatherElements, ops::GatherND, ops::DynamicReshape,
                   ops::DynamicBroadcast, ops::DynamicSlice, ops::Select, ops::Bound>(op);
}

bool makes_a_choice(const Op& op) {
  if (const auto* binary = std::get_if<ops::Binary>(&op)) return binary->kind >= ops::BinaryKind::Equal;
  return is_any_of<ops::ArgReduce, ops::TopK, ops::NonMaxSuppression, ops::NonZero>(op);
}

bool has_long_sum(const Graph& graph) {
  return std::any_of(graph.nodes().begin(), graph.nodes().end(), [](const Node& node) {
    const auto* reduce = std::get_if<ops::Reduce>(&node.op);
    const auto* pool = std::get_if<ops::Pool>(&node.op);
    return is_any_of<ops::Conv, ops::ConvTranspose, ops::MatMul, ops::Normalize, ops::Cumulate>(node.op) ||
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

bool is_coarse(const Node& node) {
  const auto* product = std::get_if<ops::MatMul>(&node.op);
  const auto* loop = std::get_if<ops::Loop>(&node.op);
  return (product != nullptr && product->coarse) ||
         (loop != nullptr && std::ranges::any_of(loop->body->nodes(), is_coarse));
}

/// What is known of how a right kernel's value may differ from the reference's.
struct Uncertainty {
  /// It comes from arithmetic on floats, so rounding it may go either way.
  bool inexact = false;
  /// Roundings that went the other way move it by at most this.
  double slack = 0;
  /// It comes from a rounding, by way of an operator for which `slack` cannot be followed.
  bool spread = false;
  /// It comes from an integer convolution or product, and has not been narrowed since.
  bool accumulated = false;
  bool quantised = false;
  /// It has been through an operator for which `slack` cannot be followed.
  bool unbounded = false;
  bool chosen = false, chosen_from_quantised = false;

  void merge(const Uncertainty& other) {
    inexact |= other.inexact;
    slack = std::max(slack, other.slack);
    spread |= other.spread;
    accumulated |= other.accumulated;
    quantised |= other.quantised;
    unbounded |= other.unbounded;
    chosen |= other.chosen;
    chosen_from_quantised |= other.chosen_from_quantised;
  }
};

/// By how much the node can magnify a difference in an input, where that is simple to say.
std::optional<double> gain_of(const Graph& graph, const Node& node) {
  if (only_moves_elements(node.op) || is_any_of<ops::Cast, ops::Pool>(node.op)) return 1;
  const auto* binary = std::get_if<ops::Binary>(&node.op);
  if (binary == nullptr && !is_any_of<ops::Dequantize>(node.op)) return std::nullopt;
  using Kind = ops::BinaryKind;
  const Kind kind = binary != nullptr ? binary->kind : Kind::Mul;
  if (kind == Kind::Add || kind == Kind::Sub || kind == Kind::Min || kind == Kind::Max) return 1;
  const auto& factor = graph.value(node.inputs[graph.value(node.inputs[0]).constant ? 0 : 1]).constant;
  if (kind != Kind::Mul || !factor) return std::nullopt;
  double largest = 0;
  for (const double value : factor->to_doubles()) largest = std::max(largest, std::abs(value));
  return largest;
}

/// At each rounding, the count of steps starts afresh.
Uncertainty uncertainty_after(const Graph& graph, const Node& node, Uncertainty uncertainty, Scope scope) {
  const DType to = graph.type(node.outputs[0]).dtype;
  const auto* unary = std::get_if<ops::Unary>(&node.op);
  const bool rounds = unary != nullptr && unary->kind == ops::UnaryKind::Round;
  const bool truncates = is_any_of<ops::Cast>(node.op) && is_float(graph.type(node.inputs[0]).dtype) &&
                         !is_float(to) && to != DType::Bool;
  if (!is_float(to) && to != DType::Bool && has_stage(node.op, std::mem_fn(&te::Stage::truncates_arithmetic)))
    return {.slack = 1};
  const bool quantises = is_any_of<ops::Quantize, ops::Requantize>(node.op);
  if (quantises || ((rounds || truncates) && uncertainty.inexact)) {
    // What an earlier rounding moved may have spread, so narrow integers made from it count as quantised too.
    const bool is_quantised = quantises || (truncates && size_of(to) <= 2 && uncertainty.spread);
    uncertainty.slack = is_quantised && scope == Scope::Model ? kStepsPerModel : 1;
    uncertainty.inexact = true;
    uncertainty.quantised |= is_quantised;
    uncertainty.accumulated = false;
    uncertainty.unbounded = false;
    return uncertainty;
  }
  // TFLite narrows its sums in fixed point. A kernel does that exactly, but TFLite's own differ in their
  // rounding.
  if (is_any_of<ops::Cast>(node.op) && uncertainty.accumulated && size_of(to) == 1 && to != DType::Bool &&
      scope == Scope::Model)
    return {.slack = kStepsPerModel,
            .quantised = true,
            .chosen_from_quantised = uncertainty.chosen_from_quantised};
  uncertainty.accumulated |= is_any_of<ops::Conv, ops::ConvTranspose, ops::MatMul>(node.op) && !is_float(to);
  if (makes_a_choice(node.op)) {
    uncertainty.chosen = true;
    uncertainty.chosen_from_quantised |= uncertainty.quantised;
  }
  const std::optional<double> gain = uncertainty.slack > 0 ? gain_of(graph, node) : 1;
  // A gather's result does not move by a step when its index does.
  const bool is_indexed = is_any_of<ops::Gather, ops::GatherElements, ops::GatherND>(node.op) &&
                          !graph.value(node.inputs[1]).constant;
  uncertainty.unbounded |= !gain || (is_indexed && uncertainty.slack > 0);
  uncertainty.slack = uncertainty.unbounded || to == DType::Bool ? 0 : uncertainty.slack * *gain;
  uncertainty.spread |= uncertainty.unbounded;
  uncertainty.inexact |= is_float(to) && !only_moves_elements(node.op);
  return uncertainty;
}

/// `uncertainties` has an entry for each value, of which those of the inputs are set.
std::vector<Uncertainty> propagate(const Graph& graph, std::vector<Uncertainty> uncertainties, Scope scope);

/// A loop's outputs are as uncertain as those of its second trip, which reads what the first has made.
std::vector<Uncertainty> after_loop(const ops::Loop& loop, Uncertainty given, Scope scope) {
  std::vector<Uncertainty> outputs;
  for (int trip = 0; trip < 2; ++trip) {
    std::vector<Uncertainty> inner(loop.body->values().size());
    for (const Port& input : loop.body->inputs()) inner[input.value] = given;
    outputs = propagate(*loop.body, std::move(inner), scope);
    for (const Uncertainty& carried : std::span(outputs).subspan(1, loop.carried)) given.merge(carried);
  }
  return {outputs.begin() + 1, outputs.end()};
}

std::vector<Uncertainty> propagate(const Graph& graph, std::vector<Uncertainty> uncertainties, Scope scope) {
  for (const Node& node : graph.nodes()) {
    if (node.outputs.empty() || is_any_of<ops::ShapeOf>(node.op)) continue;
    Uncertainty merged;
    // A Select's condition is left out: most join two branches where they meet, as LeakyRelu does.
    for (const ValueId input : std::span(node.inputs).subspan(is_any_of<ops::Select>(node.op) ? 1 : 0))
      merged.merge(uncertainties[input]);
    const auto* loop = std::get_if<ops::Loop>(&node.op);
    const std::vector<Uncertainty> results =
        loop != nullptr && loop->is_planned()
            ? after_loop(*loop, merged, scope)
            : std::vector(node.outputs.size(), uncertainty_after(graph, node, merged, scope));
    for (size_t index = 0; index < results.size(); ++index)
      uncertainties[node.outputs[index]] = results[index];
  }
  std::vector<Uncertainty> outputs;
  for (const Port& output : graph.outputs()) outputs.push_back(uncertainties[output.value]);
  return outputs;
}

std::vector<Uncertainty> output_uncertainties(const Graph& graph, Precision precision, Scope scope) {
  std::vector<Uncertainty> uncertainties(graph.values().size());
  for (const Port& input : graph.inputs())
    uncertainties[input.value].inexact =
        precision == Precision::Fp16 && is_float(graph.type(input.value).dtype);
  return propagate(graph, std::move(uncertainties), scope);
}

/// One step of a dequantised value is its scale only to within the rounding of the product.
double absolute_tolerance(const Uncertainty& uncertainty, DType dtype) {
  return uncertainty.slack * (is_float(dtype) ? 1.001 : 1);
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

/// As a coarse product may round its lhs.
Tensor rounded_in_blocks(const Tensor& tensor) {
  if (tensor.shape().back() % ops::kCoarseBlock != 0) return tensor;
  Tensor result = tensor.cast(DType::Float32).clone();
  for (std::span<float> rest = result.values<float>(); !rest.empty();
       rest = rest.subspan(ops::kCoarseBlock)) {
    const std::span<float> block = rest.first(ops::kCoarseBlock);
    const float step =
        std::abs(std::ranges::max(block, {}, [](float value) { return std::abs(value); })) / INT8_MAX;
    for (float& value : block) value = step > 0 ? std::round(value / step) * step : value;
  }
  return result.cast(tensor.dtype());
}

/// With all the roundings that kernels are allowed.
std::vector<Tensor> interpret_rounded(const Graph& graph, std::span<const Tensor> inputs, SizeValues sizes,
                                      bool in_half) {
  const auto stored = [&](const Tensor& tensor) { return in_half ? rounded_to_half(tensor) : tensor; };
  std::vector<Tensor> values(graph.values().size());
  std::vector<int> uses(values.size());
  for (const Node& node : graph.nodes()) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  for (const Port& output : graph.outputs()) ++uses[output.value];
  for (size_t index = 0; index < inputs.size(); ++index)
    values[graph.inputs()[index].value] = stored(inputs[index]);
  const auto take = [&](ValueId id) {
    // Scalars, such as an epsilon, are literals in the kernels and are not stored.
    if (const auto& constant = graph.value(id).constant)
      return constant->size() > 1 ? stored(*constant) : *constant;
    return --uses[id] == 0 ? std::exchange(values[id], {}) : values[id];
  };
  for (const Node& node : graph.nodes()) {
    std::vector<Tensor> operands(node.inputs.size());
    std::transform(node.inputs.begin(), node.inputs.end(), operands.begin(), take);
    if (is_any_of<ops::MatMul>(node.op) && is_coarse(node)) operands[0] = rounded_in_blocks(operands[0]);
    const std::vector<Tensor> results = evaluate(node.op, operands, sizes);
    for (size_t index = 0; index < results.size(); ++index)
      values[node.outputs[index]] = stored(results[index]);
  }
  std::vector<Tensor> outputs;
  for (const Port& output : graph.outputs()) outputs.push_back(take(output.value));
  return outputs;
}

}  // namespace

std::vector<Tolerance> kernel_tolerances(const Graph& graph, Precision precision) {
  // Rounding a lhs to 8 bits costs about as much as half does.
  const bool in_half =
      precision == Precision::Fp16 || computes_halves(graph) || std::ranges::any_of(graph.nodes(), is_coarse);
  const std::vector<Uncertainty> uncertainties = output_uncertainties(graph, precision, Scope::Kernel);
  std::vector<Tolerance> tolerances(uncertainties.size());
  for (size_t index = 0; index < uncertainties.size(); ++index) {
    const DType dtype = graph.type(graph.outputs()[index].value).dtype;
    Tolerance& tolerance = tolerances[index];
    tolerance.absolute = absolute_tolerance(uncertainties[index], dtype);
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
                                    std::span<const Tensor> expected, const SizeValues& sizes) {
  const bool is_rounded = precision == Precision::Fp16 || std::ranges::any_of(graph.nodes(), is_coarse);
  std::vector<Tensor> rounded;
  try {
    if (is_rounded)
      rounded =
          interpret_rounded(graph, inputs, sizes_of_run(graph, inputs, sizes), precision == Precision::Fp16);
  } catch (const InputError&) {
    // Half rounded an index out of range, so only the floor applies.
    rounded.assign(expected.begin(), expected.end());
  }
  const std::vector<Uncertainty> uncertainties = output_uncertainties(graph, precision, Scope::Model);
  std::vector<OutputRule> rules(uncertainties.size());
  for (size_t index = 0; index < uncertainties.size(); ++index) {
    const Uncertainty& uncertainty = uncertainties[index];
    const DType dtype = expected[index].dtype();
    Tolerance& tolerance = rules[index].tolerance;
    rules[index].hangs_on_a_choice = uncertainty.chosen_from_quantised || (uncertainty.chosen && is_rounded);
    tolerance.absolute = absolute_tolerance(uncertainty, dtype);
    if (!is_float(dtype)) continue;
    if (computes_halves(graph) || std::ranges::any_of(graph.nodes(), is_coarse))
      tolerance.relative = kHalfPerKernel;
    if (uncertainty.quantised && uncertainty.unbounded) tolerance.relative = kDequantised;
    if (!is_rounded) continue;
    rules[index].rounded = rounded[index];
    const double baseline = compare(rounded[index], expected[index]).error;
    const bool is_usable = std::isfinite(baseline) && !uncertainty.chosen;
    tolerance.relative = std::max(
        tolerance.relative, is_usable ? kHalfMultiple * std::max(baseline, kHalfFloor) : kHalfPerKernel);
    tolerance.absolute = std::max(tolerance.absolute, kHalfFlushed);
  }
  return rules;
}

bool multiplies_any(const Graph& graph, const std::vector<bool>& inputs) {
  std::vector<bool> is_reached(graph.values().size());
  for (size_t index = 0; index < inputs.size(); ++index)
    is_reached[graph.inputs()[index].value] = inputs[index];
  for (const Node& node : graph.nodes()) {
    if (std::ranges::none_of(node.inputs, [&](ValueId input) { return is_reached[input]; })) continue;
    if (is_any_of<ops::Conv, ops::ConvTranspose, ops::MatMul>(node.op) ||
        has_stage(node.op, std::mem_fn(&te::Stage::is_contraction)))
      return true;
    // The infinities of a mask end there.
    is_reached[node.outputs[0]] = !is_any_of<ops::Softmax>(node.op);
  }
  return false;
}

}  // namespace tilewright
