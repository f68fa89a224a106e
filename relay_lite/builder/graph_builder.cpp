#include <algorithm>

#include "core/error.hpp"
#include "ops/interpreter.hpp"
#include "ops/limits.hpp"
#include "ops/live_sizes.hpp"
#include "ops/shape_rules.hpp"
#include "relay_lite/builder.hpp"
#include "relay_lite/builder/channels_first.hpp"

namespace tilewright::build {
namespace {

/// Larger constants wait for `finish`, which knows which of them are needed.
constexpr int64_t kLargestEarlyFold = 16384;

bool is_empty(const TensorType& type) { return is_static(type.shape) && element_count(type.shape) == 0; }

void check_state(const Graph& graph, const State& state) {
  const TensorType &before = input_type(graph, state.input), &after = output_type(graph, state.output);
  bool fits = before.dtype == after.dtype && before.rank() == after.rank();
  for (int axis = 0; fits && axis < before.rank(); ++axis)
    fits = after.size(axis).least() <= before.size(axis).most() &&
           after.size(axis).most() >= before.size(axis).least();
  if (!after.is_bounded())
    throw InputError(
        "the state \"{}\" has a shape that depends on the data, {}: give \"{}\" a range with --shape",
        state.name, to_string(after), state.output);
  if (!fits)
    throw InputError(
        "the output \"{}\", which is {}, cannot be the next value of \"{}\", which is {}: a state that grows "
        "needs a range from --shape",
        state.output, to_string(after), state.input, to_string(before));
}

}  // namespace

GraphBuilder& Term::builder() const {
  if (!builder_) throw InputError("a required input is missing");
  return *builder_;
}

TensorType Term::type() const { return builder().graph().type(id_); }

int64_t Term::axis(int64_t index) const { return normalize_axis(index, rank()); }

Size Term::size(int64_t index) const {
  Size extent = type().size(axis(index));
  if (!extent.is_known())
    throw InputError("axis {} of {} must not depend on the data", axis(index), to_string(type()));
  return extent;
}

int64_t Term::extent(int64_t index) const {
  if (size(index).is_live())
    throw InputError("axis {} of {} must be fixed here, and cannot have a range", axis(index),
                     to_string(type()));
  return size(index).fixed();
}

std::optional<Tensor> Term::constant() const { return builder().value_of(*this); }

bool Term::is_constant() const { return builder().is_constant(*this); }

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
  folder_.supply(tensor);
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

Term GraphBuilder::sizes(const Sizes& values) {
  return values.is_fixed() ? integers(values)
                           : from_known(KnownTensor::of({DType::Int64, {std::ssize(values)}}, values));
}
Term GraphBuilder::number(const Size& value, DType dtype) { return cast(reshape(sizes({value}), {}), dtype); }

Size GraphBuilder::new_symbol(std::string_view purpose, int64_t least, int64_t most) {
  return Size(Symbol{fmt::format("#{}{}", purpose, symbol_count_++), least, most});
}

Terms GraphBuilder::random_keys() {
  Terms keys = open_loops;
  keys.insert(keys.end(), {number(draw_count_++), number(run_seed())});
  return keys;
}

Term GraphBuilder::bound(Term term, const Sizes& shape, const std::string& name) {
  const Term bounded = add(ops::Bound{shape, name}, {term});
  // The limit of a range that counts from 0 is the extent, so whatever else it decides is known too.
  const int producer = graph_.value(term.id()).producer;
  if (producer < 0 || !is_any_of<ops::Range>(graph_.nodes()[producer].op) || is_float(term.dtype()) ||
      shape[0].least() < 1)
    return bounded;
  const std::vector<ValueId> bounds = graph_.nodes()[producer].inputs;
  if (known({*this, bounds[0]})->sizes() != Sizes{0} || known({*this, bounds[2]})->sizes() != Sizes{1})
    return bounded;
  known_[bounds[1]] = KnownTensor::of(graph_.type(bounds[1]), shape);
  return iota(*this, shape[0], term.dtype());
}

void GraphBuilder::output(std::string name, Term term) {
  if (&term.builder() != this) throw InputError("output \"{}\" belongs to another builder", name);
  outputs_.push_back({std::move(name), term.id()});
}

void GraphBuilder::note_ignored(const std::string& what) {
  ignored_[{layer_.type, what}].insert(layer_.name);
}

Graph GraphBuilder::finish() const {
  Graph graph = extract_model(graph_, inputs_, outputs_);
  if (!deferred_.empty()) graph = passes::fold_constants(graph);
  graph.states = states_;
  for (const State& state : states_) check_state(graph, state);
  for (const auto& [subject, names] : ignored_) {
    const auto& [type, what] = subject;
    std::string layers;
    for (const std::string& name : names) {
      if (!name.empty()) layers += fmt::format("{} \"{}\"", layers.empty() ? "" : ",", name);
    }
    graph.origin.notes.push_back(
        fmt::format("{}{}: {} is ignored, so the results may be wrong", type, layers, what));
  }
  return graph;
}

void GraphBuilder::name(Term term, const std::string& name) {
  if (graph_.value(term.id()).name.empty()) graph_.set_name(term.id(), name);
}

Terms GraphBuilder::add_node(const Op& op, const Terms& inputs) {
  std::vector<TensorType> types;
  for (const Term& input : inputs) {
    if (&input.builder() != this) throw InputError("{}: an input belongs to another builder", op_name(op));
    types.push_back(input.type());
  }
  // A comparison that is sure to hold keeps its margins, from which a loop's length follows.
  const bool is_traced = !inputs.empty() && std::ranges::all_of(inputs, [&](Term input) {
    return input.dtype() == DType::Bool && is_short(input.shape());
  }) && std::ranges::any_of(inputs, [&](Term input) {
    return known_.contains(input.id());
  }) && is_any_of<ops::Binary, ops::Unary, ops::Reshape, ops::Reduce>(op);
  std::vector<SizeRule> rules;
  std::optional<KnownTensor> known;
  try {
    types = infer_types(op, types, on_equal_symbols ? &rules : nullptr);
    if (auto folded = is_traced ? std::nullopt : fold(op, inputs, types)) return *folded;
    known = follow(op, inputs, types.front());
  } catch (const InputError& error) {
    throw InputError("{}: {}", layer_.type.empty() ? op_name(op) : to_string(layer_), error.what());
  }
  for (const SizeRule& rule : rules) {
    if (!rule.allows_less && rule.left.symbol() != nullptr && rule.right.symbol() != nullptr)
      on_equal_symbols(*rule.left.symbol(), *rule.right.symbol());
  }
  if (const Term plain = known ? from_known(*known) : Term()) return {plain};
  if (const Term moved = run_channels_first(op, inputs)) return {moved};
  Terms results = append(op, inputs);
  if (known) known_.emplace(results.front().id(), *known);
  return results;
}

Terms GraphBuilder::append(const Op& op, const Terms& inputs) {
  std::vector<ValueId> ids;
  std::vector<size_t> examples;
  bool follows = !is_any_of<ops::Loop, ops::If>(op) && !is_live(op);
  for (const Term& input : inputs) {
    ids.push_back(input.id());
    if (const auto found = follows_from_.find(input.id()); found != follows_from_.end()) {
      examples.insert(examples.end(), found->second.begin(), found->second.end());
    } else if (!input.is_constant()) {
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
  // A shape follows from the type, however much work the elements would be.
  if (is_any_of<ops::Bound, ops::ShapeOf>(op)) return std::nullopt;
  if (results.size() == 1 && is_empty(results[0])) return Terms{constant(Tensor(results[0]))};
  std::vector<TensorType> types;
  int64_t earlier = 0;
  for (const Term& input : inputs) {
    if (!input.is_constant() && !is_empty(input.type())) return std::nullopt;
    types.push_back(input.type());
    if (deferred_.contains(input.id())) earlier += deferred_.at(input.id());
  }
  const std::optional<int64_t> work = passes::ConstantFolder::work_of(op, types, results[0]);
  if (!work) return std::nullopt;
  const bool is_sized = is_static(results[0].shape);
  const int64_t elements = is_sized ? element_count(results[0].shape) : 0;
  // Narrow weights may never be folded at all.
  const bool is_early = earlier > 0 || (is_any_of<ops::Dequantize>(op) && size_of(types[0].dtype) == 1)
                            ? elements <= kShortTensor
                            : elements <= kLargestEarlyFold || *work == 0;
  if (!is_early || !folder_.spend(earlier + *work, static_cast<double>(elements))) {
    if (!is_sized) return std::nullopt;
    Terms later = append(op, inputs);
    for (const Term& result : later)
      deferred_[result.id()] = std::min(earlier + *work + 1, kMaxTensorElements << 16);
    return later;
  }
  std::vector<Tensor> arguments;
  for (const Term& input : inputs)
    arguments.push_back(input.is_constant() ? evaluated(input) : Tensor(input.type()));
  Terms folded;
  for (Tensor& tensor : evaluate(op, arguments))
    folded.emplace_back(*this, graph_.add_constant(std::move(tensor)));
  return folded;
}

bool GraphBuilder::is_constant(Term term) const {
  return graph_.value(term.id()).constant || deferred_.contains(term.id());
}

Tensor GraphBuilder::evaluated(Term term) const {
  const std::optional<Tensor>& constant = graph_.value(term.id()).constant;
  return constant ? *constant : interpret_in_order(extract(graph_, {}, {{"", term.id()}}), {}).front();
}

std::optional<Tensor> GraphBuilder::value_of(Term term) {
  const auto waiting = deferred_.find(term.id());
  if (waiting == deferred_.end()) return graph_.value(term.id()).constant;
  return folder_.spend(waiting->second, 0) ? std::optional(evaluated(term)) : std::nullopt;
}

std::optional<KnownTensor> GraphBuilder::known(Term term) const {
  const Value& value = graph_.value(term.id());
  if (!is_short(value.type.shape)) return std::nullopt;
  if (const auto found = known_.find(term.id()); found != known_.end()) return found->second;
  return value.constant ? KnownTensor::of(*value.constant) : KnownTensor::nothing_of(value.type);
}

std::optional<KnownTensor> GraphBuilder::follow(const Op& op, const Terms& inputs,
                                                const TensorType& result) const {
  if (is_any_of<ops::ShapeOf>(op)) return KnownTensor::of(result, inputs[0].sizes());
  // Floats that are joined to constants are data, not shapes.
  const bool may_tell = std::ranges::any_of(inputs, [&](Term input) {
    return known_.contains(input.id()) || (input.is_constant() && !is_float(input.dtype()));
  });
  if (!may_tell || !is_short(result.shape) || !is_shape_arithmetic(op)) return std::nullopt;
  std::vector<KnownTensor> operands;
  for (const Term& input : inputs) {
    std::optional<KnownTensor> operand = known(input);
    if (!operand) return std::nullopt;
    operands.push_back(*std::move(operand));
  }
  return known_result(op, operands, result);
}

Term GraphBuilder::from_known(const KnownTensor& known) {
  if (const std::optional<Tensor> fixed = known.fixed()) {
    const Term term = constant(*fixed);
    if (known.type.dtype == DType::Bool) known_.emplace(term.id(), known);
    return term;
  }
  if (is_float(known.type.dtype) || !known.sizes().is_known()) return {};
  Term term = append(ops::Extents{known.sizes(), known.type.shape}, {}).front();
  if (known.type.dtype != DType::Int64) term = append(ops::Cast{known.type.dtype}, {term}).front();
  known_.emplace(term.id(), known);
  return term;
}

std::vector<std::optional<int64_t>> GraphBuilder::known_elements(Term term) const {
  const std::optional<KnownTensor> part = known(term);
  if (!part || is_float(term.dtype()))
    throw InputError("expected a short list of integers, got {}", to_string(term.type()));
  std::vector<std::optional<int64_t>> elements;
  for (const Size& element : part->sizes())
    elements.push_back(element.is_fixed() ? std::optional(element.fixed()) : std::nullopt);
  return elements;
}

Sizes GraphBuilder::sizes_in(Term term) {
  if (const std::optional<Tensor> fixed = fix(term)) return fixed->to_integers();
  const std::optional<KnownTensor> part = known(term);
  if (!part || is_float(term.dtype()))
    throw InputError("expected a short list of integers, got {}", to_string(term.type()));
  return part->sizes();
}

std::optional<Tensor> GraphBuilder::fix(Term term) {
  if (term.is_constant()) return term.constant();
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
