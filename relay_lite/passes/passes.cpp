#include "relay_lite/passes/passes.hpp"

#include <algorithm>
#include <functional>

#include "ir/role.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::passes {
namespace {

bool is_identity(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || node.outputs.size() != 1 ||
      graph.type(node.inputs[0]) != graph.type(node.outputs[0]) || !graph.type(node.inputs[0]).is_bounded()) {
    return false;
  }
  const Op& op = node.op;
  if (const auto* transpose = std::get_if<ops::Transpose>(&op))
    return std::ranges::is_sorted(transpose->permutation);
  return is_any_of<ops::Cast, ops::Reshape, ops::Broadcast, ops::Pad>(op) ||
         (std::holds_alternative<ops::Concat>(op) && node.inputs.size() == 1);
}

}  // namespace

Graph optimize(const Graph& graph, int opt_level, bool for_gpu) {
  Graph result = split_top_k(split_wide_concats(opt_level >= 2 ? chain_concats(graph) : graph));
  if (opt_level >= 1) {
    for (const auto pass : {drop_identities, fold_constants, fold_padding, fold_scales, keep_bytes})
      result = pass(result);
  }
  result = lower_quantization(mark_exact(result));
  const bool launches_are_dear = for_gpu && opt_level >= 3;
  if (launches_are_dear) result = gather_factors(result);
  if (opt_level >= 2) {
    for (const auto pass :
         {invert_divisors, order_resamples, separate_pools, sink_reshapes, sink_transposes, gather_slices})
      result = pass(result);
    result = merge_products(result, launches_are_dear);
  }
  return inline_loop_constants(opt_level >= 1 ? repeat_generators(result) : result);
}

Graph split_wide_concats(const Graph& graph) {
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    const auto* concat = std::get_if<ops::Concat>(&node.op);
    if (concat == nullptr) {
      rewriter.copy(node);
      continue;
    }
    std::vector<ValueId> parts = rewriter.mapped(node.inputs);
    const ValueId first = parts[0];
    std::erase_if(parts, [&](ValueId part) { return rewriter.result.type(part).shape[concat->axis] == 0; });
    if (parts.empty()) parts = {first};
    while (parts.size() > kMostArguments) {
      std::vector<ValueId> joined;
      for (size_t start = 0; start < parts.size(); start += kMostArguments) {
        const auto end = parts.begin() + std::min(start + kMostArguments, parts.size());
        joined.push_back(rewriter.result.add_node(node.op, {parts.begin() + start, end}, node.layers)[0]);
      }
      parts = std::move(joined);
    }
    rewriter.replace(node.outputs[0], rewriter.result.add_node(node.op, parts, node.layers)[0]);
  }
  return rewriter.finish();
}

Graph split_top_k(const Graph& graph) {
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    const auto* top = std::get_if<ops::TopK>(&node.op);
    if (top == nullptr || top->indices_only || node.inputs.size() > 1 ||
        !graph.type(node.inputs[0]).is_bounded()) {
      rewriter.copy(node);
      continue;
    }
    const ValueId data = rewriter.mapped(node.inputs[0]);
    const ValueId indices = rewriter.result.add_node(ops::TopK{top->axis, top->count, top->largest, true},
                                                     {data}, node.layers)[0];
    rewriter.replace(node.outputs[0], rewriter.result.add_node(ops::GatherElements{top->axis, true},
                                                               {data, indices}, node.layers)[0]);
    rewriter.replace(node.outputs[1], indices);
  }
  return rewriter.finish();
}

std::vector<bool> find_generators(const Graph& graph) {
  constexpr int kMostNodes = 8;
  // What it takes to work each value out with no buffer, or 0.
  std::vector<int> nodes(graph.values().size());
  for (const Node& node : graph.nodes()) {
    const ValueId output = node.outputs[0];
    const auto is_free = [&](ValueId input) { return nodes[input] > 0 || graph.value(input).is_literal(); };
    const bool is_number = ir::role_of(graph, node) == ir::Role::Elementwise &&
                           graph.type(output).sizes().product() == 1 &&
                           std::ranges::all_of(node.inputs, is_free);
    if (!node.inputs.empty() && !is_number) continue;
    int count = 1;
    for (const ValueId input : node.inputs) count += nodes[input];
    if (count <= kMostNodes) nodes[output] = count;
  }
  return {nodes.begin(), nodes.end()};
}

Graph repeat_generators(const Graph& graph) {
  const std::vector<bool> is_generated = find_generators(graph);
  Rewriter rewriter(graph);
  const std::function<std::vector<ValueId>(const Node&)> own_inputs = [&](const Node& node) {
    std::vector<ValueId> inputs = rewriter.mapped(node.inputs);
    for (size_t position = 0; position < inputs.size(); ++position) {
      if (!is_generated[node.inputs[position]]) continue;
      const Node& producer = graph.nodes()[graph.value(node.inputs[position]).producer];
      inputs[position] = rewriter.result.add_node(producer.op, own_inputs(producer),
                                                  producer.inputs.empty() ? node.layers : producer.layers)[0];
    }
    return inputs;
  };
  for (const Node& node : graph.nodes()) {
    const std::vector<ValueId> inputs = own_inputs(node);
    const std::vector<ValueId> outputs = rewriter.result.add_node(node.op, inputs, node.layers);
    for (size_t index = 0; index < outputs.size(); ++index)
      rewriter.replace(node.outputs[index], outputs[index]);
  }
  return rewriter.finish();
}

Graph drop_identities(const Graph& graph) {
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    is_identity(graph, node) ? rewriter.replace(node.outputs[0], rewriter.mapped(node.inputs[0]))
                             : rewriter.copy(node);
  }
  return rewriter.finish();
}

Graph fold_padding(const Graph& graph) {
  const auto zero_padding = [&](const Node& node) -> const ops::Pad* {
    const auto* pad = std::get_if<ops::Pad>(&node.op);
    if (pad == nullptr || pad->mode != ops::PadMode::Constant) return nullptr;
    const auto& fill = graph.value(node.inputs[1]).constant;
    const bool spatial = pad->begin[0] + pad->begin[1] + pad->end[0] + pad->end[1] == 0;
    return spatial && fill && fill->to_doubles()[0] == 0 ? pad : nullptr;
  };
  Rewriter rewriter(graph);
  for (Node node : graph.nodes()) {
    auto* conv = std::get_if<ops::Conv>(&node.op);
    const int producer = conv != nullptr ? graph.value(node.inputs[0]).producer : -1;
    if (const ops::Pad* pad = producer < 0 ? nullptr : zero_padding(graph.nodes()[producer])) {
      for (size_t axis = 0; axis < conv->sliding.strides.size(); ++axis) {
        conv->sliding.pads_begin[axis] += pad->begin[axis + 2];
        conv->sliding.pads_end[axis] += pad->end[axis + 2];
      }
      const Node& padding = graph.nodes()[producer];
      node.inputs[0] = padding.inputs[0];
      node.layers.insert(node.layers.end(), padding.layers.begin(), padding.layers.end());
    }
    rewriter.copy(node);
  }
  return rewriter.finish();
}

}  // namespace tilewright::passes
