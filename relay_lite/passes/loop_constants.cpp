#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

/// `constants` has an entry for each of the body's inputs. Those that are set replace them.
Graph with_constants(const Graph& body, const std::vector<std::optional<Tensor>>& constants) {
  Graph result;
  auto constant = constants.begin();
  // Each value keeps its number.
  for (ValueId id = 0; id < std::ssize(body.values()); ++id) {
    const Value& value = body.value(id);
    if (value.producer < 0) {
      const std::optional<Tensor>& known = value.constant ? value.constant : *constant++;
      known ? result.add_constant(*known) : result.add_input("", value.type);
    } else if (const Node& node = body.nodes()[value.producer]; node.outputs.front() == id) {
      result.add_node(node.op, node.inputs, node.layers);
    }
    result.set_name(id, value.name);
  }
  for (const Port& port : body.outputs()) result.add_output(port.name, port.value);
  return result;
}

}  // namespace

Graph inline_loop_constants(const Graph& graph) {
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    const auto* loop = std::get_if<ops::Loop>(&node.op);
    if (loop == nullptr || !loop->is_planned()) {
      rewriter.copy(node);
      continue;
    }
    // A plan takes the limit from the attribute, so no kernel need work it out.
    std::vector<ValueId> inputs = {
        rewriter.result.add_constant(Tensor::from<int64_t>({}, {loop->limit.most()}))};
    std::vector<std::optional<Tensor>> constants;
    for (int64_t position = 1; position < std::ssize(node.inputs); ++position) {
      constants.push_back(position < 2 + loop->carried ? std::nullopt
                                                       : graph.value(node.inputs[position]).constant);
      if (!constants.back()) inputs.push_back(rewriter.mapped(node.inputs[position]));
    }
    ops::Loop inlined = *loop;
    inlined.body = std::make_shared<const Graph>(with_constants(*loop->body, constants));
    const std::vector<ValueId> outputs = rewriter.result.add_node(inlined, inputs, node.layers);
    for (size_t index = 0; index < outputs.size(); ++index)
      rewriter.replace(node.outputs[index], outputs[index]);
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
