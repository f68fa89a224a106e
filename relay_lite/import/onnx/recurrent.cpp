// RNN, GRU and LSTM.
#include <algorithm>

#include "relay_lite/import/control_flow.hpp"
#include "relay_lite/import/onnx/activations.hpp"
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

/// Each activation that has parameters takes the next ones from the node's two lists.
class ActivationReader {
 public:
  explicit ActivationReader(const Call& call)
      : alphas_(call.numbers("activation_alpha")), betas_(call.numbers("activation_beta")) {}

  Activation read(const std::string& name) {
    return named_activation(name, std::bind_front(next, std::ref(alphas_)),
                            std::bind_front(next, std::ref(betas_)));
  }

 private:
  static double next(std::vector<double>& values, double otherwise) {
    if (values.empty()) return otherwise;
    const double value = values.front();
    values.erase(values.begin());
    return value;
  }

  std::vector<double> alphas_, betas_;
};

/// One direction's parameters.
struct Cell {
  const Call& call;
  /// [hidden, gates * hidden] and [gates * hidden].
  Term recurrence, recurrent_bias;
  Term peepholes;
  std::vector<Activation> activations;

  Term gate(size_t activation, Term x) const {
    return activations[activation](call.has("clip") ? clip(x, -call.number("clip"), call.number("clip")) : x);
  }
};

/// Each maps the input's share of the gates and the states (hidden first) to the next states.
using Step = Terms(const Cell& cell, Term input, const Terms& states);

Terms rnn_step(const Cell& cell, Term input, const Terms& states) {
  return {cell.gate(0, input + matmul(states[0], cell.recurrence, cell.recurrent_bias))};
}

Terms gru_step(const Cell& cell, Term input, const Terms& states) {
  const Term hidden = states[0];
  const int64_t size = hidden.extent(1);
  const bool reset_last = cell.call.flag("linear_before_reset");
  const Terms shares = split_evenly(input, 1, 3);
  const auto product = [&](Term x, int64_t first, int64_t last) {
    return matmul(x, slice(cell.recurrence, 1, first * size, last * size),
                  cell.recurrent_bias ? slice(cell.recurrent_bias, 0, first * size, last * size) : Term());
  };
  const Terms recurrent = split_evenly(product(hidden, 0, reset_last ? 3 : 2), 1, reset_last ? 3 : 2);
  const Term update = cell.gate(0, shares[0] + recurrent[0]);
  const Term reset = cell.gate(0, shares[1] + recurrent[1]);
  const Term candidate =
      cell.gate(1, shares[2] + (reset_last ? reset * recurrent[2] : product(reset * hidden, 2, 3)));
  return {(1 - update) * candidate + update * hidden};
}

