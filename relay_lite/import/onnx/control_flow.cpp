// Branches and loops. Wherever it can, the importer turns them into straight graphs, which run as kernels.
#include <algorithm>

#include "ops/shape_rules.hpp"
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

// A loop that would grow past either of these stays a loop.
constexpr int64_t kMostUnrolledTrips = 4096;
constexpr int64_t kMostUnrolledNodes = 20'000;

ValueId next_value(const GraphBuilder& builder) {
  return static_cast<ValueId>(builder.graph().values().size());
}

bool is_true(const Tensor& flag) { return flag.to_integers()[0] != 0; }

Terms tensors_of(const Items& items) {
  Terms terms;
  for (const Item& item : items) {
    if (!item.tensor)
      throw InputError("a sequence or an optional cannot pass through control flow that depends on the data");
    terms.push_back(item.tensor);
  }
  return terms;
}

Terms joined(Terms front, const Terms& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// What computing some values takes, since the value numbered `first` was added.
struct Region {
  std::set<int> nodes;
  /// The older values that it reads, constants aside.
  Terms captures;
};

Region region_of(GraphBuilder& builder, const Terms& results, ValueId first) {
  const Graph& graph = builder.graph();
  Region region;
  std::set<ValueId> seen;
  std::vector<ValueId> pending(results.size());
  std::ranges::transform(results, pending.begin(), &Term::id);
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (graph.value(id).constant || !seen.insert(id).second) continue;
    if (id < first) {
      region.captures.emplace_back(builder, id);
    } else if (const int producer = graph.value(id).producer; producer >= 0) {
      region.nodes.insert(producer);
      pending.insert(pending.end(), graph.nodes()[producer].inputs.begin(),
                     graph.nodes()[producer].inputs.end());
    }
  }
  return region;
}

std::shared_ptr<const Graph> subgraph(const GraphBuilder& builder, const Terms& inputs,
                                      const Terms& outputs) {
  const auto ports = [](const Terms& terms) {
    std::vector<Port> list;
    for (const Term& term : terms) list.push_back({"", term.id()});
    return list;
  };
  return std::make_shared<const Graph>(extract(builder.graph(), ports(inputs), ports(outputs)));
}

/// Whether running a node for a branch that is not taken can do no harm: it cannot fail, whatever the data.
bool is_harmless(const Graph& graph, const Node& node) {
  const auto has_static_shape = [&](ValueId id) { return is_static(graph.type(id).shape); };
  if (!std::ranges::all_of(node.inputs, has_static_shape) ||
      !std::ranges::all_of(node.outputs, has_static_shape))
    return false;
  if (std::holds_alternative<ops::Gather>(node.op)) return graph.value(node.inputs[1]).constant.has_value();
  // Op lists the primitives that never index by data first.
  return node.op.index() <= Op(ops::Broadcast{}).index();
}

/// Computes both branches and selects, if that is possible.
std::optional<Terms> selected(Term condition, const Items& chosen, const Items& others, ValueId first) {
  const auto same_type = [](const Item& a, const Item& b) {
    return a.tensor && b.tensor && a.tensor.type() == b.tensor.type() && is_static(a.tensor.shape());
  };
  if (!std::ranges::equal(chosen, others, same_type)) return std::nullopt;
  GraphBuilder& builder = condition.builder();
  for (const int index : region_of(builder, joined(tensors_of(chosen), tensors_of(others)), first).nodes) {
    if (!is_harmless(builder.graph(), builder.graph().nodes()[index])) return std::nullopt;
  }
  Terms results;
  for (size_t index = 0; index < chosen.size(); ++index)
    results.push_back(select(condition, chosen[index].tensor, others[index].tensor));
  return results;
}

