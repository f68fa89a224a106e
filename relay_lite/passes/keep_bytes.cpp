// Keeps 8-bit values in 8 bits for as long as they are only moved.
#include <algorithm>

#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

class Mover {
 public:
  explicit Mover(const Graph& graph)
      : graph_(graph), readers_(readers_of(graph)), rewriter_(graph), result_(rewriter_.result) {}

  Graph run() {
    for (const Node& node : graph_.nodes()) {
      std::vector<ValueId> inputs = rewriter_.mapped(node.inputs);
      if (picks_elements(node)) {
        rewriter_.replace(node.outputs[0], before_widening(inputs[0], node));
      } else if (is_any_of<ops::Quantize>(node.op) && has_scalars(result_, inputs)) {
        const bool is_alone = readers_[node.inputs[0]].size() == 1;
        rewriter_.replace(node.outputs[0], quantized(inputs, node, is_alone));
      } else {
        for (ValueId& input : inputs) input = own_copy(input);
        const std::vector<ValueId> outputs = result_.add_node(node.op, inputs, node.layers);
        for (size_t index = 0; index < outputs.size(); ++index)
          rewriter_.replace(node.outputs[index], outputs[index]);
      }
    }
    return rewriter_.finish();
  }

 private:
  static bool has_scalars(const Graph& graph, const std::vector<ValueId>& inputs) {
    return std::all_of(inputs.begin() + 1, inputs.end(), [&](ValueId input) {
      return graph.value(input).constant && graph.type(input).rank() == 0;
    });
  }

  std::optional<Node> producer(ValueId value) const {
    const int index = result_.value(value).producer;
    return index < 0 ? std::nullopt : std::optional(result_.nodes()[index]);
  }

  /// The node that gives `value`, if it is a rising function of each byte of a computed tensor.
  std::optional<Node> widening(ValueId value) const {
    std::optional<Node> node = producer(value);
    if (!node || node->inputs.empty() || !has_scalars(result_, node->inputs) ||
        result_.value(node->inputs[0]).constant)
      return std::nullopt;
    const DType from = result_.type(node->inputs[0]).dtype, to = result_.type(value).dtype;
    const bool has_bytes = from == DType::Int8 || from == DType::UInt8;
    const auto operand = [&] { return result_.value(node->inputs[1]).constant.value().to_doubles()[0]; };
    const auto* binary = std::get_if<ops::Binary>(&node->op);
    const bool rises = is_any_of<ops::Dequantize>(node->op) ? has_bytes && operand() > 0
                       : to != DType::Int16                 ? false
                       : binary == nullptr
                           ? has_bytes && is_any_of<ops::Cast>(node->op)
                           : binary->kind == ops::BinaryKind::Sub && std::abs(operand()) <= UINT8_MAX &&
                                 widening(node->inputs[0]);
    return rises ? node : std::nullopt;
  }

  ValueId add(const Node& node, ValueId first) {
    std::vector<ValueId> inputs = node.inputs;
    inputs[0] = first;
    return result_.add_node(node.op, inputs, node.layers)[0];
  }

  ValueId before_widening(ValueId value, const Node& mover) {
    if (const std::optional<Node> wider = widening(value))
      return add(*wider, before_widening(wider->inputs[0], mover));
    return result_.add_node(mover.op, {value}, mover.layers)[0];
  }

  /// Each reader widens for itself, within its own kernel.
  ValueId own_copy(ValueId value) {
    const std::optional<Node> wider = widening(value);
    return wider ? add(*wider, own_copy(wider->inputs[0])) : value;
  }

  ValueId quantized(std::vector<ValueId> inputs, const Node& quantize, bool is_alone) {
    const auto is_same = [&](ValueId a, ValueId b) {
      return result_.type(a) == result_.type(b) &&
             std::ranges::equal(result_.value(a).constant->bytes(), result_.value(b).constant->bytes());
    };
    const std::optional<Node> source = producer(inputs[0]);
    if (widening(inputs[0]) && source->inputs.size() == 3 && is_same(source->inputs[1], inputs[1]) &&
        is_same(source->inputs[2], inputs[2]))
      return source->inputs[0];
    if (is_alone && source && is_any_of<ops::Concat>(source->op)) {
      std::vector<ValueId> parts = source->inputs;
      for (ValueId& part : parts) part = quantized({part, inputs[1], inputs[2]}, quantize, false);
      return result_.add_node(source->op, parts, source->layers)[0];
    }
    inputs[0] = own_copy(inputs[0]);
    return result_.add_node(quantize.op, inputs, quantize.layers)[0];
  }

  const Graph& graph_;
  std::vector<std::vector<int>> readers_;
  Rewriter rewriter_;
  Graph& result_;
};

}  // namespace

bool picks_elements(const Node& node) {
  const auto* pool = std::get_if<ops::Pool>(&node.op);
  if (pool == nullptr) return is_any_of<ops::Reshape, ops::Transpose, ops::Slice>(node.op);
  // A window over padding alone would give the lowest value of another type.
  for (size_t axis = 0; axis < pool->window.size(); ++axis) {
    const Size after = pool->sliding.pads_end[axis] + pool->overhang[axis];
    if (pool->sliding.dilations[axis] != 1 ||
        std::max(pool->sliding.pads_begin[axis].most(), after.most()) >= pool->window[axis])
      return false;
  }
  return pool->kind == ops::PoolKind::Max;
}

Graph keep_bytes(const Graph& graph) {
  const auto has_bytes = [](const Value& value) {
    return value.type.dtype == DType::Int8 || value.type.dtype == DType::UInt8;
  };
  return std::ranges::any_of(graph.values(), has_bytes) ? Mover(graph).run() : graph;
}

}  // namespace tilewright::passes
