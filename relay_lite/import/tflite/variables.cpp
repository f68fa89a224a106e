#include "relay_lite/import/tflite/variables.hpp"

#include <algorithm>

#include "relay_lite/import/tflite/call.hpp"

namespace tilewright::importers::tflite {
namespace {

std::vector<const schema::Operator*> operators_of(const schema::SubGraph& graph) {
  if (graph.operators() == nullptr) return {};
  return {graph.operators()->begin(), graph.operators()->end()};
}

int64_t handle_in(const Call& call) {
  const std::optional<Tensor> handle = call.stored(0).constant();
  if (!handle || handle->size() != 1) throw InputError("which variable it uses must not depend on the data");
  return handle->to_integers()[0];
}

Results convert_assign(const Call& call) {
  call.graph().variables().assign(handle_in(call), call.stored(1));
  return Terms();
}

}  // namespace

void Variables::start() {
  std::set<int64_t> done;
  for (int64_t index = 0; index < model_.subgraph_count(); ++index) {
    for (const schema::Operator* op : operators_of(model_.subgraph(index))) {
      const auto* once = op->options_as_CallOnceOptions();
      if (once != nullptr && done.insert(once->subgraph()).second)
        Subgraph(model_, *this, once->subgraph()).run({});
    }
  }
  for (int64_t index = 0; index < model_.subgraph_count(); ++index) find_types(model_.subgraph(index));
  for (Variable& variable : variables_) {
    if (!variable.value) continue;
    variable.initial = variable.value.constant();
    if (!variable.initial)
      throw InputError("the first value of the variable \"{}\" must be a constant", variable.name);
    variable.value = model_.builder().input(variable.name, variable.value.type());
  }
  is_started_ = true;
}

void Variables::find_types(const schema::SubGraph& graph) {
  std::map<int64_t, int64_t> handles;
  for (const schema::Operator* op : operators_of(graph)) {
    const Integers inputs = to_integers(op->inputs()), outputs = to_integers(op->outputs());
    if (op->options_as_VarHandleOptions() != nullptr && !outputs.empty())
      handles[outputs[0]] = handle_of(*op);
    if (inputs.empty() || outputs.empty() || !handles.contains(inputs[0]) ||
        model_.type_of(*op) != "READ_VARIABLE")
      continue;
    const schema::Tensor& tensor = entry_of(graph.tensors(), outputs[0], "tensor");
    if (Term& value = variables_[handles[inputs[0]]].value; !value)
      value = model_.builder().table(blank_table({dtype_of(tensor), to_integers(tensor.shape())}));
  }
}

void Variables::finish() const {
  for (const Variable& variable : variables_) {
    if (!variable.value) continue;
    model_.builder().output(variable.name + " (next)", variable.value);
    model_.builder().keep_state({variable.name, variable.name, variable.name + " (next)", variable.initial});
  }
}

int64_t Variables::handle_of(const schema::Operator& op) {
  const auto* options = op.options_as_VarHandleOptions();
  if (options == nullptr) throw InputError("its options are missing");
  const std::string container = flatbuffers::GetString(options->container());
  const std::string name =
      "variable " + (container.empty() ? "" : container + "/") + flatbuffers::GetString(options->name());
  const int64_t handle = std::ranges::find(variables_, name, &Variable::name) - variables_.begin();
  if (handle == std::ssize(variables_)) variables_.push_back({name});
  return handle;
}

size_t Variables::position_of(int64_t handle) const {
  if (handle < 0 || handle >= std::ssize(variables_))
    throw InputError("the model has no variable {}", handle);
  return handle;
}

Term Variables::read(int64_t handle) const {
  const Variable& variable = variables_[position_of(handle)];
  if (!variable.value) throw InputError("the {} is read before it has a value", variable.name);
  return variable.value;
}

void Variables::assign(int64_t handle, Term value) {
  // One that has no input is never read.
  if (Variable& variable = variables_[position_of(handle)]; variable.value || !is_started_)
    variable.value = value;
}

int64_t Variables::add(const std::string& name, const TensorType& type) {
  variables_.push_back({name, model_.builder().input(name, type)});
  return std::ssize(variables_) - 1;
}

bool Variables::is_changed_by(const schema::Operator& op, int depth) const {
  if (variables_.empty() && is_started_) return false;
  Integers inner;
  if (const auto* loop = op.options_as_WhileOptions()) inner = {loop->condition(), loop->body()};
  if (const auto* branch = op.options_as_IfOptions()) inner = {branch->then_branch(), branch->else_branch()};
  if (const auto* composite = op.more_options_as_CompositeOptions()) inner = {composite->decomposition()};
  if (depth > kMaxGraphDepth) throw InputError("subgraphs nest past the limit of {}", kMaxGraphDepth);
  model_.builder().count_layers(inner.size());
  return model_.type_of(op) == "ASSIGN_VARIABLE" || std::ranges::any_of(inner, [&](int64_t index) {
           return std::ranges::any_of(
               operators_of(model_.subgraph(index)),
               [&](const schema::Operator* each) { return is_changed_by(*each, depth + 1); });
         });
}

Terms Variables::values() const {
  Terms values;
  for (const Variable& variable : variables_) {
    if (variable.value) values.push_back(variable.value);
  }
  return values;
}

void Variables::set_values(std::span<const Term> values) {
  auto value = values.begin();
  for (Variable& variable : variables_) {
    if (variable.value && value != values.end()) variable.value = *value++;
  }
}

Operators variable_operators() {
  using C = const Call&;
  return {{"ASSIGN_VARIABLE", convert_assign, "A variable keeps its shape"},
          {"CALL_ONCE", [](C) -> Results { return Terms(); }, "To give variables their first values"},
          {"READ_VARIABLE", [](C c) -> Results { return c.graph().variables().read(handle_in(c)); }},
          {"VAR_HANDLE", [](C c) -> Results {
             return c.builder().number(c.graph().variables().handle_of(c.op()), DType::Int32);
           }}};
}

}  // namespace tilewright::importers::tflite