Outputs convert_if(const Call& call) {
  GraphBuilder& builder = call.builder();
  const Term condition = reshape(call[0], {});
  const auto run = [&](bool taken) {
    return call.scope().run_subgraph(call.graph(taken ? "then_branch" : "else_branch"), {});
  };
  if (condition.constant()) return run(is_true(*condition.constant()));

  const ValueId first = next_value(builder);
  Items chosen, others;
  try {
    chosen = run(true);
    others = run(false);
  } catch (const InputError&) {
    // A branch may be meant for other shapes, as when a sample rate picks one of two networks.
    if (const std::optional<Tensor> fixed = builder.fix(condition)) return run(is_true(*fixed));
    throw;
  }
  if (const std::optional<Terms> results = selected(condition, chosen, others, first)) return *results;
  if (const std::optional<Tensor> fixed = builder.fix(condition)) return is_true(*fixed) ? chosen : others;
  const Terms captures = region_of(builder, joined(tensors_of(chosen), tensors_of(others)), first).captures;
  const ops::If op = {subgraph(builder, captures, tensors_of(chosen)),
                      subgraph(builder, captures, tensors_of(others))};
  return builder.add_node(op, joined({condition}, captures));
}

class LoopConverter {
 public:
  explicit LoopConverter(const Call& call)
      : call_(call), builder_(call.builder()), body_(call.graph("body")), initial_(call.items()) {
    initial_.erase(initial_.begin(), initial_.begin() + std::min<int64_t>(2, std::ssize(initial_)));
    if (body_.inputs.size() != initial_.size() + 2 || body_.outputs.size() <= initial_.size())
      throw InputError("the body does not carry {} values", initial_.size());
  }

  /// Empty if the number of trips depends on the data, or is 0 or large.
  std::optional<Items> unrolled() const {
    const std::optional<int64_t> trips = known(trip_limit());
    if (!trips || *trips < 1 || known(first_condition()).value_or(0) == 0) return std::nullopt;
    const ValueId first = next_value(builder_);
    Items carried = initial_;
    std::vector<Terms> results(result_count());
    for (int64_t iteration = 0; iteration < *trips; ++iteration) {
      if (iteration == kMostUnrolledTrips || next_value(builder_) - first > kMostUnrolledNodes)
        return std::nullopt;
      const Items outputs = step(builder_.scalar(static_cast<double>(iteration), DType::Int64), carried);
      std::copy_n(outputs.begin() + 1, carried.size(), carried.begin());
      for (size_t index = 0; index < results.size(); ++index)
        results[index].push_back(outputs[1 + carried.size() + index].tensor);
      const std::optional<Tensor> going = outputs[0].tensor.constant();
      if (!going) return std::nullopt;
      if (!is_true(*going)) break;
    }
    for (const Terms& parts : results) carried.emplace_back(stack(parts, 0));
    return carried;
  }

  /// Converts the body for wider and wider carried types, until it gives what it takes.
  Terms kept() const {
    const Terms initial = tensors_of(initial_);
    std::vector<TensorType> types(initial.size());
    std::ranges::transform(initial, types.begin(), &Term::type);
    while (true) {
      const ValueId first = next_value(builder_);
      Terms parameters = {builder_.parameter({DType::Int64, {}})};
      for (const TensorType& type : types) parameters.push_back(builder_.parameter(type));
      const Terms outputs = tensors_of(step(parameters[0], Items(parameters.begin() + 1, parameters.end())));
      const std::vector<TensorType> before = types;
      for (size_t index = 0; index < types.size(); ++index)
        types[index] = common_type(types[index], outputs[index + 1].type());
      if (types != before) continue;
      const Terms captures = region_of(builder_, outputs, first).captures;
      const ops::Loop op = {subgraph(builder_, joined(parameters, captures), outputs), std::ssize(initial)};
      return builder_.add_node(op, joined(joined({trip_limit(), first_condition()}, initial), captures));
    }
  }

 private:
  size_t result_count() const { return body_.outputs.size() - 1 - initial_.size(); }
  Term always() const { return builder_.scalar(1, DType::Bool); }
  Term trip_limit() const { return reshape(call_.optional(0) ? call_[0] : builder_.integers({kEnd}), {}); }
  Term first_condition() const { return call_.optional(1) ? reshape(call_[1], {}) : always(); }

  /// The number of trips decides a shape only if there are results to stack.
  std::optional<int64_t> known(Term scalar) const {
    const std::optional<Tensor> value = result_count() > 0 ? builder_.fix(scalar) : scalar.constant();
    return value ? std::optional(value->to_integers()[0]) : std::nullopt;
  }

