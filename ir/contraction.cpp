#include "ir/contraction.hpp"

#include <algorithm>
#include <utility>

#include "ir/definitions.hpp"
#include "ir/elementwise.hpp"
#include "ir/role.hpp"
#include "ir/staging.hpp"

namespace tilewright::ir {
namespace {

Point factor_point(const Form& form, const Axes& own, const Expr& batch, const Expr& index, const Expr& tap,
                   const Expr& k) {
  return Point().walk(form.batches, batch).walk(own, index).walk(form.taps, tap).set(form.depth, k);
}

std::pair<Map, Contraction::Factor> stage_lhs(const Instance& instance, bool packed) {
  Operands& operands = *instance.operands;
  const Staging staging(instance, packed);
  const DType wide =
      te::computed_as(operands.graph().type(instance.source_of(instance.form->lhs.read)).dtype);
  const int scratch = operands.add_scratch(
      operands.options().half_arithmetic ? operands.stored_as(wide) : wide, staging.elements + 1);
  const auto copy = [=](const Coordinates& at, const Expr& inside) {
    const Expr element = instance.operands->at_or(instance.source_of(instance.form->lhs.read),
                                                  staging.place_of(at), inside, 0);
    return instance.operands->store(scratch, flatten(at, staging.layout.strides), element);
  };
  const auto staged = [=](const Expr& batch, const Expr& row, const Expr& tap, const Expr& k) {
    const Point point = factor_point(*instance.form, instance.form->rows, batch, row, tap, k);
    return instance.operands->load(scratch, flatten(staging.coordinates_at(point), staging.layout.strides));
  };
  return {staging.map(copy), staged};
}

int work_of(const Graph& graph, const Node& node) {
  constexpr int kFunction = 12;
  return role_of(graph, node) != Role::Elementwise ? 0 : is_any_of<ops::Unary>(node.op) ? kFunction : 2;
}

/// The instructions that make one element of a value from a workload's inputs, but for one load.
int work_for(const Graph& graph, ValueId value) {
  const Graph part = extract(graph, graph.inputs(), {{"value", value}});
  int work = 0;
  for (const Node& node : part.nodes()) work += work_of(part, node);
  return work;
}

/// Nothing where all the rows lie evenly, or a line is too short to be of use.
std::optional<Lines> lines_of(const Instance& instance, Halide::Type type) {
  const Form& form = *instance.form;
  const te::Expr& read = form.lhs.read;
  if (form.rows.empty() || form.rows.back()->count.typical() < 4) return std::nullopt;
  bool is_even =
      points_of(form.taps) == 1 && form.lhs.guards.empty() && instance.operands->inlined_taps() == 0;
  for (size_t axis = 1; axis < form.rows.size(); ++axis) {
    is_even &= form.rows[axis - 1]->count == 1 ||
               instance.stride_of(read, form.rows[axis - 1]) ==
                   instance.stride_of(read, form.rows[axis]) * form.rows[axis]->count;
  }
  if (is_even) return std::nullopt;

  const te::Expr& x = form.rows.back();
  const auto varies_in_line = [&form, &x](const te::Expr& index) {
    return te::uses(index, x) || (form.depth && te::uses(index, form.depth)) ||
           (!form.taps.empty() && te::uses(index, form.taps.back()));
  };
  const auto place_of = [instance, &form, &x](const Expr& batch, const Expr& line, const Expr& pixel,
                                              const Expr& tap, const Expr& k) {
    return instance.lhs_place(
        factor_point(form, {form.rows.begin(), form.rows.end() - 1}, batch, line, tap, k).set(x, pixel));
  };
  const auto is_inside = [=, &read](const Coordinates& place, bool in_line) {
    Expr inside = Halide::Internal::const_true();
    for (size_t axis = 0; axis < place.size(); ++axis) {
      if (varies_in_line(read->operands[axis]) == in_line)
        inside = inside && instance.is_inside(place, axis, axis + 1);
    }
    return Halide::Internal::simplify(inside);
  };
  const bool slides =
      !form.slides.empty() && form.slides.back().axis == x && form.slides.back().dilation == 1;
  return Lines{
      x->count,
      points_of({form.rows.begin(), form.rows.end() - 1}),
      slides ? form.slides.back().stride : 0,
      !form.lhs.guards.empty(),
      [=](const Expr& batch, const Expr& line, const Expr& tap) {
        return is_inside(place_of(batch, line, 0, tap, 0), false);
      },
      [=, &read](const Expr& batch, const Expr& line, const Expr& pixel, const Expr& tap, const Expr& k) {
        const Coordinates place = place_of(batch, line, pixel, tap, k);
        return Halide::cast(
            type, instance.operands->at_or(instance.source_of(read), place, is_inside(place, true), 0));
      }};
}

std::optional<LhsWindow> lhs_window_of(const Instance& instance, const Size& width) {
  Operands& operands = *instance.operands;
  const Node* node = operands.inlined();
  const auto form = std::make_shared<Form>(form_of(definition_of(operands.graph(), *node)).value());
  Window window = as_window({&operands, node, form.get()});
  if (window.width != width) return std::nullopt;
  window.finish = nullptr;
  // It also keeps the form alive for the window's functions.
  const auto lhs = [instance, node, form](const Expr& total, const Expr& channel, const Expr& line,
                                          const Expr& x) {
    const Point point =
        Point().set(form->column, channel).walk(form->rows, line).set(form->slides.back().axis, x);
    Coordinates place;
    for (const te::Expr& axis : form->axes) place.push_back(translate_index(axis, point));
    return instance.operands->after(*node, Halide::cast<float>(total),
                                    instance.source_of(instance.form->lhs.read), place);
  };
  return LhsWindow{window, lhs};
}

}  // namespace

Contraction as_contraction(const Instance& instance) {
  Operands& operands = *instance.operands;
  const Form& form = *instance.form;
  const auto extent = [](const te::Expr& axis) { return axis ? axis->count : 1; };
  const auto dtype_of = [&](const Factor& factor) {
    return factor.read ? operands.graph().type(instance.source_of(factor.read)).dtype : DType::Bool;
  };
  Contraction c{points_of(form.batches), points_of(form.rows),
                extent(form.column),     fixed_points_of(form.taps),
                extent(form.depth),      form.taps.empty() ? 1 : fixed_points_of({form.taps.back()})};
  c.operand = c.result = te::computed_as(form.reductions[0].term->dtype);
  // These two stay narrow until they are multiplied.
  if (const DType narrow = dtype_of(form.lhs);
      narrow == dtype_of(form.rhs) &&
      (narrow == DType::Float16 || (narrow == DType::Int16 && c.result == DType::Int32 && form.depth)))
    c.operand = narrow;
  c.half_storage = operands.stored_as(c.operand) != c.operand;
  c.half_products = c.half_storage && operands.options().half_arithmetic;
  c.is_coarse = is_any_of<ops::MatMul>(instance.node->op) && std::get<ops::MatMul>(instance.node->op).coarse;
  c.spare_columns = operands.spare_channels();
  c.lhs_taps = operands.inlined_taps();
  c.lhs_is_packed = form.lhs.read && instance.stride_of(form.lhs.read, form.depth) == 1;
  c.lhs = [instance, &form, type = compute_type(c.operand)](const Expr& batch, const Expr& row,
                                                            const Expr& tap, const Expr& k) {
    const Point point = factor_point(form, form.rows, batch, row, tap, k);
    if (!form.lhs.read) return instance.evaluate(form.lhs.value, point);
    const Coordinates place = instance.lhs_place(point);
    return Halide::cast(type, instance.operands->at_or(instance.source_of(form.lhs.read), place,
                                                       instance.is_inside(place), 0));
  };
  c.rhs = [instance, &form, type = compute_type(c.operand)](const Expr& batch, const Expr& column,
                                                            const Expr& tap, const Expr& k) {
    return Halide::cast(
        type, instance.evaluate(form.rhs.value, factor_point(form, {form.column}, batch, column, tap, k)));
  };
  c.finish = [instance, &form](const Expr& sum, const Expr& batch, const Expr& row, const Expr& column) {
    return instance.finish(Point()
                               .walk(form.batches, batch)
                               .walk(form.rows, row)
                               .set(form.column, instance.operands->existing(column)),
                           sum);
  };
  if (const te::Expr& read = form.rhs.read; read && form.rhs.guards.empty() && c.taps == 1 &&
                                            operands.is_input(instance.source_of(read)) &&
                                            operands.layout_of(instance.source_of(read)).image_width == 0) {
    c.rhs_lies_along_columns = instance.stride_of(read, form.column) == 1;
    c.rhs_lies_along_depth = !c.rhs_lies_along_columns && instance.stride_of(read, form.depth) == 1;
  }
  for (const Node& node : operands.graph().nodes()) c.elementwise_work += work_of(operands.graph(), node);
  c.narrow = instance.narrow_weights();
  c.weights = c.narrow ? c.narrow->stored : instance.weights();
  c.weights_are_shared = operands.options().shared_panel > 0;
  if (form.lhs.read) {
    const ValueId source = instance.source_of(form.lhs.read);
    c.lhs_is_costly = !operands.is_input(source) ||
                      (operands.layout_of(source).storage == DType::Float16) != c.half_products ||
                      !form.lhs.guards.empty();
    if (c.lhs_taps == 0 && is_float(c.operand) && !operands.is_input(source))
      c.lhs_work = work_for(operands.graph(), source);
    c.lines = lines_of(instance, compute_type(c.operand));
    if (c.lhs_taps > 0 && c.lines) c.lhs_window = lhs_window_of(instance, c.lines->width);
    c.stage_lhs = std::bind_front(stage_lhs, instance);
    if (!operands.is_input(source)) c.lhs_rows = rows_that_make(operands, source);
    if (c.lhs_rows) {
      c.lhs_work = std::max(c.lhs_work, 4);
      c.lhs_is_packed = true;
    }
  }
  return c;
}

std::pair<Contraction, Map> split_depth(Operands& operands, const Contraction& whole, int parts) {
  const Sizes shape = {whole.batches * parts, whole.rows, whole.columns};
  const int scratch = operands.add_scratch(whole.result, shape.product());
  const Size depth = whole.depth / parts;
  const auto part_of = [=](const Contraction::Factor& factor) -> Contraction::Factor {
    return [=](const Expr& batch, const Expr& index, const Expr& tap, const Expr& k) {
      return factor(batch / parts, index, tap, batch % parts * depth + k);
    };
  };

  Contraction part = whole;
  part.batches *= parts;
  part.depth = depth;
  part.lhs = part_of(whole.lhs);
  part.rhs = part_of(whole.rhs);
  if (const std::optional<Lines>& lines = whole.lines) {
    const auto exists = [=](const Expr& batch, const Expr& line, const Expr& tap) {
      return lines->exists(batch / parts, line, tap);
    };
    const auto lhs = [=](const Expr& batch, const Expr& line, const Expr& x, const Expr& tap, const Expr& k) {
      return lines->lhs(batch / parts, line, x, tap, batch % parts * depth + k);
    };
    part.lines = {lines->width, lines->count, lines->stride, lines->has_edges, exists, lhs};
  }
  part.lhs_window.reset();
  part.spare_columns = 0;
  part.lhs_is_costly = false;
  part.stage_lhs = nullptr;
  part.finish = [=, &operands](const Expr& sum, const Expr& batch, const Expr& row, const Expr& column) {
    return operands.store(scratch, flatten({batch, row, column}, shape.strides()), sum);
  };
  if (whole.weights_are_shared || whole.narrow) {
    part.parts_of_weights = parts;
  } else if (whole.weights) {
    part.weights = [=, weights = whole.weights, taps = whole.taps] {
      WeightMatrix matrix = weights();
      const std::vector<int64_t> starts = std::exchange(matrix.starts, {});
      for (int64_t batch = 0; batch < std::ssize(starts) / taps * parts; ++batch) {
        for (int tap = 0; tap < taps; ++tap) {
          const int64_t start = starts[batch / parts * taps + tap];
          matrix.starts.push_back(start < 0 ? start
                                            : start + batch % parts * depth.fixed() * matrix.depth_stride);
        }
      }
      return matrix;
    };
  }

  const auto total = [=, &operands, finish = whole.finish](const Expr& column, const Expr& row) {
    const Coordinates at = unflatten(row, {shape[0] / parts, shape[1]});
    Expr sum;
    for (int index = 0; index < parts; ++index) {
      const Expr term = operands.load(
          scratch, flatten({at[0] * parts + index, at[1], operands.existing(column)}, shape.strides()));
      sum = index == 0 ? term : add(sum, term);
    }
    return finish(sum, at[0], at[1], column);
  };
  return {part, Map{.columns = whole.columns + whole.spare_columns,
                    .rows = whole.batches * whole.rows,
                    .element = total}};
}

}  // namespace tilewright::ir
