#include "ir/tables.hpp"

#include "ir/narrow_panels.hpp"
#include "ir/packed_rhs.hpp"

namespace tilewright::ir {
namespace {

bool is_only_gathered(const Graph& graph, ValueId value) {
  return std::ranges::all_of(graph.nodes(), [&](const Node& node) {
    const auto* gather = std::get_if<ops::Gather>(&node.op);
    return (gather != nullptr && gather->axis == 0) || std::ranges::count(node.inputs, value) == 0;
  });
}

}  // namespace

std::optional<Expr> table_element(Operands& operands, ValueId value, const Coordinates& at) {
  const Graph& graph = operands.graph();
  const TensorType& type = graph.type(value);
  if (type.rank() != 2 || !is_float(type.dtype) ||
      std::ranges::count(graph.outputs(), value, &Port::value) > 0)
    return std::nullopt;
  const std::optional<NarrowConstant> narrow = narrow_constant(graph, value);
  const std::optional<Tensor>& constant = graph.value(value).constant;
  if (!(narrow || (constant && constant->size() >= kSmallestTable)) || !is_only_gathered(graph, value))
    return std::nullopt;

  const int rows = static_cast<int>(type.shape[0]), depth = static_cast<int>(type.shape[1]);
  const int width = operands.options().shared_panel > 0 ? shared_width(operands, rows) : 1;
  const WeightPacking packing{1, 1, depth, rows, width, depth, depth};
  const auto matrix = [values = narrow ? narrow->stored : *constant, depth] {
    return WeightMatrix{values, {0}, 1, depth};
  };
  if (narrow) {
    const NarrowMatrix weights{*narrow, matrix,
                               narrow->block(1) == depth ? 0 : static_cast<int>(narrow->block(1))};
    const int first =
        operands.packed_once(value, [&] { return NarrowPanels::add(operands, weights, packing); });
    return NarrowPanels(operands, weights, packing, first).weight(at[0] / width, at[1], at[0] % width);
  }
  const int buffer = operands.packed_once(value, [&] {
    if (width == 1)
      return operands.add_constant(operands.stored_as(type.dtype), constant->size(),
                                   [=] { return *constant; });
    const bool packs_halves = operands.options().narrows_weights && holds_only_halves(*constant);
    return operands.add_weights(packs_halves ? DType::Float16 : type.dtype, packing.blocks(),
                                int64_t{depth} * width, [=] { return Recipe{matrix(), packing}; });
  });
  return operands.load_row(buffer, at[0] / width, depth * width, at[1] * width + at[0] % width);
}

}  // namespace tilewright::ir
