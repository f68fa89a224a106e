// Branches and loops. Wherever it can, the importer gives them a form that runs as kernels.
#include <algorithm>
#include <utility>

#include "relay_lite/import/control_flow.hpp"
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

// A loop that would grow past either of these stays a loop.
constexpr int64_t kMostUnrolledTrips = 4096;
constexpr int64_t kMostUnrolledNodes = 20'000;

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
  const auto is_tensor = [](const Item& item) { return static_cast<bool>(item.tensor); };
  if (std::ranges::all_of(chosen, is_tensor) && std::ranges::all_of(others, is_tensor)) {
    if (const auto results = select_branch(condition, tensors_of(chosen), tensors_of(others), first))
      return *results;
  }
  if (const std::optional<Tensor> fixed = builder.fix(condition)) return is_true(*fixed) ? chosen : others;
  return keep_branches(condition, tensors_of(chosen), tensors_of(others), first);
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

  std::optional<Terms> planned() const {
    if (std::ranges::any_of(initial_, [](const Item& item) { return !item.tensor; })) return std::nullopt;
    const std::optional<int64_t> trips = known(trip_limit());
    return plan_loop(trips ? builder_.number(*trips) : trip_limit(), first_condition(), tensors_of(initial_),
                     on_tensors());
  }

  Terms kept() const {
    return keep_loop(trip_limit(), first_condition(), tensors_of(initial_), on_tensors());
  }

 private:
  LoopBody on_tensors() const {
    return [this](Term iteration, const Terms& carried) {
      return tensors_of(step(iteration, {carried.begin(), carried.end()}));
    };
  }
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
  if (const std::optional<Terms> outputs = loop.planned()) return *outputs;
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
  const Size length = operands[states].size(entry("scan_input_axes", 0));
  Terms inputs(operands.begin() + states, operands.end());
  for (size_t index = 0; index < inputs.size(); ++index) {
    Sizes shape = inputs[index].sizes();
    const Size other = std::exchange(shape[inputs[index].axis(entry("scan_input_axes", index))], length);
    if ((other - length).is_fixed() && other != length)
      throw InputError("the scanned inputs have the lengths {} and {}", to_string(length), to_string(other));
    // A run refuses other lengths here.
    if (shape.is_known()) inputs[index] = reshape(inputs[index], shape);
  }
  Terms outputs = repeat(call.builder(), length, {operands.begin(), operands.begin() + states},
                         [&](const Size& step, const Terms& carried) {
                           Items arguments(carried.begin(), carried.end());
                           for (size_t index = 0; index < inputs.size(); ++index) {
                             const bool backwards =
                                 entry(call.opset() < 9 ? "directions" : "scan_input_directions", index) != 0;
                             arguments.emplace_back(step_of(inputs[index], entry("scan_input_axes", index),
                                                            backwards ? length - 1 - step : step));
                           }
                           return tensors_of(call.scope().run_subgraph(body, arguments));
                         });
  for (size_t index = 0; states + index < outputs.size(); ++index) {
    Term& result = outputs[states + index];
    result = move_axis(entry("scan_output_directions", index) != 0 ? reverse(result, 0) : result, 0,
                       entry("scan_output_axes", index));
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
       "If what it carries changes shape, or it stacks results with no limit on its trips, it is unrolled or "
       "runs on the reference"},
      {"Scan", convert_scan},
  };
}

}  // namespace tilewright::importers::onnx
