#include "relay_lite/quantize/rewrite.hpp"

#include <cmath>
#include <utility>

#include "ops/interpreter.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright::quantize {
namespace {

using ops::BinaryKind;

/// How activations lie in a uint8.
struct Steps {
  explicit Steps(const Interval& range)
      : scale(std::isnormal((range.high - range.low) / 256) ? (range.high - range.low) / UINT8_MAX : 1),
        zero(std::round(-range.low / scale)) {}

  float scale, zero;
};

/// Integers of the result, and the scales that make them real.
struct Scaled {
  ValueId integers;
  Tensor scales;
  std::optional<float> zero;
};

Tensor times(const Tensor& tensor, double factor) {
  return evaluate(ops::Binary{BinaryKind::Mul}, {{tensor, Tensor::filled({tensor.dtype(), {}}, factor)}})[0];
}

class Rewrite {
 public:
  Rewrite(Quantizer& quantizer, const Graph& graph, const std::set<std::string>& kept, bool has_switches)
      : quantizer_(quantizer),
        graph_(graph),
        has_switches_(has_switches),
        layers_(candidates_of(graph, quantizer.mode)),
        readers_(passes::readers_of(graph)),
        rewriter_(graph),
        result_(rewriter_.result) {
    std::erase_if(layers_, [&](const auto& entry) { return kept.contains(entry.second.name); });
    for (auto& [index, layer] : layers_) {
      layer.has_activations &= quantizer.ranges.contains(layer.name);
      if (layer.has_activations) ranges_[graph.nodes()[index].inputs[0]] = quantizer.ranges.at(layer.name);
    }
  }

  Graph run() {
    for (int index = 0; index < std::ssize(graph_.nodes()); ++index) {
      node_ = &graph_.nodes()[index];
      layers_.contains(index) ? replace_layer(layers_[index]) : rewriter_.copy(*node_);
      for (const ValueId output : node_->outputs) store_in_bytes(output);
    }
    Graph result = rewriter_.finish();
    result.origin = graph_.origin;
    result.states = graph_.states;
    return result;
  }

 private:
  ValueId add(const Op& op, const std::vector<ValueId>& inputs) {
    return result_.add_node(op, inputs, node_->layers)[0];
  }
  ValueId scalar(double value, DType dtype) {
    return result_.add_constant(Tensor::filled({dtype, {}}, value));
  }
  ValueId cast(ValueId value, DType to) {
    return result_.type(value).dtype == to ? value : add(ops::Cast{to}, {value});
  }

  ValueId real(const Scaled& scaled, double factor = 1) {
    std::vector<ValueId> inputs = {scaled.integers, result_.add_constant(times(scaled.scales, factor))};
    if (scaled.zero) inputs.push_back(scalar(*scaled.zero, DType::UInt8));
    return add(ops::Dequantize{}, inputs);
  }

  /// The node of the source that gives a value, if nothing else needs that value.
  const Node* sole_source(ValueId value) const {
    const int producer = graph_.value(value).producer;
    return producer >= 0 && readers_[value].size() == 1 ? &graph_.nodes()[producer] : nullptr;
  }

  /// A value of the source times a factor, which goes into the scales and the biases that it is the sum of.
  ValueId multiplied(ValueId value, double factor) {
    if (const auto& constant = graph_.value(value).constant)
      return result_.add_constant(times(constant->cast(DType::Float32), factor));
    const Node* node = sole_source(value);
    if (const auto known = scaled_.find(value);
        known != scaled_.end() && (known->second.zero || node != nullptr))
      return real(known->second, factor);
    const auto* binary = node != nullptr ? std::get_if<ops::Binary>(&node->op) : nullptr;
    if (binary != nullptr && binary->kind == BinaryKind::Add) {
      const std::vector<ValueId> terms = {multiplied(node->inputs[0], factor),
                                          multiplied(node->inputs[1], factor)};
      return result_.add_node(node->op, terms, node->layers)[0];
    }
    return add(ops::Binary{BinaryKind::Mul},
               {cast(rewriter_.mapped(value), DType::Float32), scalar(factor, DType::Float32)});
  }

  /// Whether the node only limits its first input to what saturating keeps it to anyway.
  bool is_implied(const Node& node, const Steps& steps) const {
    const auto* binary = std::get_if<ops::Binary>(&node.op);
    const std::optional<Tensor> limit =
        binary != nullptr ? graph_.value(node.inputs[1]).constant : std::nullopt;
    if (!limit || limit->size() != 1 || graph_.type(node.inputs[0]) != graph_.type(node.outputs[0]))
      return false;
    const double step = limit->to_doubles()[0] / steps.scale + steps.zero;
    return (binary->kind == BinaryKind::Max && step < 0.5) ||
           (binary->kind == BinaryKind::Min && step > UINT8_MAX - 0.5);
  }

  /// Quantises a value of the source as early as it can. With `is_own`, no reader needs it in floats.
  ValueId in_bytes(ValueId value, const Steps& steps, bool is_own) {
    const int producer = graph_.value(value).producer;
    if (is_own && producer >= 0) {
      const Node& node = graph_.nodes()[producer];
      const auto operand = [&](ValueId input) {
        return in_bytes(input, steps, sole_source(input) != nullptr);
      };
      if (is_implied(node, steps)) return operand(node.inputs[0]);
      if (passes::picks_elements(node) || is_any_of<ops::Concat>(node.op)) {
        std::vector<ValueId> parts(node.inputs.size());
        std::ranges::transform(node.inputs, parts.begin(), operand);
        return result_.add_node(node.op, parts, node.layers)[0];
      }
    }
    // From here on it has one reader.
    const std::vector<int> readers = is_own ? std::exchange(readers_[value], {0}) : readers_[value];
    const ValueId scaled = multiplied(value, 1.0 / steps.scale);
    readers_[value] = readers;
    return add(ops::Quantize{}, {scaled, scalar(1, DType::Float32), scalar(steps.zero, DType::UInt8)});
  }

