#include "relay_lite/placement.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/role.hpp"
#include "relay_lite/passes/fusion.hpp"
#include "relay_lite/passes/layouts.hpp"
#include "relay_lite/passes/rewriter.hpp"

namespace tilewright {
namespace {

using passes::Arrangement;
using passes::Group;

/// Below this many elements a part, one kernel that picks among a Concat's parts beats a copy of each.
constexpr int64_t kSmallestCopiedPart = 4096;

class Placer {
 public:
  Placer(const Graph& graph, std::span<const Target> targets, ChoiceSource* choices, Assembler& assembler)
      : graph_(graph),
        targets_(targets),
        choices_(choices),
        assembler_(assembler),
        opt_level_(targets[0].library == Library::Reference ? 0 : targets[0].opt_level),
        readers_(passes::readers_of(graph)) {}

  void run() {
    for (const Port& input : graph_.inputs()) {
      const TensorType& type = graph_.type(input.value);
      // A device cannot hold what is larger than its largest buffer, so that goes to a later target.
      const bool fits = is_static(type.shape) && type.bytes() <= targets_[0].device.max_alloc;
      views_[input.value] =
          assembler_.add_tensor(type, Layout::dense(type), fits ? memory_of(targets_[0]) : Memory::Host);
      assembler_.package.inputs.push_back({input.name, views_[input.value], input.fixed});
    }
    std::vector<Group> groups = passes::fuse(graph_, opt_level_);
    // Only this library has a kernel for the pair. A CPU spends its time on the arithmetic, which the pair
    // keeps.
    if (opt_level_ >= 3 && targets_[0].library == Library::OpenCl)
      groups = passes::join_separable(graph_, std::move(groups));
    for (const Group& group : groups) {
      if (!place_as_view(group) && !place_as_parts(group)) place_as_step(group);
    }
    for (const Port& output : graph_.outputs()) {
      const auto& constant = graph_.value(output.value).constant;
      assembler_.package.outputs.push_back(
          {output.name, constant ? assembler_.add_constant(*constant) : views_.at(output.value)});
    }
  }

 private:
  /// The buffer of a Concat, which is chosen when the first of its parts is.
  struct Whole {
    View view;
    const Target* target;
  };

  const Node& last_node(const Group& group) const { return graph_.nodes()[group.nodes.back()]; }
  bool is_output(ValueId value) const { return !readers_[value].empty() && readers_[value].back() < 0; }

  template <typename Predicate>
  bool has_reader(ValueId value, Predicate predicate) const {
    return std::ranges::any_of(readers_[value],
                               [&](int reader) { return reader >= 0 && predicate(graph_.nodes()[reader]); });
  }

  bool place_as_view(const Group& group) {
    const Node& node = last_node(group);
    if (opt_level_ < 1 || group.inputs.empty() || ir::role_of(graph_, node) != ir::Role::View) return false;
    const View& source = views_.at(node.inputs[0]);
    const TensorType& type = graph_.type(node.outputs[0]);
    const std::optional<Layout> layout =
        passes::view_through(node.op, source.type.shape, source.layout, type.shape);
    if (!layout || (is_output(node.outputs[0]) && !passes::is_plain(type, *layout))) return false;
    views_[node.outputs[0]] = {source.buffer, type, *layout};
    return true;
  }

  /// The Concat in whose buffer this value may lie.
  const Node* enclosing_concat(ValueId value) const {
    if (opt_level_ < 2 || is_output(value)) return nullptr;
    for (const int reader : readers_[value]) {
      const Node& node = graph_.nodes()[reader];
      if (std::holds_alternative<ops::Concat>(node.op) && ir::role_of(graph_, node) != ir::Role::Opaque)
        return &node;
    }
    return nullptr;
  }

  static Layout part_layout(Layout whole, int64_t axis, int64_t start) {
    whole.offset += start * whole.strides[axis];
    return whole;
  }

  bool stores_half(ValueId value, const Target& target) const {
    const auto stays_single = [&](const Node& node) {
      return std::ranges::any_of(node.layers,
                                 [&](const Layer& layer) { return target.fp32_layers.contains(layer.name); });
    };
    return target.precision == Precision::Fp16 && graph_.type(value).dtype == DType::Float32 &&
           !stays_single(graph_.nodes()[graph_.value(value).producer]) && !has_reader(value, stays_single);
  }

