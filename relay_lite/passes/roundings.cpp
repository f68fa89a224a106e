#include "relay_lite/passes/roundings.hpp"

#include <algorithm>
#include <cmath>

#include "ops/interpreter.hpp"
#include "ops/te/operator.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;
using Readers = std::vector<std::vector<int>>;

/// Sums of products can be exact in float32's 24 bits only if the weights leave some for the data.
constexpr int kShortWeightBits = 16;
/// How many nodes may lie between a comparison's operand and a branch of the Select that it decides.
constexpr int kLongestBranch = 6;

/// Whether the weights are whole multiples of one small power of two, as those of a box filter are. A
/// contraction of two computed operands may have such values.
bool has_short_weights(const Graph& graph, const Node& contraction) {
  return std::ranges::all_of(contraction.inputs, [&](ValueId input) {
    const std::optional<Tensor>& weights = graph.value(input).constant;
    if (!weights) return true;
    const Tensor single = weights->cast(DType::Float32);
    float largest = 0;
    for (const float weight : single.values<float>()) largest = std::max(largest, std::abs(weight));
    if (largest == 0 || !std::isfinite(largest)) return true;
    const double unit = std::ldexp(1.0, std::ilogb(largest) + 1 - kShortWeightBits);
    return std::ranges::all_of(single.values<float>(),
                               [&](float weight) { return std::fmod(weight, unit) == 0; });
  });
}

/// What `value` is where `variable` equals `at`, if it follows from that and from constants element by
/// element.
std::optional<Tensor> value_where(const Graph& graph, ValueId value, ValueId variable, const Tensor& at,
                                  int depth) {
  if (value == variable) return at;
  const Value& source = graph.value(value);
  if (source.constant || source.producer < 0 || depth == 0) return source.constant;
  const Node& node = graph.nodes()[source.producer];
  if (!is_any_of<ops::Unary, ops::Binary, ops::Select, ops::Cast>(node.op)) return std::nullopt;
  std::vector<Tensor> operands;
  for (const ValueId input : node.inputs) {
    const std::optional<Tensor> operand = value_where(graph, input, variable, at, depth - 1);
    if (!operand) return std::nullopt;
    operands.push_back(*operand);
  }
  return evaluate(node.op, operands).front();
}

/// Whether a comparison with a constant only joins branches that meet there, as in LeakyRelu and Elu.
bool joins_branches(const Graph& graph, const Node& comparison, const Readers& readers) {
  const bool bound_first = graph.value(comparison.inputs[0]).constant.has_value();
  const std::optional<Tensor>& bound = graph.value(comparison.inputs[bound_first ? 0 : 1]).constant;
  return bound && std::ranges::all_of(readers[comparison.outputs[0]], [&](int reader) {
           if (reader < 0 || !is_any_of<ops::Select>(graph.nodes()[reader].op)) return false;
           const auto branch = [&](size_t input) {
             return value_where(graph, graph.nodes()[reader].inputs[input],
                                comparison.inputs[bound_first ? 1 : 0], *bound, kLongestBranch);
           };
           const std::optional<Tensor> chosen = branch(1), other = branch(2);
           return chosen && other &&
                  std::ranges::count(
                      evaluate(ops::Binary{BinaryKind::Equal}, {{*chosen, *other}}).front().to_integers(),
                      0) == 0;
         });
}

/// Whether an elementwise primitive of floats has steps.
bool jumps(const Op& op) {
  if (const auto* unary = std::get_if<ops::Unary>(&op))
    return unary->kind == UnaryKind::Round || unary->kind == UnaryKind::Floor ||
           unary->kind == UnaryKind::Ceil || unary->kind == UnaryKind::Sign;
  if (const auto* binary = std::get_if<ops::Binary>(&op))
    return binary->kind == BinaryKind::Mod || binary->kind == BinaryKind::Fmod ||
           binary->kind >= BinaryKind::Equal;
  const auto* cast = std::get_if<ops::Cast>(&op);
  return cast != nullptr && !is_float(cast->to);
}

bool jumps(const te::Operator& definition) {
  return std::ranges::any_of(definition.stages(), [](const te::StageRef& stage) {
    return stage->body && std::ranges::any_of(te::nodes_of(stage->body), [](const te::Node* node) {
             return node->kind == te::NodeKind::Apply && is_float(node->operands[0]->dtype) &&
                    jumps(node->op);
           });
  });
}

