#include <algorithm>

#include "ir/narrow_constants.hpp"
#include "ops/interpreter.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

/// Pieces start on whole panels of any library. A table that also gives the logits is then cut at the same
/// places for both, and is still stored once.
constexpr int64_t kPanel = 128;

/// The weights of a node, and the axis along which they can be cut.
struct Cut {
  size_t input = 0, axis = 0;
  /// The constant, or the operands of its Dequantize.
  std::vector<Tensor> parts;
  int64_t piece = 0;

  int64_t extent() const { return parts[0].shape()[axis]; }
};

std::optional<Cut> cut_of(const Graph& graph, const Node& node, int64_t limit) {
  const auto* conv = std::get_if<ops::Conv>(&node.op);
  const auto* gather = std::get_if<ops::Gather>(&node.op);
  Cut cut{.input = gather != nullptr ? size_t{0} : 1};
  if (is_any_of<ops::MatMul>(node.op)) {
    cut.axis = graph.type(node.inputs[1]).shape.size() - 1;
  } else if ((conv == nullptr || conv->groups != 1) && (gather == nullptr || gather->axis != 0)) {
    return std::nullopt;
  }
  const ValueId weights = node.inputs[cut.input];
  if (const auto narrow = ir::narrow_constant(graph, weights)) {
    if (narrow->block(cut.axis) != 1 && narrow->block(cut.axis) != narrow->stored.shape()[cut.axis])
      return std::nullopt;
    cut.parts = {narrow->stored, narrow->scale, narrow->zero};
  } else if (const std::optional<Tensor>& constant = graph.value(weights).constant) {
    cut.parts = {*constant};
  }
  // Kernels pad their weights a little.
  const int64_t room = limit - limit / 16;
  if (cut.parts.empty() || cut.parts[0].type().bytes() <= room) return std::nullopt;
  cut.piece = room / (cut.parts[0].type().bytes() / cut.extent()) / kPanel * kPanel;
  return cut.piece > 0 ? std::optional(cut) : std::nullopt;
}

ValueId piece_of(const Cut& cut, int64_t first, const Node& node, Graph& result) {
  std::vector<ValueId> parts;
  for (const Tensor& part : cut.parts) {
    const size_t rank = part.shape().size();
    if (rank == 0 || part.shape()[cut.axis] == 1) {
      parts.push_back(result.add_constant(part));
      continue;
    }
    ops::Slice slice{Sizes(rank, 0), std::vector<int64_t>(rank, 1), part.shape()};
    slice.starts[cut.axis] = first;
    slice.shape[cut.axis] = std::min(cut.piece, cut.extent() - first);
    parts.push_back(result.add_constant(evaluate(slice, {&part, 1})[0]));
  }
  return parts.size() == 1 ? parts[0] : result.add_node(ops::Dequantize{}, parts, node.layers)[0];
}

ValueId split_product(const Cut& cut, const Node& node, Rewriter& rewriter) {
  Graph& result = rewriter.result;
  std::vector<ValueId> products;
  for (int64_t first = 0; first < cut.extent(); first += cut.piece) {
    const ValueId weights = piece_of(cut, first, node, result);
    products.push_back(result.add_node(node.op, {rewriter.mapped(node.inputs[0]), weights}, node.layers)[0]);
  }
  const int64_t axis = is_any_of<ops::Conv>(node.op) ? 1 : static_cast<int64_t>(cut.axis);
  return result.add_node(ops::Concat{axis}, products, node.layers)[0];
}

/// Each piece gives its nearest row, and the last whose first row the index has reached wins.
ValueId split_gather(const Cut& cut, const Node& node, Rewriter& rewriter) {
  using enum ops::BinaryKind;
  Graph& result = rewriter.result;
  const auto add = [&](const Op& op, std::vector<ValueId> inputs) {
    return result.add_node(op, std::move(inputs), node.layers)[0];
  };
  const ValueId given = rewriter.mapped(node.inputs[1]);
  const auto with = [&](ops::BinaryKind kind, ValueId value, int64_t number) {
    const Tensor constant = Tensor::filled({result.type(given).dtype, {}}, static_cast<double>(number));
    return add(ops::Binary{kind}, {value, result.add_constant(constant)});
  };
  const ValueId index = add(ops::Select{}, {with(Less, given, 0), with(Add, given, cut.extent()), given});
  Sizes column = result.type(given).sizes();
  column.resize(column.size() + cut.parts[0].shape().size() - 1, 1);
  ValueId rows = 0;
  for (int64_t first = 0; first < cut.extent(); first += cut.piece) {
    const int64_t last = std::min(cut.piece, cut.extent() - first) - 1;
    const ValueId nearest = with(Min, with(Max, with(Sub, index, first), 0), last);
    const ValueId own = add(ops::Gather{.in_range = true}, {piece_of(cut, first, node, result), nearest});
    rows = first == 0
               ? own
               : add(ops::Select{}, {with(Less, add(ops::Reshape{column}, {index}), first), rows, own});
  }
  return rows;
}

}  // namespace

Graph split_weights(const Graph& graph, int64_t limit) {
  const auto is_cut = [&](const Node& node) { return cut_of(graph, node, limit).has_value(); };
  if (std::ranges::none_of(graph.nodes(), is_cut)) return graph;
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    if (const std::optional<Cut> cut = cut_of(graph, node, limit)) {
      rewriter.replace(node.outputs[0],
                       (cut->input == 0 ? split_gather : split_product)(*cut, node, rewriter));
    } else {
      rewriter.copy(node);
    }
  }
  return split_wide_concats(rewriter.finish());
}

}  // namespace tilewright::passes