  /// Where a kernel on `target` is to write the value, and the value whose buffer that is: its own, or that
  /// of a Concat of which it is a part.
  std::pair<Layout, ValueId> destination(ValueId value, const Arrangement& wish, const Target& target) const {
    if (const auto whole = wholes_.find(value); whole != wholes_.end())
      return {whole->second.view.layout, value};
    const TensorType& type = graph_.type(value);
    if (is_output(value)) return {Layout::dense(type), value};
    const DType storage = stores_half(value, target) ? DType::Float16 : type.dtype;
    if (const Node* concat = enclosing_concat(value)) {
      const auto [layout, owner] = destination(concat->outputs[0], {wish.order}, target);
      const auto whole = wholes_.find(owner);
      const bool fits = !target.uses_opencl() || graph_.type(owner).bytes() <= target.device.max_alloc;
      // A part that other kernels read too keeps the order and the precision that they expect.
      const bool suits = readers_[value].size() == 1 || (!is_output(owner) && layout.storage == storage);
      if (fits && suits && (whole == wholes_.end() || whole->second.target == &target)) {
        const int64_t axis = std::get<ops::Concat>(concat->op).axis;
        int64_t start = 0;
        for (auto part = concat->inputs.begin(); *part != value; ++part)
          start += graph_.type(*part).shape[axis];
        return {part_layout(layout, axis, start), owner};
      }
    }
    Layout layout = passes::ordered_layout(type.shape, wish.order, storage);
    layout.image_width = wish.image_width;
    return {layout, value};
  }

  /// Makes the buffers that `destination` spoke of.
  View allocate(ValueId value, const Arrangement& wish, const Target& target) {
    if (const auto whole = wholes_.find(value); whole != wholes_.end()) return whole->second.view;
    const auto [layout, owner] = destination(value, wish, target);
    if (owner == value) return assembler_.add_tensor(graph_.type(value), layout, memory_of(target));
    const ValueId concat = enclosing_concat(value)->outputs[0];
    const View whole = allocate(concat, {wish.order}, target);
    wholes_.insert({concat, {whole, &target}});
    return {whole.buffer, graph_.type(value), layout};
  }

  /// The value, where kernels of that memory can read it.
  View view_in(ValueId value, Memory memory) {
    const View& view = views_.at(value);
    if (assembler_.memory(view) == memory) return view;
    if (!transferred_.contains(value)) transferred_[value] = assembler_.add_transfer(view, memory);
    return transferred_[value];
  }

  std::vector<Layout> input_layouts(const std::vector<ValueId>& inputs, const Target& target) const {
    std::vector<Layout> layouts;
    for (const ValueId input : inputs) {
      layouts.push_back(views_.at(input).layout);
      if (!target.uses_opencl()) layouts.back().image_width = 0;
    }
    return layouts;
  }

  const Selection& select(const Workload& workload, const Target& target) {
    const std::string key = std::string(to_string(target.library)) +
                            (uses_half(workload.graph, target) ? "/half " : " ") + workload_key(workload);
    auto found = selections_.find(key);
    if (found == selections_.end())
      found = selections_.emplace(key, select_schedule(workload, target, choices_)).first;
    return found->second;
  }

  void add_kernel(Graph graph, const std::vector<ValueId>& inputs, const View& output, const Target& target,
                  const Selection& selection) {
    std::vector<View> views;
    views.reserve(inputs.size());
    for (const ValueId input : inputs) views.push_back(view_in(input, memory_of(target)));
    assembler_.add_kernel(std::move(graph), std::move(views), output, target, selection);
  }

  void copy_part(const Node& concat, ValueId part, const View& to, const Target& target) {
    const Value& value = graph_.value(part);
    Workload copy{.output = to.layout};
    const ValueId source = value.constant ? copy.graph.add_constant(*value.constant)
                                          : copy.graph.add_input("input0", value.type);
    copy.graph.add_output("output0",
                          copy.graph.add_node(ops::Cast{value.type.dtype}, {source}, concat.layers)[0]);
    const std::vector<ValueId> inputs = value.constant ? std::vector<ValueId>{} : std::vector<ValueId>{part};
    copy.inputs = input_layouts(inputs, target);
    const Selection& selection = select(copy, target);
    if (selection.choice) return add_kernel(copy.graph, inputs, to, target, selection);
    assembler_.add_reference(copy.graph,
                             value.constant ? std::vector<View>{} : std::vector<View>{views_.at(part)}, {to},
                             selection.reason);
  }

