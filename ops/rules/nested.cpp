// Primitives that hold a graph or a definition.
#include <algorithm>

#include "ops/graph.hpp"
#include "ops/rules/rules.hpp"
#include "ops/te/operator.hpp"

namespace tilewright::rules {
namespace {

void expect_arguments(const std::shared_ptr<const Graph>& graph, std::span<const TensorType> arguments) {
  if (!graph || graph->inputs().size() != arguments.size())
    throw InputError("the subgraph does not take {} inputs", arguments.size());
  for (size_t index = 0; index < arguments.size(); ++index)
    expect_type(arguments[index], graph->type(graph->inputs()[index].value));
}

Types output_types(const Graph& graph) {
  Types types;
  for (const Port& port : graph.outputs()) types.push_back(graph.type(port.value));
  return types;
}

}  // namespace

Types types_of(const ops::If& op, Inputs in) {
  if (in.empty()) throw InputError("the condition is missing");
  expect_type(in[0], {DType::Bool, {}});
  expect_arguments(op.then_branch, in.subspan(1));
  expect_arguments(op.else_branch, in.subspan(1));
  Types types = output_types(*op.then_branch);
  const Types others = output_types(*op.else_branch);
  if (types.size() != others.size())
    throw InputError("one branch has {} outputs and the other {}", types.size(), others.size());
  std::ranges::transform(types, others, types.begin(), common_type);
  return types;
}

Types types_of(const ops::Loop& op, Inputs in) {
  if (op.carried < 0 || op.carried > std::ssize(in) - 2)
    throw InputError("{} inputs cannot hold {} carried values", in.size(), op.carried);
  expect_type(in[0], {DType::Int64, {}});
  expect_type(in[1], {DType::Bool, {}});
  Types arguments(in.begin() + 1, in.end());
  arguments[0] = in[0];
  expect_arguments(op.body, arguments);
  if (op.is_planned() && (op.counter.symbol() == nullptr || !op.limit.is_known() ||
                          (!op.is_counted() && op.trips.symbol() == nullptr)))
    throw InputError("its counter and its trips must be symbols");
  Types types = output_types(*op.body);
  if (std::ssize(types) <= op.carried) throw InputError("the body has only {} outputs", types.size());
  expect_type(types[0], in[1]);
  types.erase(types.begin());
  for (int index = 0; index < std::ssize(types); ++index) {
    if (index < op.carried && op.is_planned()) {
      const TensorType& carried = op.body->type(op.body->inputs()[index + 1].value);
      in.expect_alike(types[index], carried);
      types[index] = carried;
    } else if (index < op.carried) {
      types[index] = common_type(types[index], op.body->type(op.body->inputs()[index + 1].value));
    } else {
      Sizes sizes = types[index].sizes();
      sizes.insert(sizes.begin(), op.is_planned() ? op.trips : Size::unknown());
      types[index] = TensorType::of(types[index].dtype, sizes);
    }
  }
  return types;
}

Types types_of(const ops::Custom& op, Inputs in) {
  if (!op.definition) throw InputError("it has no definition");
  return {op.definition->result_for(in)};
}

}  // namespace tilewright::rules
