// The LSTM, which keeps its states from run to run.
#include <algorithm>

#include "relay_lite/import/control_flow.hpp"
#include "relay_lite/import/tflite/call.hpp"

namespace tilewright::importers::tflite {
namespace {

// The inputs come in runs of four, one a gate: input, forget, cell, output.
constexpr size_t kWeights = 1, kRecurrence = 5, kPeepholes = 9, kBiases = 12, kProjection = 16, kHidden = 18,
                 kMemory = 19, kNorms = 20;
/// The intermediate tensors are the four gates before their norms, and then the output before its projection.
constexpr size_t kUnprojected = 4;

Term limited(Term x, double limit) { return limit > 0 ? clip(x, -limit, limit) : x; }

/// `x` as a tensor of that quantisation holds it.
Term held_as(Term x, const std::optional<Quantization>& quantization) {
  return quantization ? dequantize(quantize(x, *quantization), *quantization) : x;
}

/// A quantised LSTM is computed in floats too, but saturates and rounds where TFLite's integers do.
class Lstm {
 public:
  explicit Lstm(const Call& call)
      : call_(call), options_(call.options<schema::UnidirectionalSequenceLSTMOptions>()) {
    if (options_.diagonal()) throw InputError("diagonal recurrence is unsupported");
    if (is_quantized_ && !call.intermediate_quantization(kUnprojected))
      throw InputError("a quantised LSTM needs the scales of its 5 intermediate tensors");
    for (size_t gate = call.has(kWeights) ? 0 : 1; gate < 4; ++gate) {
      // Without a norm, TFLite's integers have the bias in them when they first saturate.
      const Term bias = is_quantized_ && !call.has(kNorms + gate) ? call[kBiases + gate] : Term();
      shares_[gate] = saturated(gate, matmul(call[0], transpose(call[kWeights + gate], {1, 0}), bias));
      recurrences_[gate] = transpose(call[kRecurrence + gate], {1, 0});
    }
    if (call.has(kProjection)) projection_ = transpose(call[kProjection], {1, 0});
  }

  Term run() {
    if (call_.graph().is_nested())
      throw InputError("it has state, and so is unsupported inside a branch or a loop");
    Variables& variables = call_.graph().variables();
    const auto add_state = [&](size_t input) {
      return variables.add(
          call_.name_of(input),
          TensorType::of(DType::Float32, {call_[0].size(1 - time_axis_), call_.stored(input).extent(-1)}));
    };
    const int64_t hidden = add_state(kHidden), memory = add_state(kMemory);
    const Terms results =
        repeat(call_.builder(), call_[0].size(time_axis_), {variables.read(hidden), variables.read(memory)},
               [&](const Size& time, const Terms& before) {
                 hidden_ = before[0];
                 memory_ = before[1];
                 const Term output = step(time);
                 return Terms{output, memory_, output};
               });
    variables.assign(hidden, results[0]);
    variables.assign(memory, results[1]);
    return move_axis(results[2], 0, time_axis_);
  }

 private:
  /// A quantised gate has 16 bits, which reach to 8 unless a norm follows.
  Term saturated(size_t gate, Term x) const {
    if (!is_quantized_) return x;
    const auto own = call_.has(kNorms + gate) ? call_.intermediate_quantization(gate) : std::nullopt;
    return limited(x, own ? fixed_number(own->scale) * 32768 : 8);
  }

  Term total(size_t gate, const Size& time) const {
    Term value =
        saturated(gate, matmul(hidden_, recurrences_[gate]) + step_of(shares_[gate], time_axis_, time));
    if (const size_t peephole = kPeepholes + std::min<size_t>(gate, 2); gate != 2 && call_.has(peephole))
      value = saturated(gate, value + call_[peephole] * memory_);
    if (call_.has(kNorms + gate))
      return normalize(value, {-1}, 1e-8) * call_[kNorms + gate] + call_[kBiases + gate];
    return is_quantized_ ? value : value + call_[kBiases + gate];
  }

  Term step(const Size& time) {
    const auto squashed = [&](Term x) {
      return is_quantized_ ? tanh(x) : activate(x, options_.activation());
    };
    const auto quantized = [&](const std::optional<Quantization>& how) {
      return is_quantized_ ? how : std::nullopt;
    };
    const Term kept = sigmoid(total(1, time));
    const Term admitted = shares_[0] ? sigmoid(total(0, time)) : 1 - kept;
    memory_ = held_as(limited(kept * memory_ + admitted * squashed(total(2, time)), options_.cell_clip()),
                      quantized(call_.quantization(kMemory)));
    Term output = sigmoid(total(3, time)) * squashed(memory_);
    if (is_quantized_) output = held_as(output, call_.intermediate_quantization(kUnprojected));
    if (projection_) {
      output =
          limited(matmul(output, projection_, call_.optional(kProjection + 1)), options_.projection_clip());
      output = held_as(output, quantized(call_.quantization(kHidden)));
    } else if (is_quantized_ && call_.quantization(kHidden)) {
      // TFLite copies the integers, whatever the two scales.
      output = dequantize(quantize(output, *call_.intermediate_quantization(kUnprojected)),
                          *call_.quantization(kHidden));
    }
    return hidden_ = output;
  }

  const Call& call_;
  const schema::UnidirectionalSequenceLSTMOptions& options_;
  bool is_quantized_ = call_.quantization(0).has_value();
  int64_t time_axis_ = options_.time_major() ? 0 : 1;
  Terms shares_ = Terms(4), recurrences_ = Terms(4);
  Term projection_, hidden_, memory_;
};

}  // namespace

Operators recurrent_operators() {
  return {{"UNIDIRECTIONAL_SEQUENCE_LSTM", [](const Call& call) -> Results { return Lstm(call).run(); },
           "Float or int8. Not inside a branch or a loop"}};
}

}  // namespace tilewright::importers::tflite