/// The gates are in the order input, output, forget, cell.
Terms lstm_step(const Cell& cell, Term input, const Terms& states) {
  const Terms sums = split_evenly(matmul(states[0], cell.recurrence, cell.recurrent_bias) + input, 1, 4);
  const auto gate = [&](size_t index, Term memory) {
    return cell.gate(
        0, cell.peepholes ? sums[index] + split_evenly(cell.peepholes, 0, 3)[index] * memory : sums[index]);
  };
  const Term admitted = gate(0, states[1]);
  const Term kept = cell.call.flag("input_forget") ? 1 - admitted : gate(2, states[1]);
  const Term memory = kept * states[1] + admitted * cell.gate(1, sums[3]);
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

/// One direction: gives its hidden states [time, batch, hidden], then its last states.
Terms recur(const Cell& cell, Step* step, Term inputs, const Terms& initial, bool backwards) {
  GraphBuilder& builder = inputs.builder();
  const Size length = inputs.size(0);
  const Term lengths = cell.call.optional(4);
  const bool has_ends =
      lengths && !is_all(less_equal(builder.number(length, lengths.dtype()), lengths), true);
  Terms states = repeat(builder, length, initial, [&](const Size& trip, const Terms& before) {
    const Size time = backwards ? length - 1 - trip : trip;
    Terms next = step(cell, step_of(inputs, 0, time), before);
    next.push_back(next[0]);
    if (!has_ends) return next;
    const Term running = unsqueeze(less(builder.number(time, lengths.dtype()), lengths), {1});
    for (size_t index = 0; index < before.size(); ++index)
      next[index] = select(running, next[index], before[index]);
    next.back() = select(running, next.back(), 0);
    return next;
  });
  const Term history = backwards ? reverse(states.back(), 0) : states.back();
  states.pop_back();
  // As in ONNX Runtime, an empty sequence ends in zeros, and not in its initial state.
  const Term is_empty = lengths ? unsqueeze(less_equal(lengths, 0), {1}) : Term();
  if (is_empty && !is_all(is_empty, false)) {
    for (Term& state : states) state = select(is_empty, 0, state);
  }
  states.insert(states.begin(), history);
  return states;
}

Terms convert_recurrent(const Call& call, Step* step, size_t state_count,
                        const std::vector<std::string>& usual_activations) {
  const bool batch_first = call.flag("layout");
  const auto swapped = [&](Term term) { return batch_first ? move_axis(term, 0, 1) : term; };
  const Term x = swapped(call[0]);
  const size_t direction = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == 2 ? 2 : 1;
  const int64_t size = call[2].extent(-1);
  if (x.rank() != 3 || call[1].rank() != 3 || call[2].rank() != 3 || call[1].extent(0) != directions ||
      call.integer("hidden_size", size) != size)
    throw InputError("the weights {} and {} do not suit the input {} and the attributes",
                     to_string(call[1].shape()), to_string(call[2].shape()), to_string(call[0].shape()));
  const std::vector<std::string> names = call.texts("activations");
  if (!names.empty() && names.size() < directions * usual_activations.size())
    throw InputError("expected {} activations, got {}", directions * usual_activations.size(), names.size());

  ActivationReader reader(call);
  std::vector<Terms> parts(1 + state_count);
  for (int64_t way = 0; way < directions; ++way) {
    const auto own = [&](size_t input) { return call.optional(input) ? pick(call[input], 0, way) : Term(); };
    const Terms biases = own(3) ? split_evenly(own(3), 0, 2) : Terms(2);
    Cell cell = {call, transpose(own(2), {1, 0}), biases[1], own(7)};
    for (size_t index = 0; index < usual_activations.size(); ++index)
      cell.activations.push_back(reader.read(names.empty() ? usual_activations[index]
                                                           : names[way * usual_activations.size() + index]));
    Terms states;
    for (size_t input = 5; input < 5 + state_count; ++input) {
      states.push_back(
          call.optional(input)
              ? pick(swapped(call[input]), 0, way)
              : broadcast_as(call.builder().scalar(0, x.dtype()),
                             concat({slice(shape_of(x), 0, 1, 2), call.builder().integers({size})}, 0)));
    }
    const Term inputs = matmul(reshape(x, {-1, x.extent(2)}), transpose(own(1), {1, 0}), biases[0]);
    const Terms results =
        recur(cell, step, reshape_axes(inputs, 0, 1, {x.size(0), x.type().is_bounded() ? x.size(1) : -1}),
              states, direction == 1 || way == 1);
    for (size_t index = 0; index < parts.size(); ++index) parts[index].push_back(results[index]);
  }
  Terms outputs = {batch_first ? move_axis(stack(parts[0], 1), 2, 0) : stack(parts[0], 1)};
  for (size_t index = 1; index < parts.size(); ++index) outputs.push_back(swapped(stack(parts[index], 0)));
  return outputs;
}

}  // namespace

Operators recurrent_operators() {
  using C = const Call&;
  return {
      {"GRU", [](C c) -> Outputs { return convert_recurrent(c, gru_step, 1, {"Sigmoid", "Tanh"}); }},
      {"LSTM",
       [](C c) -> Outputs { return convert_recurrent(c, lstm_step, 2, {"Sigmoid", "Tanh", "Tanh"}); }},
      {"RNN", [](C c) -> Outputs { return convert_recurrent(c, rnn_step, 1, {"Tanh"}); }},
  };
}

}  // namespace tilewright::importers::onnx
