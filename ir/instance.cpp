#include "ir/instance.hpp"

#include <algorithm>

#include "ops/te/evaluator.hpp"

namespace tilewright::ir {
namespace {

Size step_of(const te::Expr& read, const Sizes& strides, const te::Expr& axis) {
  Size step;
  for (size_t index = 0; index < strides.size(); ++index)
    step += te::Affine(read->operands[index]).coefficient(axis) * strides[index];
  return step;
}

/// The same element in a shape that has the same last axis.
Coordinates regrouped(const Coordinates& at, const Sizes& from, const Sizes& to) {
  const auto rows_of = [](const Sizes& shape) { return Sizes(shape.begin(), shape.end() - 1); };
  Coordinates result = unflatten(flatten({at.begin(), at.end() - 1}, rows_of(from).strides()), rows_of(to));
  result.push_back(at.back());
  return result;
}

WeightMatrix weight_matrix(const Form& form, const Tensor& values) {
  const Axes& indices = form.rhs.read->operands;
  const std::vector<int64_t> strides = dense_strides(values.shape());
  WeightMatrix matrix{values,
                      {},
                      step_of(form.rhs.read, strides, form.depth).fixed(),
                      step_of(form.rhs.read, strides, form.column).fixed()};
  Axes roots = indices;
  for (const te::Guard& guard : form.rhs.guards) roots.push_back(guard.condition);
  std::vector<const te::Node*> first = te::nodes_of(roots), walked;
  std::erase_if(first, [](const te::Node* node) { return node->kind != te::NodeKind::Axis; });
  for (const Axes& axes : {form.batches, form.taps})
    std::ranges::transform(axes, std::back_inserter(walked), &te::Expr::get);
  const int count = fixed_points_of(form.batches) * fixed_points_of(form.taps);
  te::Evaluator evaluator(roots, {});
  evaluator.place(first, 0, 1);
  evaluator.place(walked, 0, count);
  evaluator.run();
  for (int point = 0; point < count; ++point) {
    const auto holds = [&](const te::Guard& guard) {
      return (evaluator.integer(*guard.condition, point) != 0) == guard.holds;
    };
    int64_t start = 0;
    for (size_t axis = 0; axis < indices.size(); ++axis)
      start += std::clamp<int64_t>(evaluator.integer(*indices[axis], point), 0, values.shape()[axis] - 1) *
               strides[axis];
    matrix.starts.push_back(std::ranges::all_of(form.rhs.guards, holds) ? start : -1);
  }
  return matrix;
}

/// Whether the rhs reads a tensor whose elements lie evenly along the depth and the column.
bool lies_evenly(const Form& form) {
  const Factor& rhs = form.rhs;
  if (!rhs.read) return false;
  for (const Axes& axes : {form.batches, {form.depth, form.column}}) {
    if (std::ranges::any_of(axes, [](const te::Expr& axis) { return axis && axis->is_live; })) return false;
  }
  return std::ranges::all_of(Axes{form.depth, form.column}, [&](const te::Expr& axis) {
    const size_t position = position_of(rhs.read->operands, axis);
    const Axes along =
        those(rhs.read->operands, [&](const te::Expr& index) { return te::uses(index, axis); });
    const auto tests = [&](const te::Guard& guard) { return te::uses(guard.condition, axis); };
    return along.size() <= 1 && is_linear_in(along, axis) && std::ranges::none_of(rhs.guards, tests) &&
           (along.empty() || along[0]->stays_below(rhs.read->source->type.size(position)));
  });
}

}  // namespace

Expr Instance::evaluate(const te::Expr& expression, const Point& point) const {
  return translate(expression, point, operands->reader(*node, form->inputs));
}

Store Instance::finish(const Point& point) const {
  Coordinates at;
  std::vector<Expr> guards;
  const Sizes own = operands->graph().type(node->outputs[0]).sizes(),
              result = operands->output_type().sizes();
  for (const te::Expr& index : form->coordinates) {
    const Size& extent = own[at.size()];
    at.push_back(translate_index(index, point));
    if (!index->stays_below(extent)) guards.push_back(at.back() >= 0 && at.back() < extent);
  }
  // Between the stages of an attention, reshapes may group the rows in another way.
  if (own != result) at = regrouped(at, own, result);
  Store store = operands->finish(at, evaluate(form->result, point));
  store.guards = std::move(guards);
  return store;
}

ValueId Instance::source_of(const te::Expr& read) const {
  return node->inputs[std::ranges::find(form->inputs, read->source) - form->inputs.begin()];
}

Size Instance::stride_of(const te::Expr& read, const te::Expr& axis) const {
  return step_of(read, operands->layout_of(source_of(read)).strides, axis);
}

Coordinates Instance::lhs_place(const Point& point) const {
  Coordinates place;
  for (const te::Expr& index : form->lhs.read->operands) place.push_back(translate_index(index, point));
  return place;
}

Expr Instance::is_inside(const Coordinates& place, size_t first, size_t end) const {
  const te::Node& read = *form->lhs.read;
  Expr inside = Halide::Internal::const_true();
  for (size_t axis = first; axis < std::min(end, place.size()); ++axis) {
    const Size extent = read.source->type.size(axis);
    if (read.operands[axis]->stays_below(extent)) continue;
    const Expr test = place[axis] >= 0 && place[axis] < extent;
    inside = Halide::Internal::is_const(inside) ? test : inside && test;
  }
  return inside;
}

Expr Instance::nearest(Coordinates place, size_t inner_axis) const {
  const te::Node& read = *form->lhs.read;
  for (size_t axis = 0; axis < place.size(); ++axis) {
    const Size extent = read.source->type.size(axis);
    if (axis == inner_axis) continue;
    if (!read.operands[axis]->stays_below(extent) ||
        std::ranges::count(form->slides, axis, &Slide::dimension) > 0)
      place[axis] = extent.is_fixed() ? Halide::clamp(place[axis], 0, value_of(extent - 1))
                                      : Halide::max(at_most(place[axis], extent - 1), 0);
  }
  return operands->at(source_of(form->lhs.read), place);
}

Expr Instance::padded(const Coordinates& place, const Expr& inside, const Expr& fill) const {
  const ValueId source = source_of(form->lhs.read);
  // In a tensor that is narrower than the window, a tap in the padding has the address of another.
  const bool is_narrow = std::ranges::any_of(form->slides, [&](const Slide& slide) {
    const Size extent = operands->graph().type(source).size(slide.dimension);
    return extent.is_fixed() && extent.fixed() <= (slide.tap->extent() - 1) * slide.dilation;
  });
  return operands->options().branches_on_padding && operands->is_input(source) && !is_narrow
             ? operands->at_or(source, place, inside, fill)
             : Halide::select(inside, nearest(place), fill);
}

std::function<WeightMatrix()> Instance::weights() const {
  if (!lies_evenly(*form)) return nullptr;
  const std::optional<Tensor>& constant = operands->graph().value(source_of(form->rhs.read)).constant;
  if (!constant) return nullptr;
  return std::bind_front(weight_matrix, *form, *constant);
}

std::optional<NarrowMatrix> Instance::narrow_weights() const {
  if (!lies_evenly(*form) || !form->rhs.guards.empty()) return std::nullopt;
  const std::optional<NarrowConstant> narrow = narrow_constant(operands->graph(), source_of(form->rhs.read));
  if (!narrow) return std::nullopt;
  const Axes& indices = form->rhs.read->operands;
  int block = 0;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    if (narrow->block(axis) == narrow->stored.shape()[axis]) continue;
    const auto is_used = [&](const te::Expr& reduced) { return te::uses(indices[axis], reduced); };
    if (indices[axis] == form->depth) {
      block = static_cast<int>(narrow->block(axis));
    } else if (form->depth && is_used(form->depth)) {
      return std::nullopt;
    } else if (block == 0 && std::ranges::any_of(form->taps, is_used)) {
      block = form->depth ? static_cast<int>(form->depth->extent()) : 1;
    }
  }
  return NarrowMatrix{*narrow, std::bind_front(weight_matrix, *form, narrow->stored), block};
}

}  // namespace tilewright::ir
