#include "relay_lite/builder/channels_first.hpp"

#include <algorithm>

namespace tilewright::build {
namespace {

/// The channels-first axis that stands at each channels-last position.
Integers channels_last_order(int64_t rank) {
  Integers order = axis_range(0, rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

bool was_made_channels_last(Term term) {
  const Graph& graph = term.builder().graph();
  const int producer = graph.value(term.id()).producer;
  if (producer < 0 || term.rank() < 4 || !term.type().is_bounded()) return false;
  const auto* transposition = std::get_if<ops::Transpose>(&graph.nodes()[producer].op);
  return transposition && transposition->permutation == channels_last_order(term.rank());
}

/// Whether making `term` channels-first moves no data at run time.
bool is_free_to_move(Term term) {
  const Shape shape = term.shape();
  return was_made_channels_last(term) || term.is_constant() ||
         (term.type().is_bounded() && std::ranges::count(shape, 1) + 1 >= std::ssize(shape));
}

/// Restates a primitive's attributes for channels-first tensors, and returns how many of its inputs are such
/// tensors (the others are tables and fill values); 0 if it has to stay where it is.
size_t restate(Op& op, const Terms& inputs, int64_t rank) {
  const Integers order = channels_last_order(rank);
  const auto rotate = [](auto& entries) {
    std::rotate(entries.begin() + 1, entries.end() - 1, entries.end());
  };
  if (auto* concatenation = std::get_if<ops::Concat>(&op)) {
    concatenation->axis = order[concatenation->axis];
    return inputs.size();
  }
  if (is_any_of<ops::Unary, ops::Binary, ops::Select, ops::Cast, ops::Dequantize, ops::Quantize,
                ops::Requantize>(op))
    return inputs.size();
  if (!was_made_channels_last(inputs[0])) return 0;
  if (auto* padding = std::get_if<ops::Pad>(&op)) {
    rotate(padding->begin);
    rotate(padding->end);
  } else if (auto* part = std::get_if<ops::Slice>(&op)) {
    rotate(part->starts);
    rotate(part->steps);
    rotate(part->shape);
  } else if (auto* reduction = std::get_if<ops::Reduce>(&op)) {
    for (int64_t& axis : reduction->axes) axis = order[axis];
    std::ranges::sort(reduction->axes);
  } else if (auto* resampling = std::get_if<ops::Resample>(&op)) {
    resampling->axis = order[resampling->axis];
  } else if (auto* lookup = std::get_if<ops::Gather>(&op); lookup && inputs[1].rank() == 1) {
    lookup->axis = order[lookup->axis];
  } else {
    return 0;
  }
  return 1;
}

}  // namespace

Term run_channels_first(const Op& op, const Terms& inputs) {
  const auto leader = std::ranges::find_if(inputs, was_made_channels_last);
  if (leader == inputs.end()) return {};
  const int64_t rank = leader->rank();
  Op restated = op;
  Terms moved = inputs;
  const std::span<Term> tensors = std::span(moved).first(restate(restated, inputs, rank));
  const auto fits = [&](Term term) { return term.rank() <= rank && is_free_to_move(term); };
  if (tensors.empty() || !std::ranges::all_of(tensors, fits)) return {};
  for (Term& term : tensors) {
    if (term.rank() > 0) term = move_axis(align(term, rank - term.rank(), rank), -1, 1);
  }
  return move_axis(leader->builder().add(restated, moved), 1, -1);
}

}  // namespace tilewright::build
