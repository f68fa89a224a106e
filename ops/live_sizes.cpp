#include "ops/live_sizes.hpp"

#include <algorithm>
#include <set>

#include "core/error.hpp"
#include "ops/shape_rules.hpp"

namespace tilewright {
namespace {

/// Calls `visit` with each size among a primitive's attributes.
template <typename Primitive, typename Visit>
void for_each_size(Primitive& op, const Visit& visit) {
  const auto each = [&]<typename Member>(Member& member) {
    if constexpr (std::is_same_v<std::remove_const_t<Member>, Size>) visit(member);
    if constexpr (std::is_same_v<std::remove_const_t<Member>, Sizes>) std::ranges::for_each(member, visit);
  };
  if constexpr (requires { op.shape; }) each(op.shape);
  if constexpr (requires { op.starts; }) each(op.starts);
  if constexpr (requires { op.values; }) each(op.values);
  if constexpr (requires { op.count; }) each(op.count);
  if constexpr (requires { op.overhang; }) each(op.overhang);
  if constexpr (requires { op.begin; }) {
    each(op.begin);
    each(op.end);
  }
  if constexpr (requires { op.sliding; }) {
    each(op.sliding.pads_begin);
    each(op.sliding.pads_end);
  }
}

const Graph* planned_body(const Node& node) {
  const auto* loop = std::get_if<ops::Loop>(&node.op);
  return loop != nullptr && loop->is_planned() ? loop->body.get() : nullptr;
}

void add_symbols(const Graph& graph, bool all, std::vector<Symbol>& symbols) {
  const auto add = [&](const Size& size) { size.list_symbols(symbols); };
  for (const Value& value : graph.values()) std::ranges::for_each(value.type.live, add);
  for (const Node& node : graph.nodes()) {
    if (all) std::visit([&](const auto& primitive) { for_each_size(primitive, add); }, node.op);
    if (const Graph* body = planned_body(node)) add_symbols(*body, all, symbols);
    if (!all) continue;
    if (const auto* loop = std::get_if<ops::Loop>(&node.op)) {
      std::ranges::for_each(Sizes{loop->counter, loop->limit, loop->trips}, add);
      if (!loop->is_planned()) add_symbols(*loop->body, all, symbols);
    } else if (const auto* branch = std::get_if<ops::If>(&node.op)) {
      add_symbols(*branch->then_branch, all, symbols);
      add_symbols(*branch->else_branch, all, symbols);
    }
  }
}

void strike_found(const Graph& graph, std::vector<Symbol>& symbols) {
  for (const Node& node : graph.nodes()) {
    for (const Symbol& found : symbols_found_by(graph, node))
      std::erase_if(symbols, [&](const Symbol& symbol) { return symbol.name == found.name; });
    if (const Graph* body = planned_body(node)) strike_found(*body, symbols);
  }
}

void add_rules(const Graph& graph, std::vector<SizeRule>& rules) {
  for (const Node& node : graph.nodes()) {
    std::vector<TensorType> types(node.inputs.size());
    std::ranges::transform(node.inputs, types.begin(), [&](ValueId input) { return graph.type(input); });
    if (!is_live(node.op) &&
        std::ranges::all_of(types, [](const TensorType& type) { return type.live.empty(); }))
      continue;
    const size_t first = rules.size();
    infer_types(node.op, types, &rules);
    for (SizeRule& rule : std::span(rules).subspan(first))
      rule.text =
          (node.layers.empty() ? op_name(node.op) : to_string(node.layers.front())) + ": " + rule.text;
    if (const Graph* body = planned_body(node)) add_rules(*body, rules);
  }
}

void add_state_rules(const Graph& graph, const State& state, std::vector<SizeRule>& rules) {
  const TensorType &before = input_type(graph, state.input), &after = output_type(graph, state.output);
  for (int axis = 0; axis < before.rank(); ++axis) {
    const Size next = after.size(axis), range = before.size(axis);
    const std::string subject = fmt::format("the state \"{}\", which is {},", state.name, to_string(before));
    if (!is_at_most(next, range.most()))
      rules.push_back(
          {next, range.most(), true,
           fmt::format("{} is full: its next axis {} must be at most the end of its range", subject, axis)});
    if (!is_at_most(range.least(), next))
      rules.push_back(
          {range.least(), next, true,
           fmt::format("{} would shrink too far: the start of its range must be at most its next axis {}",
                       subject, axis)});
  }
}

const TensorType& port_type(const Graph& graph, const std::vector<Port>& ports, const std::string& name) {
  const auto port = std::ranges::find(ports, name, &Port::name);
  if (port == ports.end()) throw InputError("the model has no input or output \"{}\"", name);
  return graph.type(port->value);
}

}  // namespace

Size run_seed() { return Size(Symbol{"#seed", 0, INT32_MAX}); }

// Any odd steps would do, as the random operators mix the bits.
int64_t seed_of_run(uint64_t seed, uint64_t run) {
  return static_cast<int64_t>((((seed + 1) * 0x9E3779B97F4A7C15U >> 33U) + run * 0x632BE5ABU) & 0x7FFFFFFFU);
}

bool is_live(const Op& op) {
  bool found = false;
  std::visit(
      [&](const auto& primitive) {
        for_each_size(primitive, [&](const Size& size) { found |= size.is_live(); });
      },
      op);
  return found || (is_any_of<ops::Loop>(op) && std::get<ops::Loop>(op).is_planned());
}

TensorType substituted(const TensorType& type, const SymbolMap& map) {
  if (type.live.empty()) return type;
  Sizes sizes = type.live;
  for (Size& size : sizes) size = size.substituted(map);
  return TensorType::of(type.dtype, sizes);
}

Op substituted(Op op, const SymbolMap& map) {
  std::visit(
      [&](auto& primitive) { for_each_size(primitive, [&](Size& size) { size = size.substituted(map); }); },
      op);
  return op;
}

Graph substituted(const Graph& graph, const SymbolMap& map) {
  Graph result;
  auto input = graph.inputs().begin();
  for (ValueId id = 0; id < std::ssize(graph.values()); ++id) {
    const Value& value = graph.value(id);
    if (value.constant) {
      result.add_constant(*value.constant, value.name);
    } else if (value.producer < 0) {
      result.add_input(input->name, substituted(value.type, map), input->fixed);
      ++input;
    } else if (const Node& node = graph.nodes()[value.producer]; node.outputs.front() == id) {
      result.add_node(substituted(node.op, map), node.inputs, node.layers);
    }
  }
  for (const Port& port : graph.outputs()) result.add_output(port.name, port.value);
  return result;
}

SymbolMap fixed_at(const SizeValues& values) {
  return [&values](const Symbol& symbol) {
    const auto found = values.find(symbol.name);
    return found == values.end() ? Size(symbol) : Size(found->second);
  };
}

std::vector<Symbol> symbols_of(const Graph& graph, bool all) {
  std::vector<Symbol> symbols;
  add_symbols(graph, all, symbols);
  return symbols;
}

std::vector<Symbol> symbols_found_by(const Graph& graph, const Node& node) {
  std::vector<Symbol> found;
  if (const auto* loop = std::get_if<ops::Loop>(&node.op);
      loop != nullptr && loop->is_planned() && !loop->is_counted())
    loop->trips.list_symbols(found);
  const auto* bound = std::get_if<ops::Bound>(&node.op);
  for (size_t axis = 0; bound != nullptr && axis < bound->shape.size(); ++axis) {
    if (!graph.type(node.inputs[0]).size(axis).is_known()) bound->shape[axis].list_symbols(found);
  }
  return found;
}

Graph extract_model(const Graph& graph, const std::vector<Port>& inputs, const std::vector<Port>& outputs) {
  std::map<std::string, ValueId> sources;
  for (const Node& node : graph.nodes()) {
    for (const Symbol& symbol : symbols_found_by(graph, node)) sources[symbol.name] = node.outputs.front();
  }
  std::vector<Port> kept = outputs;
  for (;;) {
    Graph part = extract(graph, inputs, kept);
    const size_t before = kept.size();
    std::vector<Symbol> missing = sources.empty() ? std::vector<Symbol>() : symbols_of(part, true);
    strike_found(part, missing);
    for (const Symbol& symbol : missing) {
      if (const auto source = sources.extract(symbol.name)) kept.push_back({"", source.mapped()});
    }
    if (kept.size() > before) continue;
    part.keep_outputs(outputs.size());
    return part;
  }
}

std::vector<SizeRule> size_rules_of(const Graph& graph) {
  std::vector<SizeRule> rules;
  for (const State& state : graph.states) add_state_rules(graph, state, rules);
  add_rules(graph, rules);
  std::set<std::string> seen;
  std::erase_if(rules, [&](const SizeRule& rule) {
    return !seen.insert((rule.left - rule.right).text() + (rule.allows_less ? "<" : "=")).second;
  });
  return rules;
}

void SizeReader::read(const std::string& what, const TensorType& declared, const TensorType& given) {
  if (!conforms(given, declared))
    throw InputError("{}: expected {}, got {}", what, to_string(declared), to_string(given));
  for (size_t axis = 0; axis < declared.live.size(); ++axis) {
    const Symbol* symbol = declared.live[axis].symbol();
    if (symbol == nullptr) continue;
    const int64_t extent = given.shape[axis];
    if (extent < symbol->least || extent > symbol->most) {
      throw InputError("{} is {}, but axis {} has the range {}: expected {}", what, to_string(given), axis,
                       to_string(declared.live[axis]), to_string(declared));
    }
    const auto [known, is_new] = values.try_emplace(symbol->name, extent);
    if (is_new) sources_[symbol->name] = what;
    if (known->second != extent) {
      throw InputError(
          "{} has {} along axis {}, and {} has {}, but they share the dimension \"{}\", of the range {}",
          what, extent, axis, sources_[symbol->name], known->second, symbol->name,
          to_string(declared.live[axis]));
    }
  }
}

TensorType starting_type(const TensorType& declared, const SizeValues& known) {
  return substituted(declared.at(known), [](const Symbol& symbol) { return Size(symbol.least); });
}

const TensorType& input_type(const Graph& graph, const std::string& name) {
  return port_type(graph, graph.inputs(), name);
}

const TensorType& output_type(const Graph& graph, const std::string& name) {
  return port_type(graph, graph.outputs(), name);
}

}  // namespace tilewright
