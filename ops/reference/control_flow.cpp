#include <algorithm>

#include "core/error.hpp"
#include "ops/interpreter.hpp"
#include "ops/live_sizes.hpp"
#include "ops/reference/reference.hpp"

namespace tilewright::reference {
namespace {

bool is_true(const Tensor& scalar) { return scalar.to_integers()[0] != 0; }

/// Stacks tensors of type `type` along a new first axis.
Tensor stacked(Tensors parts, TensorType type) {
  if (parts.empty()) {
    type.live.clear();
    std::ranges::replace(type.shape, kDynamic, int64_t{0});
    type.shape.insert(type.shape.begin(), 0);
    return Tensor(type);
  }
  for (Tensor& part : parts) {
    Shape shape = part.shape();
    shape.insert(shape.begin(), 1);
    part = part.reshaped(shape);
  }
  return evaluate(ops::Concat{0}, parts)[0];
}

}  // namespace

Tensors run(const ops::Bound& op, Inputs in, SizeValues& sizes) {
  SizeReader reader;
  reader.read(fmt::format("the tensor \"{}\" has passed its bound: it", op.tensor),
              TensorType::of(in[0].dtype(), op.shape), in[0].type());
  for (const auto& [name, value] : reader.values) sizes[name] = value;
  return {in[0]};
}

Tensors run(const ops::If& op, Inputs in, SizeValues& sizes) {
  return interpret_part(is_true(in[0]) ? *op.then_branch : *op.else_branch, in.subspan(1), sizes);
}

Tensors run(const ops::Loop& op, Inputs in, SizeValues& sizes) {
  const std::vector<Port>& ports = op.body->outputs();
  const size_t first_result = 1 + op.carried;
  const int64_t trips = in[0].to_integers()[0];
  bool going = is_true(in[1]);
  Tensors arguments(in.begin() + 1, in.end());
  std::vector<Tensors> results(ports.size());
  int64_t iteration = 0;
  for (; going && iteration < trips; ++iteration) {
    if (op.is_planned()) sizes[op.counter.symbol()->name] = iteration;
    arguments[0] = Tensor::from<int64_t>({}, {iteration});
    const Tensors outputs = interpret_part(*op.body, arguments, sizes);
    going = is_true(outputs[0]);
    std::copy_n(outputs.begin() + 1, op.carried, arguments.begin() + 1);
    for (size_t index = first_result; index < ports.size(); ++index) results[index].push_back(outputs[index]);
  }
  if (op.is_planned() && !op.is_counted()) sizes[op.trips.symbol()->name] = iteration;
  Tensors outputs(arguments.begin() + 1, arguments.begin() + 1 + op.carried);
  for (size_t index = first_result; index < ports.size(); ++index)
    outputs.push_back(stacked(std::move(results[index]), op.body->type(ports[index].value).at(sizes)));
  return outputs;
}

}  // namespace tilewright::reference
