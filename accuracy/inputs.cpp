#include "accuracy/inputs.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>
#include <random>

#include "core/error.hpp"
#include "core/metrics.hpp"
#include "ops/interpreter.hpp"
#include "ops/live_sizes.hpp"
#include "ops/size_samples.hpp"

namespace tilewright {
namespace {

constexpr int64_t kNoBound = std::numeric_limits<int64_t>::max();
constexpr int64_t kPlainIntegers = 10;

/// How many values a node's second input may take, if it holds indices.
int64_t index_bound(const Graph& graph, const Node& node, const SizeValues& sizes) {
  if (node.inputs.size() < 2) return kNoBound;
  const Shape data = graph.type(node.inputs[0]).at(sizes).shape;
  const auto least_extent = [&](int64_t first) {
    const int64_t count = graph.type(node.inputs[1]).shape.back();
    return count > 0 ? *std::min_element(data.begin() + first, data.begin() + first + count) : kNoBound;
  };
  if (const auto* op = std::get_if<ops::Gather>(&node.op)) return data[op->axis];
  if (const auto* op = std::get_if<ops::GatherElements>(&node.op)) return data[op->axis];
  if (const auto* op = std::get_if<ops::ScatterElements>(&node.op)) return data[op->axis];
  if (const auto* op = std::get_if<ops::Resample>(&node.op)) return data[op->axis];
  if (const auto* op = std::get_if<ops::GatherND>(&node.op)) return least_extent(op->batch_axes);
  if (std::holds_alternative<ops::ScatterND>(node.op)) return least_extent(0);
  return kNoBound;
}

/// For each value, the extent of the shortest axis that it indexes. After arithmetic nothing is known of an
/// index, and its sources get a bound of 1: zero is the likeliest value to be valid.
std::vector<int64_t> index_bounds(const Graph& graph, const SizeValues& sizes) {
  std::vector<int64_t> bounds(graph.values().size(), kNoBound);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    int64_t inherited = kNoBound;
    for (const ValueId output : node->outputs) inherited = std::min(inherited, bounds[output]);
    if (inherited != kNoBound && std::holds_alternative<ops::Binary>(node->op)) inherited = 1;
    for (const ValueId input : node->inputs) {
      if (!is_float(graph.type(input).dtype)) bounds[input] = std::min(bounds[input], inherited);
    }
    if (const int64_t bound = index_bound(graph, *node, sizes); bound != kNoBound)
      bounds[node->inputs[1]] = std::min(bounds[node->inputs[1]], std::max<int64_t>(bound, 1));
  }
  return bounds;
}

/// For each value, whether it can become part of an exponent without passing through a layer or a table.
std::vector<bool> shifts_exponents(const Graph& graph) {
  std::vector<bool> shifts(graph.values().size());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const Op& op = node->op;
    const auto* unary = std::get_if<ops::Unary>(&op);
    const auto* binary = std::get_if<ops::Binary>(&op);
    // A length is compared with positions, and a mask only with one number.
    const auto is_scalar = [&](ValueId input) { return graph.value(input).is_literal(); };
    if (binary != nullptr && binary->kind >= ops::BinaryKind::Equal &&
        std::ranges::none_of(node->inputs, is_scalar))
      continue;
    const bool starts =
        is_any_of<ops::Softmax>(op) || (unary != nullptr && unary->kind == ops::UnaryKind::Exp);
    if (!starts && (!shifts[node->outputs[0]] ||
                    is_any_of<ops::Conv, ops::ConvTranspose, ops::MatMul, ops::Normalize>(op)))
      continue;
    const bool gathers = is_any_of<ops::Gather, ops::GatherElements, ops::GatherND>(op);
    for (const ValueId input : std::span(node->inputs).first(gathers ? 1 : node->inputs.size()))
      shifts[input] = true;
  }
  return shifts;
}

/// Narrow integers are quantised values, and floats are data, unless their name says otherwise.
bool is_mask(const Port& port, const TensorType& type, bool shifts_an_exponent) {
  std::string name = port.name;
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const bool holds_flags = type.dtype == DType::Bool || (!is_float(type.dtype) && size_of(type.dtype) >= 4);
  return type.rank() > 0 && (name.find("mask") != std::string::npos || (holds_flags && shifts_an_exponent));
}

