#include "ops/te/operator_json.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "ops/names.hpp"

namespace tilewright::te {
namespace {

using Json = nlohmann::json;

constexpr std::array<std::string_view, 11> kActions = {"split",    "fuse",   "reorder", "vectorize",
                                                       "unroll",   "block",  "thread",  "stage",
                                                       "prefetch", "inline", "root"};
static_assert(kActions.size() == static_cast<size_t>(Action::Root) + 1);

template <typename Kind>
Kind named(ops::Names names, const Json& json) {
  const auto found = std::ranges::find(names, json.get<std::string>());
  if (found == names.end())
    throw InputError("the stored operator uses \"{}\", which this version lacks", json.get<std::string>());
  return static_cast<Kind>(found - names.begin());
}

DType read_dtype(const Json& json) {
  if (const auto dtype = parse_dtype(json.get<std::string>())) return *dtype;
  throw InputError("the stored operator has the unknown dtype \"{}\"", json.get<std::string>());
}

template <typename T>
const T& earlier(const std::vector<T>& known, const Json& position) {
  if (position.get<size_t>() >= known.size()) throw InputError("the stored operator is damaged");
  return known[position.get<size_t>()];
}

/// A stage is a list of nodes that starts with its axes. Floats are kept as bits, as JSON has no infinity.
Json write_stage(const Stage& stage, const std::vector<StageRef>& stages,
                 const std::function<Json(const Op&)>& write) {
  Json json;
  json["dtype"] = to_string(stage.type.dtype);
  json["shape"] = stage.type.shape;
  if (!stage.body) return json;
  json["reduction"] = ops::name_of(stage.reduction);
  Json& reduced = json["reduced"] = Json::array();
  for (const Expr& axis : stage.reduce_axes) reduced.push_back(axis->extent());

  std::vector<Expr> roots = stage.axes;
  roots.insert(roots.end(), stage.reduce_axes.begin(), stage.reduce_axes.end());
  roots.push_back(stage.body);
  std::map<const Node*, size_t> positions;
  Json& nodes = json["nodes"] = Json::array();
  for (const Node* node : nodes_of(roots)) {
    positions.emplace(node, positions.size());
    if (node->kind == NodeKind::Axis) continue;
    Json& entry = nodes.emplace_back(node->kind == NodeKind::Apply ? write(node->op) : Json::object());
    if (node->kind == NodeKind::Constant) {
      entry["dtype"] = to_string(node->dtype);
      entry["bits"] = is_float(node->dtype) ? std::bit_cast<int64_t>(node->value.to_doubles()[0])
                                            : node->value.to_integers()[0];
      continue;
    }
    if (node->source) entry["read"] = std::ranges::find(stages, node->source) - stages.begin();
    Json& operands = entry["of"] = Json::array();
    for (const Expr& operand : node->operands) operands.push_back(positions.at(operand.get()));
  }
  json["body"] = positions.at(stage.body.get());
  return json;
}

Expr read_constant(const Json& json) {
  const DType dtype = read_dtype(json.at("dtype"));
  const auto bits = json.at("bits").get<int64_t>();
  return is_float(dtype) ? constant(std::bit_cast<double>(bits), dtype)
                         : constant(Tensor::from<int64_t>({}, {bits}).cast(dtype));
}

/// `names` has the stage's, and then those of its axes.
StageRef read_stage(const Json& json, const Json& names, const std::vector<StageRef>& stages,
                    const std::function<Op(const Json&)>& read_op) {
  const auto name = names.at(0).get<std::string>();
  const auto shape = json.at("shape").get<Shape>();
  if (!json.contains("body")) return placeholder(name, {read_dtype(json.at("dtype")), shape});
  std::vector<Expr> nodes;
  for (const Shape& extents : {shape, json.at("reduced").get<Shape>()}) {
    for (const int64_t extent : extents)
      nodes.push_back(axis(names.at(nodes.size() + 1).get<std::string>(), extent));
  }
  const std::vector<Expr> axes(nodes.begin(), nodes.begin() + std::ssize(shape));
  const std::vector<Expr> reduced(nodes.begin() + std::ssize(shape), nodes.end());
  for (const Json& entry : json.at("nodes")) {
    if (entry.contains("bits")) {
      nodes.push_back(read_constant(entry));
      continue;
    }
    std::vector<Expr> operands;
    for (const Json& operand : entry.at("of")) operands.push_back(earlier(nodes, operand));
    nodes.push_back(entry.contains("read") ? read(earlier(stages, entry.at("read")), operands)
                                           : te::apply(read_op(entry), operands));
  }
  return compute(name, axes, earlier(nodes, json.at("body")), reduced,
                 named<ops::ReduceKind>(ops::names_of(ops::ReduceKind{}), json.at("reduction")));
}

Json write_amount(const Amount& amount) { return Json::array({amount.number, amount.knobs}); }

Amount read_amount(const Json& json) {
  Amount amount(json.at(0).get<int64_t>());
  amount.knobs = json.at(1).get<std::vector<std::string>>();
  return amount;
}

Json write_schedule(const Schedule& schedule) {
  Json json;
  json["target"] = schedule.target();
  json["name"] = schedule.name();
  Json& knobs = json["knobs"] = Json::array();
  for (const Knob& knob : schedule.knobs())
    knobs.push_back(Json::array({knob.name, knob.values, knob.initial}));
  Json& directives = json["directives"] = Json::array();
  for (const Directive& directive : schedule.directives()) {
    Json& entry = directives.emplace_back();
    entry["do"] = kActions[static_cast<size_t>(directive.action)];
    entry["stage"] = directive.stage;
    entry["loops"] = directive.loops;
    entry["amount"] = write_amount(directive.amount);
    if (directive.action != Action::Stage) continue;
    entry["source"] = directive.source;
    entry["local"] = directive.staging.space == Space::Local;
    entry["vector"] = write_amount(directive.staging.vector);
    entry["order"] = directive.staging.order;
    entry["padding"] = write_amount(directive.staging.padding);
  }
  return json;
}

Schedule read_schedule(const Json& json, const Operator& op) {
  Schedule schedule(op, json.at("target").get<std::string>(), json.at("name").get<std::string>());
  for (const Json& knob : json.at("knobs"))
    schedule.knob(knob.at(0).get<std::string>(), knob.at(1).get<Shape>(), knob.at(2).get<int64_t>());
  for (const Json& entry : json.at("directives")) {
    Directive directive{named<Action>(kActions, entry.at("do")), entry.at("stage").get<int>(), 0,
                        entry.at("loops").get<std::vector<int>>(), read_amount(entry.at("amount"))};
    if (directive.action == Action::Stage) {
      directive.source = entry.at("source").get<int>();
      directive.staging = {entry.at("local").get<bool>() ? Space::Local : Space::Private,
                           read_amount(entry.at("vector")), entry.at("order").get<std::vector<int>>(),
                           read_amount(entry.at("padding"))};
    }
    schedule.add(directive);
  }
  return schedule;
}

}  // namespace

Json operator_to_json(const Operator& op, const std::function<Json(const Op&)>& write) {
  Json json;
  Json& names = json[kNamesKey] = Json::array({op.name()});
  for (const StageRef& stage : op.stages()) {
    json["stages"].push_back(write_stage(*stage, op.stages(), write));
    Json& own = names.emplace_back(Json::array({stage->name}));
    for (const Expr& axis : stage->axes) own.push_back(axis->name);
    for (const Expr& axis : stage->reduce_axes) own.push_back(axis->name);
  }
  Json& schedules = json["schedules"] = Json::array();
  for (const Schedule& schedule : op.schedules()) schedules.push_back(write_schedule(schedule));
  return json;
}

Operator operator_from_json(const Json& json, const std::function<Op(const Json&)>& read) {
  const Json& names = json.at(kNamesKey);
  std::vector<StageRef> stages;
  std::vector<StageRef> inputs;
  for (const Json& entry : json.at("stages")) {
    if (stages.size() == kMaxStages) throw InputError("the stored operator has over {} stages", kMaxStages);
    stages.push_back(read_stage(entry, names.at(stages.size() + 1), stages, read));
    if (!stages.back()->body) inputs.push_back(stages.back());
  }
  Operator op(names.at(0).get<std::string>(), inputs, stages.empty() ? nullptr : stages.back());
  for (const Json& entry : json.at("schedules")) op.add(read_schedule(entry, op));
  return op;
}

}  // namespace tilewright::te
