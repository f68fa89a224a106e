#include "ops/graph_json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "ops/json_numbers.hpp"
#include "ops/json_origin.hpp"
#include "ops/json_sizes.hpp"
#include "ops/limits.hpp"
#include "ops/names.hpp"
#include "ops/te/operator_json.hpp"

namespace tilewright {
namespace {

using Json = nlohmann::json;

/// Calls `field(key, member)` for each attribute of a primitive. Attributes of one name mean the same in all
/// primitives, so each is listed once.
template <typename Primitive, typename Field>
void for_each_attribute(Primitive& op, Field& field) {
#define TILEWRIGHT_ATTRIBUTE(name) \
  if constexpr (requires { op.name; }) field(#name, op.name)
  TILEWRIGHT_ATTRIBUTE(axes);
  TILEWRIGHT_ATTRIBUTE(axis);
  TILEWRIGHT_ATTRIBUTE(batch_axes);
  TILEWRIGHT_ATTRIBUTE(begin);
  TILEWRIGHT_ATTRIBUTE(body);
  TILEWRIGHT_ATTRIBUTE(candidates);
  TILEWRIGHT_ATTRIBUTE(carried);
  TILEWRIGHT_ATTRIBUTE(centered);
  TILEWRIGHT_ATTRIBUTE(count);
  TILEWRIGHT_ATTRIBUTE(definition);
  TILEWRIGHT_ATTRIBUTE(dilations);
  TILEWRIGHT_ATTRIBUTE(else_branch);
  TILEWRIGHT_ATTRIBUTE(end);
  TILEWRIGHT_ATTRIBUTE(epsilon);
  TILEWRIGHT_ATTRIBUTE(groups);
  TILEWRIGHT_ATTRIBUTE(kind);
  TILEWRIGHT_ATTRIBUTE(largest);
  TILEWRIGHT_ATTRIBUTE(last);
  TILEWRIGHT_ATTRIBUTE(logarithm);
  TILEWRIGHT_ATTRIBUTE(mode);
  TILEWRIGHT_ATTRIBUTE(overhang);
  TILEWRIGHT_ATTRIBUTE(pads_begin);
  TILEWRIGHT_ATTRIBUTE(pads_end);
  TILEWRIGHT_ATTRIBUTE(permutation);
  TILEWRIGHT_ATTRIBUTE(product);
  TILEWRIGHT_ATTRIBUTE(shape);
  TILEWRIGHT_ATTRIBUTE(starts);
  TILEWRIGHT_ATTRIBUTE(steps);
  TILEWRIGHT_ATTRIBUTE(strides);
  TILEWRIGHT_ATTRIBUTE(tensor);
  TILEWRIGHT_ATTRIBUTE(then_branch);
  TILEWRIGHT_ATTRIBUTE(to);
  TILEWRIGHT_ATTRIBUTE(values);
  TILEWRIGHT_ATTRIBUTE(window);
#undef TILEWRIGHT_ATTRIBUTE
  if constexpr (requires { op.sliding; }) for_each_attribute(op.sliding, field);
}

/// The same for those that are stored only when set, so that graphs and workload keys without them stay
/// valid.
template <typename Primitive, typename Field>
void for_each_flag(Primitive& op, const Field& field) {
  if constexpr (requires { op.exact; }) field("exact", op.exact);
  if constexpr (requires { op.coarse; }) field("coarse", op.coarse);
  if constexpr (requires { op.in_pixels; }) field("in_pixels", op.in_pixels);
  if constexpr (requires { op.in_range; }) field("in_range", op.in_range);
  if constexpr (requires { op.indices_only; }) field("indices_only", op.indices_only);
  if constexpr (requires { op.counter; }) {
    field("counter", op.counter);
    field("limit", op.limit);
    field("trips", op.trips);
  }
}

/// A graph is the list of calls that built it, so its values keep their numbers.
class Writer {
 public:
  explicit Writer(std::vector<Tensor>& constants) : constants_(constants) {}

  Json write(const Op& op) {
    Json json;
    json["op"] = ops::primitive_names()[op.index()];
    const auto field = [&](const char* key, const auto& member) { json[key] = attribute(member); };
    const auto flag = [&]<typename T>(const char* key, const T& member) {
      if (member != T()) json[key] = member;
    };
    std::visit([&](const auto& primitive) { for_each_attribute(primitive, field); }, op);
    std::visit([&](const auto& primitive) { for_each_flag(primitive, flag); }, op);
    return json;
  }

  Json write(const Graph& graph) {
    Json json;
    Json& steps = json["steps"] = Json::array();
    Json& names = json["names"] = Json::array();
    auto input = graph.inputs().begin();
    for (ValueId id = 0; id < std::ssize(graph.values()); ++id) {
      const Value& value = graph.value(id);
      names.push_back(value.name);
      if (value.constant) {
        steps.emplace_back()["constant"] = store(*value.constant);
      } else if (value.producer < 0) {
        steps.push_back(write_input(*input++, value.type));
      } else if (const Node& node = graph.nodes()[value.producer]; node.outputs.front() == id) {
        Json& step = steps.emplace_back(write(node.op));
        step["inputs"] = node.inputs;
        Json& layers = step["layers"] = Json::array();
        for (const Layer& layer : node.layers) layers.push_back(Json::array({layer.name, layer.type}));
      }
    }
    Json& outputs = json["outputs"] = Json::array();
    for (const Port& port : graph.outputs()) outputs.push_back(Json::array({port.name, port.value}));
    write_origin(graph.origin, json);
    for (const State& state : graph.states) {
      Json& stored = json["states"].emplace_back(
          Json{{"name", state.name}, {"input", state.input}, {"output", state.output}});
      if (state.initial) stored["initial"] = store(*state.initial);
    }
    for (const Graph& entry : graph.other_entries) json["other_entries"].push_back(write(entry));
    return json;
  }

 private:
  size_t store(const Tensor& tensor) {
    constants_.push_back(tensor);
    return constants_.size() - 1;
  }

  Json write_input(const Port& port, const TensorType& type) {
    Json json;
    json["input"] = port.name;
    json["dtype"] = to_string(type.dtype);
    json["shape"] = type.shape;
    if (!type.live.empty()) json["live"] = type.live;
    if (port.fixed) json["fixed"] = store(*port.fixed);
    return json;
  }

  template <typename T>
  Json attribute(const T& member) {
    if constexpr (std::is_same_v<T, DType>) {
      return to_string(member);
    } else if constexpr (std::is_enum_v<T>) {
      return ops::name_of(member);
    } else if constexpr (std::is_same_v<T, std::shared_ptr<const Graph>>) {
      return write(*member);
    } else if constexpr (std::is_same_v<T, std::shared_ptr<const te::Operator>>) {
      return te::operator_to_json(*member, [&](const Op& op) { return write(op); });
    } else {
      return member;
    }
  }

  std::vector<Tensor>& constants_;
};

size_t position_in(ops::Names names, const Json& json) {
  const auto name = json.get<std::string>();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw InputError("the stored graph uses \"{}\", which this version lacks", name);
  return found - names.begin();
}

template <size_t... Index>
Op default_primitive(size_t index, std::index_sequence<Index...>) {
  Op op;
  ((index == Index ? void(op.emplace<Index>()) : void()), ...);
  return op;
}

class Reader {
 public:
  Reader(std::span<const Tensor> constants, int depth) : constants_(constants), depth_(depth) {}

  Graph read(const Json& json) const {
    if (depth_ > kMaxGraphDepth) throw InputError("subgraphs nest past the limit of {}", kMaxGraphDepth);
    Graph graph;
    for (const Json& step : json.at("steps")) read_step(step, graph);
    const Json& names = json.at("names");
    for (ValueId id = 0; id < std::ssize(graph.values()); ++id)
      graph.set_name(id, names.at(id).get<std::string>());
    for (const Json& port : json.at("outputs"))
      graph.add_output(port.at(0).get<std::string>(), port.at(1).get<ValueId>());
    graph.origin = read_origin(json);
    for (const Json& state : json.value("states", Json::array())) {
      graph.states.push_back(
          {state.at("name"), state.at("input"), state.at("output"),
           state.contains("initial") ? std::optional(constant(state["initial"])) : std::nullopt});
    }
    for (const Json& entry : json.value("other_entries", Json::array()))
      graph.other_entries.push_back(Reader(constants_, depth_ + 1).read(entry));
    return graph;
  }

 private:
  Op read_op(const Json& step) const {
    if (depth_ > kMaxGraphDepth + 1) throw InputError("operators nest past the limit of {}", kMaxGraphDepth);
    Op op = default_primitive(position_in(ops::primitive_names(), step.at("op")),
                              std::make_index_sequence<std::variant_size_v<Op>>());
    const auto field = [&]<typename T>(const char* key, T& member) { member = attribute<T>(step.at(key)); };
    const auto flag = [&]<typename T>(const char* key, T& member) { member = step.value(key, T()); };
    std::visit([&](auto& primitive) { for_each_attribute(primitive, field); }, op);
    std::visit([&](auto& primitive) { for_each_flag(primitive, flag); }, op);
    return op;
  }

  void read_step(const Json& step, Graph& graph) const {
    if (step.contains("constant")) {
      graph.add_constant(constant(step.at("constant")));
    } else if (step.contains("input")) {
      const auto dtype = attribute<DType>(step.at("dtype"));
      graph.add_input(step.at("input").get<std::string>(),
                      step.contains("live") ? TensorType::of(dtype, step["live"].get<Sizes>())
                                            : TensorType{dtype, step.at("shape").get<Shape>()},
                      step.contains("fixed") ? std::optional(constant(step.at("fixed"))) : std::nullopt);
    } else {
      std::vector<Layer> layers;
      for (const Json& layer : step.at("layers"))
        layers.push_back({layer.at(0).get<std::string>(), layer.at(1).get<std::string>()});
      graph.add_node(read_op(step), step.at("inputs").get<std::vector<ValueId>>(), std::move(layers));
    }
  }

  const Tensor& constant(const Json& json) const {
    const auto index = json.get<size_t>();
    if (index >= constants_.size()) throw InputError("the stored graph lacks its constant {}", index);
    return constants_[index];
  }

  template <typename T>
  T attribute(const Json& json) const {
    if constexpr (std::is_same_v<T, DType>) {
      if (const auto dtype = parse_dtype(json.get<std::string>())) return *dtype;
      throw InputError("the stored graph has the unknown dtype \"{}\"", json.get<std::string>());
    } else if constexpr (std::is_enum_v<T>) {
      return static_cast<T>(position_in(ops::names_of(T{}), json));
    } else if constexpr (std::is_same_v<T, std::shared_ptr<const Graph>>) {
      return std::make_shared<const Graph>(Reader(constants_, depth_ + 1).read(json));
    } else if constexpr (std::is_same_v<T, std::shared_ptr<const te::Operator>>) {
      return std::make_shared<const te::Operator>(te::operator_from_json(
          json, [&](const Json& op) { return Reader(constants_, depth_ + 1).read_op(op); }));
    } else {
      return json.get<T>();
    }
  }

  std::span<const Tensor> constants_;
  int depth_;
};

std::string to_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace

std::string op_to_json(const Op& op) {
  std::vector<Tensor> constants;
  Json json = Writer(constants).write(op);
  if (json.contains("definition")) json["definition"].erase(te::kNamesKey);
  return to_text(json);
}

std::string graph_to_json(const Graph& graph, std::vector<Tensor>& constants) {
  return to_text(Writer(constants).write(graph));
}

Graph graph_from_json(std::string_view text, std::span<const Tensor> constants) {
  try {
    const Json json = Json::parse(text);
    check_numbers(json, {"epsilon"});
    return Reader(constants, 0).read(json);
  } catch (const Json::exception& error) {
    throw InputError("the stored graph is damaged: {}", error.what());
  }
}

}  // namespace tilewright