/// What the node's float inputs feed, given what its results do.
Feeds fed_through(const Graph& graph, const Node& node, Feeds results, const Readers& readers) {
  const Op& op = node.op;
  const auto* binary = std::get_if<ops::Binary>(&op);
  const auto* custom = std::get_if<ops::Custom>(&op);
  if (is_any_of<ops::Quantize, ops::Requantize>(op)) return Feeds::Ranking;
  if (binary != nullptr && binary->kind > BinaryKind::Equal && joins_branches(graph, node, readers))
    return Feeds::Nothing;
  if (const auto* loop = std::get_if<ops::Loop>(&op); loop != nullptr && loop->is_planned()) {
    const std::vector<Feeds> inside = find_roundings(*loop->body);
    for (const Port& input : loop->body->inputs()) results = std::max(results, inside[input.value]);
    return results;
  }
  // A branch, or a loop on the reference, may hold anything.
  if (jumps(op) || (custom != nullptr && jumps(*custom->definition)) ||
      is_any_of<ops::NonZero, ops::Range, ops::If, ops::Loop>(op))
    return Feeds::Threshold;
  if (is_any_of<ops::ArgReduce, ops::TopK, ops::NonMaxSuppression>(op))
    return std::max(results, Feeds::Ranking);
  const bool contracts = is_any_of<ops::Conv, ops::ConvTranspose, ops::MatMul>(op);
  return contracts && results != Feeds::Nothing && !has_short_weights(graph, node) ? Feeds::Nothing : results;
}

}  // namespace

std::vector<Feeds> find_roundings(const Graph& graph) {
  const Readers readers = readers_of(graph);
  std::vector<Feeds> feeds(graph.values().size(), Feeds::Nothing);
  const auto is_real = [&](ValueId value) { return is_float(graph.type(value).dtype); };
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (std::ranges::none_of(node->inputs, is_real)) continue;
    Feeds results = Feeds::Nothing;
    for (const ValueId output : node->outputs) results = std::max(results, feeds[output]);
    const Feeds fed = fed_through(graph, *node, results, readers);
    for (const ValueId input : node->inputs) {
      if (is_real(input)) feeds[input] = std::max(feeds[input], fed);
    }
  }
  return feeds;
}

bool must_stay_exact(const Graph& graph, const Node& contraction, Feeds feeds) {
  return feeds == Feeds::Threshold || (feeds == Feeds::Ranking && has_short_weights(graph, contraction));
}

Graph mark_exact(const Graph& graph) {
  const Readers readers = readers_of(graph);
  const std::vector<Feeds> feeds = find_roundings(graph);
  const auto is_summed = [&](ValueId value) {
    return std::ranges::any_of(readers[value], [&](int reader) {
      const Op* op = reader < 0 ? nullptr : &graph.nodes()[reader].op;
      const auto* binary = op != nullptr ? std::get_if<ops::Binary>(op) : nullptr;
      return binary != nullptr && (binary->kind == BinaryKind::Add || binary->kind == BinaryKind::Sub);
    });
  };
  Rewriter rewriter(graph);
  for (Node node : graph.nodes()) {
    const ValueId output = node.outputs[0];
    if (auto* conv = std::get_if<ops::Conv>(&node.op)) {
      const Shape& filters = graph.type(node.inputs[1]).shape;
      const bool suits_winograd = filters.size() == 4 && filters[1] > 1 && filters[2] == 3 && filters[3] == 3;
      conv->exact |= suits_winograd && must_stay_exact(graph, node, feeds[output]);
    } else if (auto* custom = std::get_if<ops::Custom>(&node.op)) {
      const auto sums_products = [](const te::StageRef& stage) {
        return stage->is_contraction() && stage->reduce_axes.size() > 2;
      };
      custom->exact |= std::ranges::any_of(custom->definition->stages(), sums_products) &&
                       (feeds[output] != Feeds::Nothing || jumps(*custom->definition));
    } else if (auto* scaling = std::get_if<ops::Dequantize>(&node.op)) {
      scaling->exact |= feeds[output] == Feeds::Threshold && is_summed(output);
    } else if (auto* binary = std::get_if<ops::Binary>(&node.op);
               binary && feeds[output] == Feeds::Threshold) {
      binary->exact |=
          binary->kind == BinaryKind::Div || (binary->kind == BinaryKind::Mul && is_summed(output));
    }
    rewriter.copy(node);
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
