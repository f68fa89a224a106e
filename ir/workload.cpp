#include "ir/workload.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "ir/narrow_constants.hpp"
#include "ir/role.hpp"
#include "ops/graph_json.hpp"
#include "ops/te/operator.hpp"

namespace tilewright {
namespace {

using ir::Role;

std::string text_of(const Sizes& sizes) {
  std::string text;
  for (const Size& size : sizes) text += (text.empty() ? "" : ",") + size.text();
  return text;
}

std::string layout_key(const Shape& shape, Layout layout) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) layout.strides[axis] = 0;
  }
  return fmt::format("{}({})+{}/{}", to_string(layout.storage), text_of(layout.strides), layout.offset.text(),
                     layout.image_width);
}

int64_t node_flops(const Graph& graph, const Node& node) {
  const auto count = [&](ValueId value) { return element_count(graph.type(value).largest().shape); };
  const Role role = ir::role_of(graph, node);
  if (role == Role::Opaque || role == Role::View || node.inputs.empty()) return 0;
  if (const auto* custom = std::get_if<ops::Custom>(&node.op)) return custom->definition->flops();
  const Shape last_input = graph.type(node.inputs.back()).largest().shape;
  const int64_t outputs = count(node.outputs[0]);
  if (std::holds_alternative<ops::Conv>(node.op))
    return 2 * outputs * (count(node.inputs[1]) / last_input[0]);
  if (std::holds_alternative<ops::ConvTranspose>(node.op)) {
    return 2 * count(node.inputs[0]) * (count(node.inputs[1]) / last_input[0]);
  }
  if (std::holds_alternative<ops::MatMul>(node.op)) return 2 * outputs * last_input[last_input.size() - 2];
  if (const auto* pool = std::get_if<ops::Pool>(&node.op)) return outputs * element_count(pool->window);
  if (role == Role::Anchor) return count(node.inputs[0]);
  return role == Role::Elementwise ? outputs : 0;
}

}  // namespace

std::vector<Layout*> Workload::layouts() {
  std::vector<Layout*> all;
  all.reserve(inputs.size() + 1 + other_outputs.size());
  for (Layout& layout : inputs) all.push_back(&layout);
  all.push_back(&output);
  for (Layout& layout : other_outputs) all.push_back(&layout);
  return all;
}

Workload bundled(Workload first, const Workload& second) {
  Graph& graph = first.graph;
  std::map<ValueId, ValueId> copies;
  for (const Port& input : second.graph.inputs())
    copies[input.value] =
        graph.add_input(fmt::format("input{}", graph.inputs().size()), second.graph.type(input.value));
  for (const Node& node : second.graph.nodes()) graph.add_copy(second.graph, node, copies);
  graph.add_output(fmt::format("output{}", graph.outputs().size()),
                   copies.at(second.graph.outputs()[0].value));
  first.inputs.insert(first.inputs.end(), second.inputs.begin(), second.inputs.end());
  first.other_outputs.push_back(second.output);
  return first;
}

std::vector<Symbol> symbols_of(const Workload& workload) {
  std::vector<Symbol> symbols = symbols_of(workload.graph, true);
  const auto add = [&](const Layout& layout) {
    layout.offset.list_symbols(symbols);
    for (const Size& stride : layout.strides) stride.list_symbols(symbols);
  };
  std::ranges::for_each(workload.inputs, add);
  add(workload.output);
  std::ranges::for_each(workload.other_outputs, add);
  return symbols;
}

Workload substituted(Workload workload, const SymbolMap& map) {
  workload.graph = substituted(workload.graph, map);
  for (Layout* layout : workload.layouts()) {
    layout->offset = layout->offset.substituted(map);
    for (Size& stride : layout->strides) stride = stride.substituted(map);
  }
  return workload;
}

std::string workload_key(const Workload& workload) {
  const Graph& graph = workload.graph;
  std::vector<std::string> names(graph.values().size());
  std::string key;
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const ValueId value = graph.inputs()[index].value;
    names[value] = fmt::format("i{}", index);
    key +=
        fmt::format("{}={}{}{};", names[value], to_string(graph.type(value)), text_of(graph.type(value).live),
                    layout_key(graph.type(value).shape, workload.inputs[index]));
  }
  int next = 0;
  for (const Node& node : graph.nodes()) {
    std::vector<std::string> arguments;
    for (const ValueId input : node.inputs) {
      if (const auto& constant = graph.value(input).constant; constant && names[input].empty()) {
        names[input] = fmt::format("c{}", next++);
        key += fmt::format("{}={}", names[input], to_string(constant->type()));
        if (graph.value(input).is_literal()) key += fmt::format("{:02x}", fmt::join(constant->bytes(), ""));
        key += ir::narrowness_key(*constant);
        key += ';';
      }
      arguments.push_back(names[input]);
    }
    for (const ValueId output : node.outputs) names[output] = fmt::format("v{}", next++);
    key += fmt::format("{}={}({});", names[node.outputs[0]], op_to_json(node.op), fmt::join(arguments, ","));
    if (const std::optional<ir::NarrowConstant> narrow = ir::narrow_constant(graph, node.outputs[0]))
      key += fmt::format("{} bits by {};", narrow->bits(), to_string(narrow->scale_dtype()));
  }
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    const ValueId output = graph.outputs()[index].value;
    key += fmt::format("{}{}:{}", index > 0 ? ";" : "", names[output],
                       layout_key(graph.type(output).shape, workload.output_at(index)));
  }
  return key + (workload.shares_weights ? " shared" : "") + (workload.is_in_place ? " in place" : "");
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
    for (const ValueId input : anchor->inputs) shapes += " " + to_string(graph.type(input).sizes());
  } else if (!graph.inputs().empty()) {
    shapes = " " + to_string(graph.type(graph.inputs()[0].value).sizes());
  }
  shapes += " ->";
  for (const Port& output : graph.outputs()) shapes += " " + to_string(graph.type(output.value).sizes());
  return fmt::format("{}{}", fmt::join(names, "+"), shapes);
}

int64_t count_flops(const Graph& graph) {
  int64_t total = 0;
  for (const Node& node : graph.nodes()) total += node_flops(graph, node);
  return total;
}

}  // namespace tilewright