  /// Completes a Concat whose parts are large, or some of which are in place already.
  bool place_as_parts(const Group& group) {
    const Node& node = last_node(group);
    const auto* concat = std::get_if<ops::Concat>(&node.op);
    if (concat == nullptr || opt_level_ < 2 || ir::role_of(graph_, node) == ir::Role::Opaque) return false;
    const ValueId value = node.outputs[0];
    if (!wholes_.contains(value)) {
      const Target& target = targets_[0];
      if (element_count(graph_.type(value).shape) < kSmallestCopiedPart * std::ssize(node.inputs))
        return false;
      Workload workload{passes::graph_of(graph_, group), input_layouts(group.inputs, target),
                        Layout::dense(graph_.type(value))};
      if (search_spaces(workload, target).empty()) return false;
      wholes_.insert({value, {allocate(value, {wish_for(workload, value, target).order}, target), &target}});
    }
    const auto [whole, target] = wholes_.at(value);
    int64_t start = 0;
    for (const ValueId part : node.inputs) {
      const View place{whole.buffer, graph_.type(part), part_layout(whole.layout, concat->axis, start)};
      const auto made = views_.find(part);
      if (made == views_.end() || made->second.buffer != place.buffer || made->second.layout != place.layout)
        copy_part(node, part, place, *target);
      start += place.type.shape[concat->axis];
    }
    views_[value] = whole;
    return true;
  }

  Arrangement wish_for(const Workload& workload, ValueId value, const Target& target) const {
    return passes::arrange(workload, target, has_reader(value, [&](const Node& reader) {
                             return passes::slides_window(reader.op) && reader.inputs[0] == value;
                           }));
  }

  void place_as_step(const Group& group) {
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
      const Arrangement wish = wish_for(workload, value, target);
      workload.output = destination(value, wish, target).first;
      Selection selection = select(workload, target);
      if (!selection.choice) {
        refusals += "not on " + std::string(to_string(target.library)) + ": " + selection.reason + "; ";
        continue;
      }
      selection.reason = refusals + selection.reason + (wish.note.empty() ? "" : "; " + wish.note);
      views_[value] = allocate(value, wish, target);
      return add_kernel(std::move(workload.graph), group.inputs, views_[value], target, selection);
    }

    std::vector<View> inputs;
    std::vector<View> outputs;
    inputs.reserve(group.inputs.size());
    for (const ValueId input : group.inputs) inputs.push_back(views_.at(input));
    for (const ValueId output : node.outputs) {
      const TensorType& type = graph_.type(output);
      outputs.push_back(views_[output] = assembler_.add_tensor(type, Layout::dense(type), Memory::Host));
    }
    assembler_.add_reference(
        std::move(workload.graph), std::move(inputs), std::move(outputs),
        refusals.empty() ? "the target is the reference" : refusals + "so it runs on the reference");
  }

  std::string why_opaque(const Node& node) const {
    for (const auto* values : {&node.inputs, &node.outputs}) {
      for (const ValueId value : *values) {
        const Shape& shape = graph_.type(value).shape;
        if (!is_static(shape)) return "its shape depends on the data";
        if (element_count(shape) == 0) return "it has an empty tensor";
      }
    }
    return op_name(node.op) + " has no generated kernel";
  }

  const Graph& graph_;
  std::span<const Target> targets_;
  ChoiceSource* choices_;
  Assembler& assembler_;
  int opt_level_;
  std::vector<std::vector<int>> readers_;
  std::unordered_map<ValueId, View> views_, transferred_;
  std::unordered_map<ValueId, Whole> wholes_;
  std::unordered_map<std::string, Selection> selections_;
};

}  // namespace

void place_graph(const Graph& graph, std::span<const Target> targets, ChoiceSource* choices,
                 Assembler& assembler) {
  Placer(graph, targets, choices, assembler).run();
}

}  // namespace tilewright