/// Whichever of 0 and 1 means padding, a row of two or more is never all padding.
Tensor padded_mask(const TensorType& type) {
  Tensor mask({DType::Int64, type.shape});
  const int64_t length = type.shape.back(), kept = std::max<int64_t>(length * 3 / 4, 1);
  int64_t position = 0;
  for (int64_t& value : mask.values<int64_t>()) value = position++ % length < kept ? 1 : 0;
  return mask.cast(type.dtype);
}

/// Roots and logarithms want positive floats. Wide integers become `integer`, if that is given.
TensorMap tamed(const Graph& graph, TensorMap inputs, std::optional<double> integer) {
  for (const Port& port : graph.given_inputs()) {
    if (port.fixed) continue;
    Tensor& tensor = inputs.at(port.name);
    if (is_float(tensor.dtype())) {
      tensor = evaluate(ops::Unary{ops::UnaryKind::Abs}, {&tensor, 1}).front();
    } else if (integer && (size_of(tensor.dtype()) > 1 || tensor.dtype() == DType::Bool)) {
      tensor = Tensor::filled(tensor.type(), *integer);
    }
  }
  return inputs;
}

// The standard's distributions differ between libraries, so the generator's bits are used as they come.
Tensor draw(const TensorType& type, int64_t bound, std::mt19937_64& random) {
  if (is_float(type.dtype)) {
    Tensor tensor({DType::Float32, type.shape});
    for (float& value : tensor.values<float>()) value = static_cast<float>(random() >> 40U) * 0x1p-23F - 1;
    return tensor.cast(type.dtype);
  }
  const int64_t all = type.dtype == DType::Bool ? 2 : size_of(type.dtype) == 1 ? 256 : kPlainIntegers;
  Tensor tensor({DType::Int64, type.shape});
  for (int64_t& value : tensor.values<int64_t>())
    value = static_cast<int64_t>(random() % (bound == kNoBound ? all : bound));
  return tensor.cast(type.dtype);
}

/// `position` keeps symbols of one range apart.
int64_t value_at(Reach reach, const Symbol& symbol, int64_t position) {
  if (reach == Reach::Least || reach == Reach::Most)
    return reach == Reach::Least ? symbol.least : symbol.most;
  const double middle =
      std::sqrt(static_cast<double>(std::max<int64_t>(symbol.least, 1)) * static_cast<double>(symbol.most));
  const int64_t wanted = reach == Reach::Small ? symbol.least + 1 : static_cast<int64_t>(1.5 * middle);
  return std::clamp((wanted | 1) + 2 * (position % 3), symbol.least, symbol.most);
}

/// `held` has the states' sizes. The symbols of other states alone stay at their lower ends.
std::optional<SizeValues> sample(const SizeSampler& sampler, std::span<const TensorType> given,
                                 std::span<const TensorType> states, Reach reach, SizeValues held) {
  std::vector<Symbol> free, kept;
  for (const auto& [types, symbols] : {std::pair(given, &free), std::pair(states, &kept)}) {
    for (const TensorType& type : types) {
      for (const Size& size : type.live) size.list_symbols(*symbols);
    }
  }
  SizeValues wanted;
  for (const Symbol& symbol : free) wanted.emplace(symbol.name, value_at(reach, symbol, std::ssize(wanted)));
  for (const Symbol& symbol : kept) {
    if (!wanted.contains(symbol.name)) held.emplace(symbol.name, symbol.least);
  }
  std::optional<SizeValues> values = sampler.near(wanted, held);
  // A run finds the others itself.
  if (values)
    std::erase_if(*values, [&](const auto& value) {
      return !wanted.contains(value.first) && !held.contains(value.first);
    });
  return values;
}

