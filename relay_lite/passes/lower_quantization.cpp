#include "ir/narrow_constants.hpp"
#include "ops/te/expression.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

using ops::BinaryKind;

/// Appends the steps of one node.
struct Expansion {
  Graph& graph;
  const Node& node;

  DType dtype(ValueId value) const { return graph.type(value).dtype; }
  ValueId add(const Op& op, const std::vector<ValueId>& inputs) const {
    return graph.add_node(op, inputs, node.layers)[0];
  }
  ValueId cast(ValueId value, DType to) const {
    return dtype(value) == to ? value : add(ops::Cast{to}, {value});
  }
  /// A scale or a zero point.
  ValueId parameter(ValueId value, DType to) const {
    const std::optional<Tensor> constant = graph.value(value).constant;
    return constant && dtype(value) != to ? graph.add_constant(constant->cast(to)) : cast(value, to);
  }
  /// Leaves out a step that changes nothing.
  ValueId binary(const ops::Binary& op, ValueId a, ValueId b) const {
    const std::optional<Tensor>& constant = graph.value(b).constant;
    const double neutral = op.kind == BinaryKind::Mul || op.kind == BinaryKind::Div ? 1 : 0;
    return constant && constant->shape().empty() && constant->to_doubles()[0] == neutral ? a
                                                                                         : add(op, {a, b});
  }

  ValueId dequantize(const std::vector<ValueId>& in, bool exact) const {
    // Integers outgrow float16.
    const DType wide = te::computed_as(dtype(in[1]));
    const ValueId scale = parameter(in[1], wide), zero_point = in.size() > 2 ? parameter(in[2], wide) : -1;
    ValueId steps = cast(in[0], wide);
    if (zero_point >= 0) steps = binary({BinaryKind::Sub}, steps, zero_point);
    return cast(binary({BinaryKind::Mul, exact}, steps, scale), dtype(in[1]));
  }

  ValueId quantize(const std::vector<ValueId>& in, BinaryKind scaling) const {
    const ValueId steps =
        add(ops::Unary{ops::UnaryKind::Round}, {binary({scaling}, cast(in[0], dtype(in[1])), in[1])});
    const ValueId zero_point = parameter(in[2], DType::Float32);
    // The last cast saturates.
    return cast(binary({BinaryKind::Add}, cast(steps, DType::Float32), zero_point), dtype(in[2]));
  }
};

/// Kernels unpack narrow weights themselves, and no elementwise operator has blocks.
bool stays_whole(const Graph& graph, const Node& dequantize) {
  const Shape &stored = graph.type(dequantize.inputs[0]).shape,
              &scale = graph.type(dequantize.inputs[1]).shape;
  const auto broadcasts = [](int64_t extent, int64_t blocks) { return blocks <= 1 || blocks >= extent; };
  return ir::narrow_constant(graph, dequantize.outputs[0]) ||
         (stored.size() == scale.size() && !std::ranges::equal(stored, scale, broadcasts));
}

}  // namespace

Graph lower_quantization(const Graph& graph) {
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    const Expansion expansion{rewriter.result, node};
    if (const auto* op = std::get_if<ops::Dequantize>(&node.op); op != nullptr && !stays_whole(graph, node)) {
      rewriter.replace(node.outputs[0], expansion.dequantize(rewriter.mapped(node.inputs), op->exact));
    } else if (is_any_of<ops::Quantize, ops::Requantize>(node.op)) {
      const BinaryKind scaling = is_any_of<ops::Quantize>(node.op) ? BinaryKind::Div : BinaryKind::Mul;
      rewriter.replace(node.outputs[0], expansion.quantize(rewriter.mapped(node.inputs), scaling));
    } else {
      rewriter.copy(node);
    }
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
