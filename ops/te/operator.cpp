#include "ops/te/operator.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ops/shape_rules.hpp"

namespace tilewright::te {
namespace {

/// A kernel may have about this many arguments on any device.
constexpr size_t kMostInputs = 24;

void append_stages(const StageRef& stage, std::vector<StageRef>& stages) {
  if (std::ranges::count(stages, stage) > 0) return;
  if (!stage->body) throw InputError("it reads \"{}\", which is not among its inputs", stage->name);
  for (const Node* node : nodes_of(stage->body)) {
    if (node->source) append_stages(node->source, stages);
  }
  stages.push_back(stage);
  if (stages.size() > kMaxStages) throw InputError("it is past the limit of {} stages", kMaxStages);
}

std::vector<StageRef> stages_between(const std::vector<StageRef>& inputs, const StageRef& output) {
  if (!output || std::ranges::count(inputs, nullptr) > 0) throw InputError("a tensor is missing");
  if (!output->body) throw InputError("its output \"{}\" is a placeholder", output->name);
  if (inputs.size() > kMostInputs) throw InputError("it is past the limit of {} inputs", kMostInputs);
  for (const StageRef& input : inputs) {
    if (input->body) throw InputError("its input \"{}\" is not a placeholder", input->name);
    if (std::ranges::count(inputs, input) > 1) throw InputError("it takes \"{}\" twice", input->name);
  }
  std::vector<StageRef> stages = inputs;
  append_stages(output, stages);
  return stages;
}

}  // namespace

Operator::Operator(std::string name, const std::vector<StageRef>& inputs, const StageRef& output)
    : name_(std::move(name)), inputs_(inputs.size()) {
  try {
    stages_ = stages_between(inputs, output);
  } catch (const InputError& error) {
    throw InputError("operator \"{}\": {}", name_, error.what());
  }
}

const StageRef& Operator::stage(const std::string& name) const {
  if (const auto count = std::ranges::count(stages_, name, &Stage::name); count != 1)
    throw InputError("operator \"{}\": it has {} stages named \"{}\"", name_, count, name);
  return *std::ranges::find(stages_, name, &Stage::name);
}

void Operator::add(const Schedule& schedule) {
  if (schedule.stages() != stages_)
    throw InputError("operator \"{}\": the schedule \"{}\" was made for another", name_, schedule.name());
  schedule.check_complete();
  const auto same = std::ranges::find_if(schedules_, [&](const Schedule& other) {
    return other.target() == schedule.target() && other.name() == schedule.name();
  });
  if (same == schedules_.end()) {
    schedules_.push_back(schedule);
  } else {
    *same = schedule;
  }
}

Operator Operator::pinned(const std::map<std::string, int64_t>& config) const {
  for (const auto& entry : config) {
    const auto has_it = [&](const Schedule& schedule) {
      return std::ranges::count(schedule.knobs(), entry.first, &Knob::name) > 0;
    };
    if (std::ranges::none_of(schedules_, has_it))
      throw InputError("operator \"{}\": no schedule has a knob \"{}\"", name_, entry.first);
  }
  Operator result = *this;
  for (Schedule& schedule : result.schedules_) schedule = schedule.pinned(config);
  return result;
}

int64_t Operator::flops() const {
  double total = 0;
  for (const StageRef& stage : std::span(stages_).subspan(inputs_)) {
    const int64_t operations = std::ranges::count_if(nodes_of(stage->body), [](const Node* node) {
      return node->kind == NodeKind::Apply && (node->reads_data || is_float(node->dtype));
    });
    total += stage->points() * static_cast<double>(operations + (stage->reduces() ? 1 : 0));
  }
  return static_cast<int64_t>(std::min(total, 0x1p56));
}

Graph Operator::graph() const {
  Graph graph;
  std::vector<ValueId> arguments;
  for (const StageRef& input : inputs()) arguments.push_back(graph.add_input(input->name, input->type));
  graph.add_output(output()->name, graph.add_node(primitive(), arguments, {{output()->name, name_}})[0]);
  return graph;
}

TensorType Operator::result_for(std::span<const TensorType> arguments) const {
  if (arguments.size() != inputs_) throw InputError("expected {} inputs, got {}", inputs_, arguments.size());
  for (size_t index = 0; index < inputs_; ++index) {
    const Stage& input = *stages_[index];
    if (!conforms(input.type, arguments[index])) {
      throw InputError("its input \"{}\" must be {}, not {}", input.name, to_string(input.type),
                       to_string(arguments[index]));
    }
  }
  return output()->type;
}

}  // namespace tilewright::te
