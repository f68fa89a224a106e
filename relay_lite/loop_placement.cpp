// The placement of a loop: its body's steps stand once, and the trip's number moves their tensors.
#include <algorithm>

#include "relay_lite/placer.hpp"

namespace tilewright {
namespace {

/// One buffer with room for several tensors of a type, one after another.
class Slots {
 public:
  Slots(Placement& placement, const TensorType& type, const Size& count)
      : type_(type), stride_(type.sizes().product()) {
    const TensorType all = TensorType::of(type.dtype, {count, stride_});
    buffer_ = placement.placed.add_tensor(all, Layout::dense(all), placement.home_of(all)).buffer;
  }

  View at(const Size& slot) const {
    return {buffer_, type_, {type_.sizes().strides(), slot * stride_, type_.dtype}};
  }
  /// The slots from `first` on, as one tensor of that type.
  View from(const Size& first, const TensorType& stacked) const {
    return {buffer_, stacked, {stacked.sizes().strides(), first * stride_, type_.dtype}};
  }

 private:
  TensorType type_;
  Size stride_;
  BufferId buffer_ = 0;
};

}  // namespace

// A carried value alternates between two slots, so that no trip overwrites what it reads. One that is also
// stacked has a slot for each trip instead, and is never copied.
bool Placer::place_as_loop(const Group& group) {
  const Node& node = last_node(group);
  const auto* loop = std::get_if<ops::Loop>(&node.op);
  const auto is_bounded = [&](ValueId value) { return graph_.type(value).is_bounded(); };
  if (loop == nullptr || !loop->is_planned() || targets_[0].library == Library::Reference ||
      !std::ranges::all_of(node.outputs, is_bounded))
    return false;
  const std::vector<Port>& made = loop->body->outputs();
  const size_t carried = loop->carried, first_result = 1 + carried;
  const Size most_trips = loop->trips.most();

  std::vector<std::optional<View>> destinations(made.size());
  std::vector<View> arguments(1);
  Step start{.kind = StepKind::Loop,
             .layers = node.layers,
             .schedule = "loop",
             .reason = "repeats the steps below",
             .repeat = {0, loop->counter, loop->limit, loop->trips}};
  if (!loop->is_counted()) {
    start.inputs = {Slots(placement_, {DType::Bool, {}}, 1).at(0)};
    copy(node.inputs[1], *(destinations[0] = start.inputs[0]), node.layers);
  }
  for (size_t index = 0; index < carried; ++index) {
    const ValueId output = node.outputs[index];
    size_t result = first_result;
    while (result < made.size() &&
           (made[result].value != made[1 + index].value || views_.contains(node.outputs[result - 1])))
      ++result;
    const bool is_stacked = result < made.size();
    const Slots slots(placement_, graph_.type(output), is_stacked ? most_trips + 1 : 2);
    const auto after = [&](const Size& trips) { return slots.at(is_stacked ? trips : trips % 2); };
    copy(node.inputs[2 + index], after(0), node.layers);
    arguments.push_back(after(loop->counter));
    destinations[1 + index] = after(loop->counter + 1);
    views_[output] = after(loop->trips);
    if (is_stacked) views_[node.outputs[result - 1]] = slots.from(1, graph_.type(node.outputs[result - 1]));
  }
  for (size_t result = first_result; result < made.size(); ++result) {
    const ValueId output = node.outputs[result - 1];
    if (views_.contains(output)) continue;
    const Slots slots(placement_, loop->body->type(made[result].value), most_trips);
    destinations[result] = slots.at(loop->counter);
    views_[output] = slots.from(0, graph_.type(output));
  }
  for (const ValueId argument : std::span(node.inputs).subspan(2 + carried))
    arguments.push_back(views_.at(argument));

  const size_t position = placed_.steps.size();
  placed_.steps.push_back(std::move(start));
  Placer(placement_, prepare_graph(*loop->body, {}, placement_.targets))
      .place_body(arguments, destinations, node.layers);
  placed_.steps[position].repeat.steps = placed_.steps.size() - position - 1;
  return true;
}

void Placer::place_body(const std::vector<View>& arguments,
                        const std::vector<std::optional<View>>& destinations,
                        const std::vector<Layer>& layers) {
  // The first input is the iteration, for which a planned body has the counter.
  for (size_t input = 1; input < arguments.size(); ++input)
    views_[graph_.inputs()[input].value] = arguments[input];
  for (size_t output = 0; output < destinations.size(); ++output) {
    const std::optional<View>& view = destinations[output];
    const ValueId value = graph_.outputs()[output].value;
    if (view && placed_.memory(*view) == memory_of(targets_[0]))
      wholes_.insert({value, {{view->buffer, graph_.type(value), view->layout}, targets_.data()}});
  }
  place_groups();
  for (size_t output = 0; output < destinations.size(); ++output) {
    if (destinations[output]) copy(graph_.outputs()[output].value, *destinations[output], layers);
  }
}

}  // namespace tilewright
