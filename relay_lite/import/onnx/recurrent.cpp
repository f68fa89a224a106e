// RNN, GRU and LSTM, unrolled over time.
#include <algorithm>
#include <cctype>

#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

using Activation = std::function<Term(Term)>;

/// Each activation that has parameters takes the next ones from the node's two lists.
class ActivationReader {
 public:
  explicit ActivationReader(const Call& call)
      : alphas_(call.numbers("activation_alpha")), betas_(call.numbers("activation_beta")) {}

  Activation read(std::string name) {
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
    if (name == "sigmoid") return sigmoid;
    if (name == "tanh") return build::tanh;
    if (name == "relu") return relu;
    if (name == "softsign") return [](Term x) { return x / (abs(x) + 1); };
    if (name == "softplus") return [](Term x) { return unary(ops::UnaryKind::Softplus, x); };
    if (name == "leakyrelu") return [a = next(alphas_, 0.01)](Term x) { return leaky_relu(x, a); };
    if (name == "thresholdedrelu") return [a = next(alphas_, 1)](Term x) { return select(less(a, x), x, 0); };
    if (name == "elu") return [a = next(alphas_, 1)](Term x) { return elu(x, a); };
    if (name == "affine") return [a = next(alphas_, 1), b = next(betas_, 0)](Term x) { return x * a + b; };
    if (name == "scaledtanh")
      return [a = next(alphas_, 1), b = next(betas_, 1)](Term x) { return tanh(x * b) * a; };
    if (name == "hardsigmoid")
      return [a = next(alphas_, 0.2), b = next(betas_, 0.5)](Term x) { return hard_sigmoid(x, a, b); };
    throw InputError("the activation \"{}\" is unknown", name);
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
  const auto recur = [&](Term x, int64_t first, int64_t last) {
    return matmul(x, slice(cell.recurrence, 1, first * size, last * size),
                  cell.recurrent_bias ? slice(cell.recurrent_bias, 0, first * size, last * size) : Term());
  };
  const Terms recurrent = split_evenly(recur(hidden, 0, reset_last ? 3 : 2), 1, reset_last ? 3 : 2);
  const Term update = cell.gate(0, shares[0] + recurrent[0]);
  const Term reset = cell.gate(0, shares[1] + recurrent[1]);
  const Term candidate =
      cell.gate(1, shares[2] + (reset_last ? reset * recurrent[2] : recur(reset * hidden, 2, 3)));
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
Terms unroll(const Cell& cell, Step* step, Term inputs, Terms states, bool backwards) {
  const int64_t length = inputs.extent(0);
  check_node_count(length);
  const Graph& graph = inputs.builder().graph();
  const Term lengths = cell.call.optional(4);
  Terms history(length);
  for (int64_t count = 0; count < length; ++count) {
    const int64_t time = backwards ? length - 1 - count : count;
    const size_t before = graph.nodes().size();
    Terms next = step(cell, pick(inputs, 0, time), states);
    // The steps after the first are all alike, so the limit is known to be passed long before it is.
    if (count == 1) check_node_count(before + (graph.nodes().size() - before) * (length - 1));
    history[time] = next[0];
    const Term running = lengths ? unsqueeze(less(static_cast<double>(time), lengths), {1}) : Term();
    if (running && !(running.constant() && std::ranges::count(running.constant()->to_integers(), 0) == 0)) {
      history[time] = select(running, next[0], 0);
      for (size_t index = 0; index < next.size(); ++index)
        next[index] = select(running, next[index], states[index]);
    }
    states = next;
  }
  states.insert(states.begin(), stack(history, 0));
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
      states.push_back(call.optional(input)
                           ? pick(swapped(call[input]), 0, way)
                           : broadcast(call.builder().scalar(0, x.dtype()), {x.extent(1), size}));
    }
    const Term inputs = matmul(reshape(x, {-1, x.extent(2)}), transpose(own(1), {1, 0}), biases[0]);
    const Terms results = unroll(cell, step, reshape(inputs, {x.extent(0), x.extent(1), -1}), states,
                                 direction == 1 || way == 1);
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
      {"GRU", [](C c) -> Outputs { return convert_recurrent(c, gru_step, 1, {"Sigmoid", "Tanh"}); },
       "Unrolled"},
      {"LSTM", [](C c) -> Outputs { return convert_recurrent(c, lstm_step, 2, {"Sigmoid", "Tanh", "Tanh"}); },
       "Unrolled"},
      {"RNN", [](C c) -> Outputs { return convert_recurrent(c, rnn_step, 1, {"Tanh"}); }, "Unrolled"},
  };
}

}  // namespace tilewright::importers::onnx
