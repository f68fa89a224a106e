// The placement of kernels and of the tensors between them.
#include <algorithm>

#include "ir/role.hpp"
#include "relay_lite/passes/narrow_weights.hpp"
#include "relay_lite/passes/passes.hpp"
#include "relay_lite/passes/rewriter.hpp"
#include "relay_lite/placer.hpp"

namespace tilewright {
namespace {

/// Below this many elements a part, one kernel that picks among a Concat's parts beats a copy of each.
constexpr int64_t kSmallestCopiedPart = 4096;

Layout part_layout(Layout whole, int64_t axis, const Size& start) {
  whole.offset += start * whole.strides[axis];
  return whole;
}

bool is_same_place(const View& one, const View& other) {
  return one.buffer == other.buffer && one.layout == other.layout;
}

/// The first tensor with a name from which an unbounded one follows.
std::string tensor_to_bound(const Graph& graph, ValueId value) {
  std::string name;
  for (;;) {
    if (!graph.value(value).name.empty()) name = graph.value(value).name;
    if (graph.value(value).producer < 0) return name;
    const std::vector<ValueId>& inputs = graph.nodes()[graph.value(value).producer].inputs;
    const auto earlier =
        std::ranges::find_if(inputs, [&](ValueId input) { return !graph.type(input).is_bounded(); });
    if (earlier == inputs.end()) return name;
    value = *earlier;
  }
}

}  // namespace

Placer::Placer(Placement& placement, PreparedGraph prepared)
    : placement_(placement),
      placed_(placement.placed),
      bundler_(placement.placed, placement.chooser),
      targets_(placement.targets),
      prepared_(std::move(prepared)),
      graph_(prepared_.graph),
      opt_level_(targets_[0].library == Library::Reference ? 0 : targets_[0].opt_level),
      readers_(passes::readers_of(graph_)),
      ends_group_(graph_.nodes().size()) {
  for (const Group& group : prepared_.groups) ends_group_[group.nodes.back()] = true;
  for (const auto& [lookup, product] : passes::tied_tables(graph_)) tied_.insert({lookup, product});
}

void Placer::place_groups() {
  bool is_checked = prepared_.checks.empty();
  for (auto next = prepared_.groups.begin(); next != prepared_.groups.end();) {
    const Group& group = *next++;
    if (!is_checked && checks_early_ &&
        (views_.contains(graph_.outputs().back().value) ||
         graph_.value(graph_.outputs().back().value).constant)) {
      place_check();
      is_checked = true;
    }
    if (place_as_loop(group) || place_as_view(group) || place_as_parts(group)) continue;
    if (next != prepared_.groups.end() && joins_next(group, *next)) {
      std::vector<int> nodes = next->nodes;
      nodes.insert(std::ranges::lower_bound(nodes, group.nodes[0]), group.nodes[0]);
      *next = passes::group_of(graph_, nodes);
    } else {
      place_as_step(group);
    }
  }
  if (!is_checked) place_check();
}

bool Placer::joins_next(const Group& group, const Group& next) const {
  const Node& node = last_node(group);
  if (opt_level_ < 2 || group.nodes.size() > 1 || group.inputs.empty() || !is_any_of<ops::Reshape>(node.op) ||
      ir::role_of(graph_, node) != ir::Role::View)
    return false;
  const ValueId value = node.outputs[0];
  const auto is_map = [&](int index) {
    const Node& each = graph_.nodes()[index];
    const auto* gather = std::get_if<ops::Gather>(&each.op);
    return ir::role_of(graph_, each) == ir::Role::Elementwise || (gather != nullptr && gather->in_range);
  };
  return readers_[value].size() == 1 && std::ranges::count(next.nodes, readers_[value][0]) > 0 &&
         std::ranges::all_of(next.nodes, is_map) &&
         graph_.type(last_node(next).outputs[0]).sizes() == graph_.type(value).sizes() &&
         !wholes_.contains(value) && views_.at(node.inputs[0]).layout.image_width == 0;
}

void Placer::place_check() {
  const View indices = view_of(graph_.outputs().back().value);
  placed_.steps.push_back({.kind = StepKind::Check,
                           .schedule = "check",
                           .reason = "the host checks the indices that the model has computed",
                           .inputs = {indices},
                           .checks = prepared_.checks});
}

template <typename Predicate>
bool Placer::has_reader(ValueId value, Predicate predicate) const {
  return std::ranges::any_of(readers_[value],
                             [&](int reader) { return reader >= 0 && predicate(graph_.nodes()[reader]); });
}

bool Placer::place_as_view(const Group& group) {
  const Node& node = last_node(group);
  if (opt_level_ < 1 || group.inputs.empty() || ir::role_of(graph_, node) != ir::Role::View) return false;
  const View& source = views_.at(node.inputs[0]);
  const TensorType& type = graph_.type(node.outputs[0]);
  const std::optional<Layout> layout =
      passes::view_through(node.op, graph_.type(node.inputs[0]).sizes(), source.layout, type.sizes());
  if (!layout || (is_output(node.outputs[0]) && !passes::is_plain(type, *layout))) return false;
  views_[node.outputs[0]] = {source.buffer, type, *layout};
  return true;
}

const Node* Placer::enclosing_concat(ValueId value) const {
  if (opt_level_ < 2 || is_output(value)) return nullptr;
  for (const int reader : readers_[value]) {
    const Node& node = graph_.nodes()[reader];
    if (std::holds_alternative<ops::Concat>(node.op) && ir::role_of(graph_, node) != ir::Role::Opaque &&
        ends_group_[reader])
      return &node;
  }
  return nullptr;
}

bool Placer::stores_half(ValueId value, const Target& target) const {
  const auto stays_single = [&](const Node& node) {
    return std::ranges::any_of(node.layers,
                               [&](const Layer& layer) { return target.fp32_layers.contains(layer.name); });
  };
  return target.precision == Precision::Fp16 && graph_.type(value).dtype == DType::Float32 &&
         !prepared_.wide[value] && !stays_single(graph_.nodes()[graph_.value(value).producer]) &&
         !has_reader(value, stays_single);
}

passes::Arrangement Placer::whole_arrangement(const Node& concat, const Arrangement& part,
                                              const Target& target) const {
  return passes::in_image_if_possible(graph_.type(concat.outputs[0]), part.order, target);
}

std::pair<Layout, ValueId> Placer::destination(ValueId value, const Arrangement& arrangement,
                                               const Target& target) const {
  if (const auto whole = wholes_.find(value); whole != wholes_.end())
    return {whole->second.view.layout, value};
  const TensorType& type = graph_.type(value);
  if (is_output(value)) return {Layout::dense(type), value};
  const DType storage = stores_half(value, target) ? DType::Float16 : type.dtype;
  if (const Node* concat = enclosing_concat(value)) {
    const auto [layout, owner] =
        destination(concat->outputs[0], whole_arrangement(*concat, arrangement, target), target);
    const auto whole = wholes_.find(owner);
    const bool fits = !target.is_gpu() || graph_.type(owner).largest().bytes() <= target.device.max_alloc;
    // A part that other kernels read too keeps the order and the precision that they expect.
    // No kernel may read the image that it writes, so there it must have no other reader at all.
    const bool is_alone = readers_[value].size() == 1;
    const bool suits = layout.image_width == 0
                           ? is_alone || (!is_output(owner) && layout.storage == storage)
                           : is_alone && std::ranges::count(concat->inputs, value) == 1 &&
                                 arrangement.image_width > 0 && passes::parts_fill_texels(graph_, *concat);
    if (fits && suits && (whole == wholes_.end() || whole->second.target == &target)) {
      const int64_t axis = std::get<ops::Concat>(concat->op).axis;
      Size start;
      for (auto part = concat->inputs.begin(); *part != value; ++part) start += graph_.type(*part).size(axis);
      return {part_layout(layout, axis, start), owner};
    }
  }
  return {passes::ordered_layout(type.sizes(), arrangement, storage), value};
}

View Placer::allocate(ValueId value, const Arrangement& arrangement, const Target& target) {
  if (const auto whole = wholes_.find(value); whole != wholes_.end() && whole->second.target == &target)
    return whole->second.view;
  const auto [layout, owner] = destination(value, arrangement, target);
  if (owner == value) return placed_.add_tensor(graph_.type(value), layout, memory_of(target));
  const Node& concat = *enclosing_concat(value);
  const View whole = allocate(concat.outputs[0], whole_arrangement(concat, arrangement, target), target);
  wholes_.insert({concat.outputs[0], {whole, &target}});
  return {whole.buffer, graph_.type(value), layout};
}

View Placer::view_of(ValueId value) {
  const std::optional<Tensor>& constant = graph_.value(value).constant;
  return constant ? placed_.add_constant(*constant) : views_.at(value);
}

View Placer::view_in(ValueId value, Memory memory) {
  const View& view = views_.at(value);
  if (placed_.memory(view) == memory) return view;
  if (!transferred_.contains(value)) transferred_[value] = placed_.add_transfer(view, memory);
  return transferred_[value];
}

std::vector<Layout> Placer::input_layouts(const std::vector<ValueId>& inputs, const Target& target) const {
  std::vector<Layout> layouts;
  for (const ValueId input : inputs) {
    layouts.push_back(views_.at(input).layout);
    if (!target.is_gpu()) layouts.back().image_width = 0;
  }
  return layouts;
}

std::vector<Variant> Placer::variants_of(Workload& workload, const Target& target, bool is_tied) {
  const Graph& graph = workload.graph;
  const auto is_live = [](const Value& value) { return !value.type.live.empty(); };
  workload.shares_weights =
      is_tied || (ir::find_anchor(graph) != nullptr &&
                  (placement_.shares_weights || std::ranges::any_of(graph.values(), is_live)));
  return placement_.chooser.choose(workload, target);
}

void Placer::copy(ValueId value, const View& to, const std::vector<Layer>& layers) {
  const std::optional<Tensor>& constant = graph_.value(value).constant;
  if (!constant) return copy(views_.at(value), to, layers);
  Workload workload{.output = to.layout};
  workload.graph.add_output("output0",
                            workload.graph.add_node(ops::Cast{constant->dtype()},
                                                    {workload.graph.add_constant(*constant)}, layers)[0]);
  add_copy(std::move(workload), {}, to);
}

void Placer::copy(const View& from, const View& to, const std::vector<Layer>& layers) {
  if (is_same_place(from, to)) return;
  Workload workload{.inputs = {from.layout}, .output = to.layout};
  workload.graph.add_output(
      "output0", workload.graph.add_node(ops::Cast{from.type.dtype},
                                         {workload.graph.add_input("input0", from.type)}, layers)[0]);
  add_copy(std::move(workload), {from}, to);
}

void Placer::add_copy(Workload workload, std::vector<View> sources, const View& to) {
  std::string reason = "the target is the reference";
  for (const Target& target : targets_) {
    if (target.library == Library::Reference || memory_of(target) != placed_.memory(to)) continue;
    if (!sources.empty() && !target.is_gpu()) workload.inputs[0].image_width = 0;
    const std::vector<Variant> variants = variants_of(workload, target);
    reason = variants.back().selection.reason;
    if (!variants.back().selection.choice) break;
    for (View& source : sources) {
      if (placed_.memory(source) != memory_of(target))
        source = placed_.add_transfer(source, memory_of(target));
    }
    return bundler_.add_kernel(workload, variants, sources, to, target);
  }
  placed_.add_reference(std::move(workload.graph), std::move(sources), {to}, reason);
}

bool Placer::place_as_parts(const Group& group) {
  const Node& node = last_node(group);
  const auto* concat = std::get_if<ops::Concat>(&node.op);
  if (concat == nullptr || opt_level_ < 2 || ir::role_of(graph_, node) == ir::Role::Opaque) return false;
  const ValueId value = node.outputs[0];
  if (!wholes_.contains(value)) {
    const Target& target = targets_[0];
    if (element_count(graph_.type(value).largest().shape) < kSmallestCopiedPart * std::ssize(node.inputs))
      return false;
    const Workload workload{passes::graph_of(graph_, group), input_layouts(group.inputs, target),
                            Layout::dense(graph_.type(value))};
    if (search_spaces(workload, target).empty()) return false;
    const Arrangement arrangement = arrangement_of(workload, value, target);
    if (destination(value, arrangement, target).first.image_width > 0 &&
        !passes::parts_fill_texels(graph_, node))
      return false;
    wholes_.insert({value, {allocate(value, arrangement, target), &target}});
  }
  const View whole = wholes_.at(value).view;
  Size start;
  for (const ValueId part : node.inputs) {
    copy(part, {whole.buffer, graph_.type(part), part_layout(whole.layout, concat->axis, start)},
         node.layers);
    start += graph_.type(part).size(concat->axis);
  }
  views_[value] = whole;
  return true;
}

passes::Arrangement Placer::arrangement_of(const Workload& workload, ValueId value,
                                           const Target& target) const {
  std::optional<int> wanted;
  has_reader(value, [&](const Node& reader) {
    // An output is dense, so its vectors run along its last axis.
    if (passes::enlarges_much(graph_, reader) && is_output(reader.outputs[0]) &&
        ir::find_anchor(workload.graph) == nullptr)
      wanted = graph_.type(value).rank() - 1;
    else
      wanted = passes::wanted_innermost(graph_, reader, value, target);
    return wanted.has_value();
  });
  std::vector<const Node*> views;
  for (ValueId next = value; opt_level_ >= 2 && readers_[next].size() == 1 && !is_output(next);) {
    const Node& reader = graph_.nodes()[readers_[next][0]];
    if (ir::role_of(graph_, reader) != ir::Role::View) break;
    next = views.emplace_back(&reader)->outputs[0];
  }
  return passes::suited_to_views(passes::arrange(workload, target, wanted), graph_, views);
}

void Placer::place_as_step(const Group& group) {
  const Node& node = last_node(group);
  Workload workload{passes::graph_of(graph_, group)};
  std::string refusals;
  for (const Target& target : targets_) {
    if (target.library == Library::Reference) break;
    if (ir::role_of(graph_, node) == ir::Role::Opaque) {
      refusals = why_opaque(node) + "; ";
      break;
    }
    const ValueId value = node.outputs[0];
    workload.inputs = input_layouts(group.inputs, target);
    const Arrangement arrangement = arrangement_of(workload, value, target);
    workload.output = destination(value, arrangement, target).first;
    const auto whole = wholes_.find(value);
    workload.is_in_place = is_any_of<ops::ScatterElements, ops::ScatterND>(node.op) &&
                           whole != wholes_.end() && whole->second.target == &target &&
                           views_.contains(node.inputs[0]) &&
                           is_same_place(views_.at(node.inputs[0]), whole->second.view);
    const bool is_tied = opt_level_ >= 2 && std::ranges::any_of(group.nodes, [&](int index) {
                           return tied_.contains(&graph_.nodes()[index]);
                         });
    std::vector<Variant> variants = variants_of(workload, target, is_tied);
    if (const Selection& selection = variants.back().selection; !selection.choice) {
      refusals += "not on " + std::string(to_string(target.library)) + ": " + selection.reason + "; ";
      continue;
    }
    for (Variant& variant : variants)
      variant.selection.reason =
          refusals + variant.selection.reason + (arrangement.note.empty() ? "" : "; " + arrangement.note);
    views_[value] = allocate(value, arrangement, target);
    std::vector<View> operands;
    operands.reserve(group.inputs.size());
    for (const ValueId input : group.inputs) operands.push_back(view_in(input, memory_of(target)));
    return bundler_.add_kernel(workload, variants, operands, views_[value], target);
  }
  std::vector<View> inputs;
  std::vector<View> outputs;
  inputs.reserve(group.inputs.size());
  for (const ValueId input : group.inputs) inputs.push_back(views_.at(input));
  for (const ValueId output : node.outputs) {
    const TensorType& type = graph_.type(output);
    outputs.push_back(views_[output] = placed_.add_tensor(type, Layout::dense(type), Memory::Host));
  }
  placed_.add_reference(
      std::move(workload.graph), std::move(inputs), std::move(outputs),
      refusals.empty() ? "the target is the reference" : refusals + "so it runs on the reference");
}

std::string Placer::why_opaque(const Node& node) const {
  if (is_any_of<ops::Bound>(node.op)) return "the host reads the extent that has a bound";
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) {
      const TensorType& type = graph_.type(value);
      if (type.is_bounded()) {
        if (element_count(type.largest().shape) == 0) return "it has an empty tensor";
        continue;
      }
      const std::string name = tensor_to_bound(graph_, value);
      return "its shape depends on the data" +
             (name.empty() ? ""
                           : " (what follows the tensor \"" + name +
                                 "\" runs as kernels if --shape gives that a range)");
    }
  }
  return op_name(node.op) + " has no generated kernel";
}

}  // namespace tilewright
