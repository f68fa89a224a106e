// Imports a model, and runs it on the reference.
#include <algorithm>

#include "core/files.hpp"
#include "ops/interpreter.hpp"
#include "ops/shape_rules.hpp"
#include "ops/work.hpp"
#include "relay_lite/import/formats.hpp"
#include "relay_lite/import/onnx/model.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace tilewright::fuzz {
namespace {

constexpr int64_t kMostWork = 100'000;
constexpr int64_t kMostTrips = 8;

/// Anything past kMostWork counts as just past it.
int64_t work_of(const Graph& graph) {
  int64_t total = 0;
  const auto add = [&](int64_t work) {
    total = std::min(total + std::min(work, kMostWork + 1), kMostWork + 1);
  };
  for (const Port& input : graph.inputs()) add(reference_work(ops::Cast{}, {}, graph.type(input.value)));
  for (const Node& node : graph.nodes()) {
    std::vector<TensorType> types(node.inputs.size());
    std::ranges::transform(node.inputs, types.begin(), [&](ValueId input) { return graph.type(input); });
    add(reference_work(node.op, types, graph.type(node.outputs[0])));
    if (const auto* branch = std::get_if<ops::If>(&node.op))
      add(work_of(*branch->then_branch) + work_of(*branch->else_branch));
    if (const auto* loop = std::get_if<ops::Loop>(&node.op)) {
      const std::optional<Tensor>& trips = graph.value(node.inputs[0]).constant;
      add(trips && trips->to_integers()[0] <= kMostTrips ? kMostTrips * work_of(*loop->body) : kMostWork + 1);
    }
  }
  return total;
}

void run(const Graph& graph, size_t variant) {
  if (!is_quick(graph)) return;
  std::vector<Tensor> inputs;
  inputs.reserve(graph.inputs().size());
  for (const Port& port : graph.inputs())
    inputs.push_back(port.fixed ? *port.fixed : example(graph.type(port.value), variant));
  const std::vector<Tensor> outputs = interpret_in_order(graph, inputs);
  // Kernels and buffers are made for the types that the shape rules promise.
  for (size_t index = 0; index < outputs.size(); ++index) {
    const TensorType& promised = graph.type(graph.outputs()[index].value);
    if (!conforms(outputs[index].type(), promised))
      throw InternalError("an output is {}, not {}", to_string(outputs[index].type()), to_string(promised));
  }
}

/// Values for the small inputs, which may then decide shapes.
LoadOptions with_examples(std::string_view input) {
  const importers::onnx::ModelDef model = importers::onnx::read_model(bytes_of(input), {});
  LoadOptions options;
  for (size_t index = 0; index < model.graph.inputs.size(); ++index) {
    const importers::DeclaredInput declared = model.declaration(index);
    if (declared.shape && is_static(*declared.shape) && element_count(*declared.shape) <= 8)
      options.inputs[declared.name] = example({declared.dtype, *declared.shape}, input.size() / 4);
  }
  return options;
}

}  // namespace

bool is_quick(const Graph& graph) { return work_of(graph) <= kMostWork; }

Tensor example(const TensorType& type, size_t variant) {
  Tensor tensor({DType::Int64, type.shape});
  int64_t position = 0;
  for (int64_t& value : tensor.values<int64_t>())
    value = variant % 3 == 2 ? (position++ * 5 + 4) % 11 - 2 : static_cast<int64_t>(variant % 3);
  return tensor.cast(type.dtype);
}

void try_onnx(std::string_view input) {
  run(import_model(bytes_of(input), input.size() % 4 == 0 ? with_examples(input) : LoadOptions()),
      input.size());
}

void try_tflite(std::string_view input) {
  // A model in a caller's memory may start at any address.
  const size_t shift = input.size() / 4 % 2;
  const std::string shifted = std::string(shift, ' ').append(input);
  run(importers::import_tflite(bytes_of(shifted).subspan(shift), {}), input.size());
}

void try_caffe(std::string_view input) {
  const std::string_view text = input.substr(0, input.find('\0'));
  const std::string_view weights = input.substr(std::min(text.size() + 1, input.size()));
  run(importers::import_caffe(text, file_with(weights), {}), input.size());
}

}  // namespace tilewright::fuzz