SizeValues or_middling(const Graph& graph, const SizeValues& sizes) {
  if (!sizes.empty() || std::ranges::all_of(graph.inputs(), [&](const Port& port) {
        return graph.type(port.value).live.empty();
      }))
    return sizes;
  for (const Reach reach : {Reach::Middling, Reach::Least}) {
    if (const std::optional<SizeValues> found = sizes_for(graph, reach)) return *found;
  }
  throw InputError("no sizes were found that suit both the model and its ranges");
}

}  // namespace

std::optional<SizeValues> sizes_for(const Graph& graph, Reach reach, const TensorMap& states) {
  std::vector<TensorType> given, kept;
  for (const Port& port : graph.given_inputs()) given.push_back(graph.type(port.value));
  SizeReader reader;
  for (const State& state : graph.states) {
    kept.push_back(input_type(graph, state.input));
    if (states.contains(state.input)) reader.read(state.name, kept.back(), states.at(state.input).type());
  }
  return sample(SizeSampler(graph), given, kept, reach, reader.values);
}

TensorMap seeded_inputs(const Graph& graph, uint64_t seed, const SizeValues& given_sizes) {
  const SizeValues sizes = or_middling(graph, given_sizes);
  std::mt19937_64 random(seed);
  const std::vector<int64_t> bounds = index_bounds(graph, sizes);
  const std::vector<bool> shifts = shifts_exponents(graph);
  TensorMap inputs;
  for (const Port& port : graph.given_inputs()) {
    const TensorType type = graph.type(port.value).at(sizes);
    const int64_t bound = bounds[port.value];
    const bool masks = bound == kNoBound && is_mask(port, type, shifts[port.value]);
    inputs[port.name] = port.fixed ? *port.fixed : masks ? padded_mask(type) : draw(type, bound, random);
  }
  return inputs;
}

Example seeded_example(const Graph& graph, uint64_t seed, const SizeValues& sizes, const TensorMap& states) {
  TensorMap drawn = seeded_inputs(graph, seed, sizes);
  drawn.insert(states.begin(), states.end());
  std::optional<Example> best;
  double best_share = -1;
  std::exception_ptr refusal;
  for (int attempt = 0; attempt < 4 && best_share < 1; ++attempt) {
    Example example{attempt == 0
                        ? drawn
                        : tamed(graph, drawn, attempt == 1 ? std::nullopt : std::optional(3.0 - attempt))};
    try {
      example.outputs = interpret(graph, example.inputs, sizes);
    } catch (const InputError&) {
      if (!refusal) refusal = std::current_exception();
      continue;
    }
    double share = 1;
    for (const auto& [name, output] : example.outputs) share = std::min(share, finite_share(output));
    // Inputs that are all alike test little, so they serve only where nothing else does.
    if (share > best_share && (attempt < 2 || best_share <= 0)) {
      best = std::move(example);
      best_share = share;
    }
    if (attempt >= 1 && best_share > 0) break;
  }
  if (!best) std::rethrow_exception(refusal);
  return *std::move(best);
}

TensorMap seeded_inputs(const Entry& entry, uint64_t seed, const std::map<std::string, Shape>& shapes) {
  SizeReader reader;
  std::vector<TensorType> given, kept;
  for (const NamedView& port : entry.inputs) given.push_back(port.view.type);
  for (const auto& [name, shape] : shapes) {
    const auto port = std::ranges::find(entry.inputs, name, &NamedView::name);
    if (port == entry.inputs.end()) throw InputError("the model has no input \"{}\"", name);
    reader.read(fmt::format("input \"{}\"", name), port->view.type, {port->view.type.dtype, shape});
  }
  for (const StateUse& use : entry.state_uses) kept.push_back(use.before);
  const std::optional<SizeValues> sizes =
      sample(SizeSampler(given, entry.rules), given, kept, Reach::Middling, reader.values);
  if (!sizes) throw InputError("no sizes were found that suit the model: give it inputs with --input");
  std::mt19937_64 random(seed);
  TensorMap inputs;
  for (const NamedView& port : entry.inputs) {
    const TensorType type = port.view.type.at(*sizes);
    inputs[port.name] =
        port.fixed ? *port.fixed : draw(type, size_of(type.dtype) == 1 ? kNoBound : 1, random);
  }
  return inputs;
}

}  // namespace tilewright
