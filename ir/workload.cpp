#include "ir/workload.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "ir/role.hpp"
#include "ops/graph_json.hpp"
#include "ops/te/operator.hpp"

namespace tilewright {
namespace {

using ir::Role;

std::string layout_key(const Shape& shape, Layout layout) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) layout.strides[axis] = 0;
  }
  return fmt::format("{}({})+{}/{}", to_string(layout.storage), fmt::join(layout.strides, ","), layout.offset,
                     layout.image_width);
}

int64_t node_flops(const Graph& graph, const Node& node) {
  const auto count = [&](ValueId value) { return element_count(graph.type(value).shape); };
  const Role role = ir::role_of(graph, node);
  if (role == Role::Opaque || role == Role::View) return 0;
  if (const auto* custom = std::get_if<ops::Custom>(&node.op)) return custom->definition->flops();
  const Shape& last_input = graph.type(node.inputs.back()).shape;
  const int64_t outputs = count(node.outputs[0]);
  if (std::holds_alternative<ops::Conv>(node.op))
    return 2 * outputs * (count(node.inputs[1]) / last_input[0]);
  if (std::holds_alternative<ops::ConvTranspose>(node.op)) {
    return 2 * count(node.inputs[0]) * (count(node.inputs[1]) / last_input[0]);
  }
  if (std::holds_alternative<ops::MatMul>(node.op)) return 2 * outputs * last_input[last_input.size() - 2];
  if (const auto* pool = std::get_if<ops::Pool>(&node.op)) return outputs * element_count(pool->window);
  if (role == Role::Rows) return count(node.inputs[0]);
  return role == Role::Elementwise ? outputs : 0;
}

}  // namespace

DType narrowest_dtype(const Tensor& constant) {
  const auto fits = [](int64_t value) { return std::in_range<int32_t>(value); };
  const bool narrows =
      constant.dtype() == DType::Int64 && std::ranges::all_of(constant.values<int64_t>(), fits);
  return narrows ? DType::Int32 : constant.dtype();
}

std::string workload_key(const Workload& workload) {
  const Graph& graph = workload.graph;
  std::vector<std::string> names(graph.values().size());
  std::string key;
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const ValueId value = graph.inputs()[index].value;
    names[value] = fmt::format("i{}", index);
    key += fmt::format("{}={}{};", names[value], to_string(graph.type(value)),
                       layout_key(graph.type(value).shape, workload.inputs[index]));
  }
  int next = 0;
  for (const Node& node : graph.nodes()) {
    std::vector<std::string> arguments;
    for (const ValueId input : node.inputs) {
      if (const auto& constant = graph.value(input).constant; constant && names[input].empty()) {
        names[input] = fmt::format("c{}", next++);
        key += fmt::format("{}={}", names[input], to_string(constant->type()));
        // A single value becomes a literal in the code.
        if (constant->size() == 1) key += fmt::format("{:02x}", fmt::join(constant->bytes(), ""));
        if (narrowest_dtype(*constant) != constant->dtype()) key += "/32";
        key += ';';
      }
      arguments.push_back(names[input]);
    }
    for (const ValueId output : node.outputs) names[output] = fmt::format("v{}", next++);
    key += fmt::format("{}={}({});", names[node.outputs[0]], op_to_json(node.op), fmt::join(arguments, ","));
  }
  const ValueId output = graph.outputs().at(0).value;
  return key + fmt::format("{}:{}", names[output], layout_key(graph.type(output).shape, workload.output));
}

std::string describe(const Workload& workload) {
  constexpr size_t kMostNames = 5;
  const Graph& graph = workload.graph;
  std::vector<std::string> names;
  for (const Node& node : graph.nodes()) names.push_back(op_name(node.op));
  if (names.size() > kMostNames) {
    names.resize(kMostNames);
    names.back() = "...";
  }
  std::string shapes;
  if (const Node* anchor = ir::find_anchor(graph)) {
    for (const ValueId input : anchor->inputs) shapes += " " + to_string(graph.type(input).shape);
  } else if (!graph.inputs().empty()) {
    shapes = " " + to_string(graph.type(graph.inputs()[0].value).shape);
  }
  return fmt::format("{}{} -> {}", fmt::join(names, "+"), shapes,
                     to_string(graph.type(graph.outputs().at(0).value).shape));
}

int64_t count_flops(const Graph& graph) {
  int64_t total = 0;
  for (const Node& node : graph.nodes()) total += node_flops(graph, node);
  return total;
}

}  // namespace tilewright
