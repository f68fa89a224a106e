#include <algorithm>

#include "core/error.hpp"
#include "ops/interpreter.hpp"
#include "ops/limits.hpp"
#include "ops/shape_rules.hpp"
#include "ops/work.hpp"
#include "relay_lite/builder.hpp"
#include "relay_lite/builder/channels_first.hpp"

namespace tilewright::build {
namespace {

/// Shapes, axes, pads and scales are no longer than this.
constexpr int64_t kShortTensor = 32;
/// Weights pass through a few folded steps (widening, scaling, transposition), each of which makes a copy.
constexpr int64_t kFoldingAllowance = 32;
/// What folding may make, and the operations that it may take, even with no weights at all.
constexpr int64_t kFreeFoldedBytes = (int64_t{256} << 20) / kAllowanceDivisor;
constexpr int64_t kFreeFoldedOperations = (int64_t{1} << 27) / kAllowanceDivisor;
/// Shape arithmetic takes fewer operations than this, and is folded whatever has been spent.
constexpr int64_t kAlwaysFolded = 256;
/// The reference works on two copies in 64 bits.
constexpr int64_t kWorkingBytesPerElement = 16;

bool is_short(const Shape& shape) { return is_static(shape) && element_count(shape) <= kShortTensor; }
bool is_empty(const TensorType& type) { return is_static(type.shape) && element_count(type.shape) == 0; }

Tensor evaluate_one(const Op& op, const std::vector<Tensor>& inputs) { return evaluate(op, inputs).front(); }

}  // namespace

GraphBuilder& Term::builder() const {
  if (!builder_) throw InputError("a required input is missing");
  return *builder_;
}

TensorType Term::type() const { return builder().graph().type(id_); }

int64_t Term::axis(int64_t index) const { return normalize_axis(index, rank()); }

int64_t Term::extent(int64_t index) const {
  const int64_t extent = shape()[axis(index)];
  if (extent == kDynamic)
    throw InputError("axis {} of {} must not depend on the data", axis(index), to_string(type()));
  return extent;
}

std::optional<Tensor> Term::constant() const { return builder().graph().value(id_).constant; }

Term GraphBuilder::input(std::string name, TensorType type, const std::optional<Tensor>& example) {
  const bool may_decide_shapes = is_short(type.shape) && (type.rank() <= 1 || !is_float(type.dtype));
  const ValueId id = graph_.add_input(name, std::move(type));
  if (example && example->type() == graph_.type(id) && may_decide_shapes) {
    examples_.emplace(inputs_.size(), example->clone());
    follows_from_[id] = {inputs_.size()};
  }
  inputs_.push_back({std::move(name), id});
  return {*this, id};
}

Term GraphBuilder::parameter(TensorType type) { return {*this, graph_.add_input({}, std::move(type))}; }

Term GraphBuilder::constant(Tensor tensor, std::string name) {
  supplied_bytes_ += tensor.type().bytes();
  return {*this, graph_.add_constant(std::move(tensor), std::move(name))};
}

Term GraphBuilder::table(Tensor tensor) {
  table_bytes_ += tensor.type().bytes();
  if (table_bytes_ > kMaxTableBytes)
    throw InputError("the model's tables and sparse tensors are past the limit of {} MiB",
                     kMaxTableBytes >> 20);
  return {*this, graph_.add_constant(std::move(tensor))};
}

void GraphBuilder::count_layers(size_t count) {
  layer_count_ += count;
  check_node_count(layer_count_);
}

Term GraphBuilder::scalar(double value, DType dtype) { return table(Tensor::filled({dtype, {}}, value)); }

Term GraphBuilder::integers(const Integers& values) {
  return table(Tensor::from({std::ssize(values)}, values));
}

void GraphBuilder::output(std::string name, Term term) {
  if (&term.builder() != this) throw InputError("output \"{}\" belongs to another builder", name);
  outputs_.push_back({std::move(name), term.id()});
}

Graph GraphBuilder::finish() const { return extract(graph_, inputs_, outputs_); }

void GraphBuilder::name(Term term, const std::string& name) {
  if (graph_.value(term.id()).name.empty()) graph_.set_name(term.id(), name);
}

Terms GraphBuilder::add_node(const Op& op, const Terms& inputs) {
  std::vector<TensorType> types;
  for (const Term& input : inputs) {
    if (&input.builder() != this) throw InputError("{}: an input belongs to another builder", op_name(op));
    types.push_back(input.type());
  }
  try {
    types = infer_types(op, types);
    if (auto folded = fold(op, inputs, types)) return *folded;
  } catch (const InputError& error) {
    throw InputError("{}: {}", layer_.type.empty() ? op_name(op) : to_string(layer_), error.what());
  }
  if (const Term moved = run_channels_first(op, inputs)) return {moved};

  const std::optional<Partial> partly = fold_partly(op, inputs, types.front());
  if (partly && std::ranges::count(partly->known.bytes(), std::byte{0}) == 0)
    return {constant(partly->elements)};
  Terms results = append(op, inputs);
  if (partly) partials_.emplace(results.front().id(), *partly);
  return results;
}

Terms GraphBuilder::append(const Op& op, const Terms& inputs) {
  std::vector<ValueId> ids;
  std::vector<size_t> examples;
  bool follows = !is_any_of<ops::Loop, ops::If>(op);
  for (const Term& input : inputs) {
    ids.push_back(input.id());
    if (const auto found = follows_from_.find(input.id()); found != follows_from_.end()) {
      examples.insert(examples.end(), found->second.begin(), found->second.end());
    } else if (!input.constant()) {
      follows = false;
    }
  }
  std::ranges::sort(examples);
  examples.erase(std::unique(examples.begin(), examples.end()), examples.end());
  Terms results;
  for (const ValueId id : graph_.add_node(op, std::move(ids),
                                          {layer_.type.empty() ? Layer{layer_.name, op_name(op)} : layer_})) {
    results.emplace_back(*this, id);
    if (follows && is_short(graph_.type(id).shape)) follows_from_[id] = examples;
  }
  return results;
}

std::optional<Terms> GraphBuilder::fold(const Op& op, const Terms& inputs,
                                        const std::vector<TensorType>& results) {
  if (results.size() == 1 && is_empty(results[0])) return Terms{constant(Tensor(results[0]))};
  // A loop might never end.
  if (is_any_of<ops::Loop, ops::If>(op)) return std::nullopt;
  std::vector<Tensor> arguments;
  std::vector<TensorType> types;
  for (const Term& input : inputs) {
    if (!input.constant() && !is_empty(input.type())) return std::nullopt;
    types.push_back(input.type());
    arguments.push_back(input.constant() ? *input.constant() : Tensor(input.type()));
  }
  const bool is_free = is_any_of<ops::Reshape, ops::ShapeOf>(op);
  const int64_t operations = is_free ? 0 : reference_work(op, types, results[0]);
  if (operations > kAlwaysFolded) {
    const int64_t allowance = kFoldingAllowance * supplied_bytes_;
    const int64_t elements = is_static(results[0].shape) ? element_count(results[0].shape) : 0;
    if (folded_bytes_ + elements * kWorkingBytesPerElement > kFreeFoldedBytes + allowance ||
        folded_operations_ + operations > kFreeFoldedOperations + allowance)
      return std::nullopt;
    folded_operations_ += operations;
  }
  Terms folded;
  for (Tensor& tensor : evaluate(op, arguments)) {
    if (!is_free) folded_bytes_ += tensor.type().bytes();
    folded.emplace_back(*this, graph_.add_constant(std::move(tensor)));
  }
  return folded;
}

std::optional<GraphBuilder::Partial> GraphBuilder::partial(Term term) const {
  const Value& value = graph_.value(term.id());
  if (!is_short(value.type.shape) || is_float(value.type.dtype)) return std::nullopt;
  if (const auto found = partials_.find(term.id()); found != partials_.end()) return found->second;
  return Partial{value.constant.value_or(Tensor(value.type)),
                 Tensor::filled({DType::Bool, value.type.shape}, value.constant ? 1 : 0)};
}

std::optional<GraphBuilder::Partial> GraphBuilder::fold_partly(const Op& op, const Terms& inputs,
                                                               const TensorType& result) const {
  if (is_any_of<ops::ShapeOf>(op)) {
    const Tensor extents = Tensor::from(result.shape, inputs[0].shape());
    return Partial{extents, evaluate_one(ops::Binary{ops::BinaryKind::LessEqual},
                                         {Tensor({DType::Int64, {}}), extents})};
  }
  const bool moves = is_any_of<ops::Concat, ops::Slice, ops::Reshape, ops::Broadcast>(op) ||
                     (is_any_of<ops::Gather>(op) && inputs[1].constant());
  const bool maps = is_any_of<ops::Binary, ops::Unary, ops::Cast, ops::Select>(op);
  if ((!moves && !maps) || !is_short(result.shape) || is_float(result.dtype)) return std::nullopt;
  std::vector<Tensor> elements, known;
  for (const Term& input : inputs) {
    const std::optional<Partial> part = partial(input);
    if (!part) return std::nullopt;
    elements.push_back(part->elements);
    known.push_back(part->known);
  }
  if (is_any_of<ops::Gather>(op)) known[1] = elements[1];
  if (is_any_of<ops::Select>(op)) known = {known[0], evaluate_one(op, {elements[0], known[1], known[2]})};
  return Partial{evaluate_one(op, elements),
                 moves ? evaluate_one(op, known)
                       : evaluate_one(ops::Binary{ops::BinaryKind::And}, {known.front(), known.back()})};
}

std::vector<std::optional<int64_t>> GraphBuilder::known_elements(Term term) const {
  const std::optional<Partial> part = partial(term);
  if (!part) throw InputError("expected a short list of integers, got {}", to_string(term.type()));
  std::vector<std::optional<int64_t>> elements;
  for (const int64_t element : part->elements.to_integers())
    elements.push_back(part->known.values<bool>()[elements.size()] ? std::optional(element) : std::nullopt);
  return elements;
}

std::optional<Tensor> GraphBuilder::fix(Term term) {
  if (term.constant()) return term.constant();
  const auto found = follows_from_.find(term.id());
  if (found == follows_from_.end()) return std::nullopt;
  std::vector<Port> ports;
  std::vector<Tensor> arguments;
  for (const size_t position : found->second) {
    inputs_[position].fixed = arguments.emplace_back(examples_.at(position));
    ports.push_back(inputs_[position]);
  }
  return interpret_in_order(extract(graph_, ports, {{"", term.id()}}), arguments).front();
}

std::optional<QuantizedTerm> GraphBuilder::quantized_source(Term term) const {
  const auto found = quantized_.find(term.id());
  return found == quantized_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tilewright::build