  /// What a convolution reads is stored in 8 bits alone, for all its readers. A transformer's residual stream
  /// would lose too much by that.
  void store_in_bytes(ValueId value) {
    if (!ranges_.contains(value) || has_switches_ || readers_[value].back() < 0) return;
    const auto convolves = [&](int reader) {
      return layers_.contains(reader) && !is_any_of<ops::MatMul>(graph_.nodes()[reader].op);
    };
    const auto stays_float = [&](int reader) {
      return !layers_.contains(reader) &&
             is_any_of<ops::Conv, ops::ConvTranspose, ops::MatMul>(graph_.nodes()[reader].op);
    };
    const bool is_own = readers_[value].size() == 1 || (std::ranges::any_of(readers_[value], convolves) &&
                                                        std::ranges::none_of(readers_[value], stays_float));
    const Steps steps(ranges_[value]);
    bytes_[value] = in_bytes(value, steps, is_own);
    if (!is_own) return;
    scaled_.insert_or_assign(
        value, Scaled{bytes_[value], Tensor::filled({DType::Float32, {}}, steps.scale), steps.zero});
    rewriter_.replace(value, cast(real(scaled_.at(value)), graph_.type(value).dtype));
  }

  ValueId integer_layer(const Rounded& weights) {
    const ValueId input = node_->inputs[0], output = node_->outputs[0];
    const Steps steps(ranges_.at(input));
    if (!bytes_.contains(input)) bytes_[input] = in_bytes(input, steps, false);
    ValueId centred = cast(bytes_[input], DType::Int16);
    if (steps.zero != 0)
      centred = add(ops::Binary{BinaryKind::Sub}, {centred, scalar(steps.zero, DType::Int16)});
    Shape channels = weights.scales.shape();
    if (is_any_of<ops::Conv>(node_->op)) std::swap(channels[0], channels[1]);
    const Scaled sums{add(node_->op, {centred, result_.add_constant(weights.integers.cast(DType::Int16))}),
                      times(weights.scales.reshaped(channels), steps.scale)};
    if (!has_switches_) scaled_.emplace(output, sums);
    return cast(real(sums), graph_.type(output).dtype);
  }

  std::vector<ValueId> quantized_layer(const Candidate& layer) {
    Op op = node_->op;
    std::vector<ValueId> inputs = rewriter_.mapped(node_->inputs);
    if (auto* loop = std::get_if<ops::Loop>(&op)) {
      Quantizer inner(quantizer_.mode == Mode::Int8 ? Mode::W8 : quantizer_.mode, {});
      loop->body = std::make_shared<const Graph>(inner.quantized(prepared(*loop->body), {}));
    } else {
      const Tensor& weights = graph_.value(node_->inputs[layer.input]).constant.value();
      const Rounded& rounded = quantizer_.rounded(weights, layer);
      if (layer.has_activations) return {integer_layer(rounded)};
      if (auto* product = std::get_if<ops::MatMul>(&op)) product->coarse = quantizer_.mode == Mode::W4A8;
      inputs[layer.input] =
          add(ops::Dequantize{},
              {result_.add_constant(rounded.integers),
               result_.add_constant(rounded.scales.cast(weights.dtype())), scalar(0, DType::Int8)});
    }
    return result_.add_node(op, inputs, node_->layers);
  }

  void replace_layer(const Candidate& layer) {
    std::vector<ValueId> outputs = quantized_layer(layer);
    if (has_switches_) {
      if (!switches_.contains(layer.name))
        switches_[layer.name] = result_.add_input(Quantizer::switch_name(layer.name), {DType::Bool, {}});
      const std::vector<ValueId> floats =
          result_.add_node(node_->op, rewriter_.mapped(node_->inputs), node_->layers);
      for (size_t index = 0; index < outputs.size(); ++index)
        outputs[index] = add(ops::Select{}, {switches_[layer.name], outputs[index], floats[index]});
    }
    for (size_t index = 0; index < outputs.size(); ++index)
      rewriter_.replace(node_->outputs[index], outputs[index]);
  }

  Quantizer& quantizer_;
  const Graph& graph_;
  bool has_switches_;
  std::map<int, Candidate> layers_;
  std::vector<std::vector<int>> readers_;
  passes::Rewriter rewriter_;
  Graph& result_;
  const Node* node_ = nullptr;
  // These are by value of the source.
  std::map<ValueId, Interval> ranges_;
  std::map<ValueId, ValueId> bytes_;
  std::map<ValueId, Scaled> scaled_;
  std::map<std::string, ValueId> switches_;
};

}  // namespace

Graph Quantizer::quantized(const Graph& graph, const std::set<std::string>& kept) {
  Graph result = Rewrite(*this, graph, kept, false).run();
  for (const Graph& entry : graph.other_entries) result.other_entries.push_back(quantized(entry, kept));
  return result;
}

Graph Quantizer::with_switches(const Graph& graph) { return Rewrite(*this, graph, {}, true).run(); }

const Rounded& Quantizer::rounded(const Tensor& weights, const Candidate& layer) {
  const auto key = std::tuple(weights.bytes().data(), weights.shape(), layer.block, layer.bits);
  if (!rounded_.contains(key))
    rounded_[key] = {weights, round_weights(weights, layer.block, layer.bits, !layer.has_activations)};
  return rounded_[key].second;
}

}  // namespace tilewright::quantize