  /// A loop with a trip count and no condition ignores the one that its body computes.
  Items step(Term iteration, const Items& carried) const {
    Items arguments = {iteration, always()};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    Items outputs = call_.scope().run_subgraph(body_, arguments);
    outputs[0] = call_.optional(1) || !call_.optional(0) ? reshape(outputs[0].tensor, {}) : always();
    return outputs;
  }

  const Call& call_;
  GraphBuilder& builder_;
  const GraphDef& body_;
  Items initial_;
};

Outputs convert_loop(const Call& call) {
  const LoopConverter loop(call);
  if (const std::optional<Items> outputs = loop.unrolled()) return *outputs;
  return loop.kept();
}

/// `operands` are the initial states, then the tensors to scan.
Terms scan(const Call& call, const Terms& operands) {
  const GraphDef& body = call.graph("body");
  const int64_t scanned = call.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(operands) ||
      std::ssize(body.outputs) < std::ssize(operands) - scanned)
    throw InputError("the body does not suit {} inputs of which {} are scanned", operands.size(), scanned);
  const size_t states = operands.size() - scanned;
  const auto entry = [&](std::string_view name, size_t index) {
    const Integers values = call.integers(name);
    return index < values.size() ? values[index] : 0;
  };
  const int64_t length = operands[states].extent(entry("scan_input_axes", 0));
  for (size_t index = 1; index < static_cast<size_t>(scanned); ++index) {
    if (const int64_t other = operands[states + index].extent(entry("scan_input_axes", index));
        other != length)
      throw InputError("the scanned inputs have the lengths {} and {}", length, other);
  }
  check_node_count(length * body.nodes.size());
  Items arguments(operands.begin(), operands.end());
  std::vector<Terms> results(body.outputs.size() - states);
  for (int64_t step = 0; step < length; ++step) {
    for (size_t index = 0; index < static_cast<size_t>(scanned); ++index) {
      const bool backwards = entry(call.opset() < 9 ? "directions" : "scan_input_directions", index) != 0;
      arguments[states + index] = pick(operands[states + index], entry("scan_input_axes", index),
                                       backwards ? length - 1 - step : step);
    }
    const Items outputs = call.scope().run_subgraph(body, arguments);
    std::copy_n(outputs.begin(), states, arguments.begin());
    for (size_t index = 0; index < results.size(); ++index)
      results[index].push_back(outputs[states + index].tensor);
  }
  Terms outputs = tensors_of(Items(arguments.begin(), arguments.begin() + states));
  for (size_t index = 0; index < results.size(); ++index) {
    if (entry("scan_output_directions", index) != 0) std::ranges::reverse(results[index]);
    outputs.push_back(stack(results[index], entry("scan_output_axes", index)));
  }
  return outputs;
}

/// Opset 8 scans each item of a batch.
Outputs convert_scan(const Call& call) {
  if (call.opset() >= 9) return scan(call, call.inputs());
  if (call.optional(0)) throw InputError("the input sequence_lens is unsupported");
  check_node_count(call[1].extent(0));
  std::vector<Terms> items(call.graph("body").outputs.size());
  for (int64_t batch = 0; batch < call[1].extent(0); ++batch) {
    Terms operands = call.inputs(1);
    for (Term& operand : operands) operand = pick(operand, 0, batch);
    const Terms outputs = scan(call, operands);
    for (size_t index = 0; index < outputs.size(); ++index) items[index].push_back(outputs[index]);
  }
  Terms outputs;
  for (const Terms& parts : items) outputs.push_back(stack(parts, 0));
  return outputs;
}

}  // namespace

Operators control_flow_operators() {
  return {
      {"If", convert_if,
       "Runs on the reference if the data decides between branches that differ in shape or index by data"},
      {"Loop", convert_loop,
       "Unrolled if the number of trips is known and small; otherwise runs on the reference"},
      {"Scan", convert_scan, "Unrolled"},
  };
}

}  // namespace tilewright::importers::onnx
