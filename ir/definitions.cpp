#include "ir/definitions.hpp"

#include <algorithm>

#include <map>
#include "core/error.hpp"
#include "ir/movement.hpp"
#include "ir/role.hpp"
#include "ops/shape_rules.hpp"

namespace tilewright::te {
namespace {

using ops::ReduceKind;
using ops::UnaryKind;

Indices axes_over(const Sizes& extents) {
  Indices axes;
  for (const Size& extent : extents) axes.push_back(axis("axis" + std::to_string(axes.size()), extent));
  return axes;
}

Indices joined(Indices first, const Indices& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

/// The rows of a tensor along some of its axes.
struct Row {
  Row(const StageRef& tensor, const std::vector<int64_t>& along, const Indices& at)
      : axes(axes_over(tensor->type.sizes())), place(at) {
    Indices element = axes;
    for (const int64_t index : along) {
      positions.push_back(axes[index]);
      length *= axes[index]->count;
      axes[index] = axis("one", 1);
      place[index] = constant(0);
    }
    if (along.empty()) positions = {axis("one", 1)};
    x = read(tensor, element);
  }

  StageRef reduce(const char* name, ReduceKind kind, const Expr& term) const {
    return compute(name, axes, term, positions, kind);
  }

  /// `axes` pick a row, and `positions` its element `x`. The output's element lies in the row at `place`.
  Indices axes, positions, place;
  Expr x;
  Size length = 1;
};

struct Definition {
  std::vector<StageRef> in;
  DType dtype;
  /// The output's axes.
  Indices at;

  Sizes shape(size_t input) const { return in[input]->type.sizes(); }
  /// Of a tensor that is never live.
  const Shape& fixed_shape(size_t input) const { return in[input]->type.shape; }
  Expr zero() const { return constant(0, in[0]->type.dtype); }
  StageRef output(const Expr& value) const { return compute("output", at, value); }
  StageRef sum_of_products(const Expr& a, const Expr& b, const Indices& over) const {
    return compute("sum", at, cast(a, dtype) * cast(b, dtype), over);
  }
  /// Where a tap of the output's window lies along one spatial axis.
  Expr slid(const ops::Sliding& sliding, size_t axis, const Expr& tap) const {
    return at[axis + 2] * sliding.strides[axis] + tap * sliding.dilations[axis] - sliding.pads_begin[axis];
  }

  StageRef operator()(const auto& op) const { return output(moved_element(op, in, at)); }

  /// y[b, i, j] = the sum over k of A[b, i, k] * B[b, k, j].
  StageRef operator()(const ops::MatMul& /*op*/) const {
    const Expr k = axis("k", shape(0).back());
    Indices a = at, b = at;
    for (size_t batch = 0; batch + 2 < at.size(); ++batch) {
      if (shape(0)[batch] == 1) a[batch] = constant(0);
      if (shape(1)[batch] == 1) b[batch] = constant(0);
    }
    a.back() = b.end()[-2] = k;
    return sum_of_products(read(in[0], a), read(in[1], b), {k});
  }

  /// y[n, m, p] = the sum over c and t of x[n, c, p * stride + t * dilation - pad] * w[m, c, t], with c in
  /// m's group.
  StageRef operator()(const ops::Conv& op) const {
    const Expr m = at[1], c = axis("c", shape(1)[1]);
    const Indices taps = axes_over(Shape(fixed_shape(1).begin() + 2, fixed_shape(1).end()));
    const int64_t columns = m->extent() / op.groups;
    Indices pixel = {at[0], op.groups == 1 ? c : m / columns * c->extent() + c};
    for (size_t axis = 0; axis < taps.size(); ++axis) pixel.push_back(slid(op.sliding, axis, taps[axis]));
    return sum_of_products(padded(in[0], pixel, zero()), read(in[1], joined({m, c}, taps)),
                           joined({c}, taps));
  }

  /// With q = p + pad, y[n, m, p] = the sum over c and t of x[n, c, q / stride - t] * w[c, m, q % stride + t
  /// * stride]. So it multiplies none of the zeros that upsampling would insert.
  StageRef operator()(const ops::ConvTranspose& op) const {
    const int64_t columns = fixed_shape(1)[1];
    const Expr m = at[1], c = axis("c", shape(1)[0] / op.groups);
    const Expr channel = op.groups == 1 ? c : m / columns * c->extent() + c;
    Indices pixel = {at[0], channel}, weight = {channel, op.groups == 1 ? m : m % columns}, over = {c};
    Expr meets = constant(1, DType::Bool);
    for (size_t axis = 2; axis < at.size(); ++axis) {
      const int64_t stride = op.sliding.strides[axis - 2], dilation = op.sliding.dilations[axis - 2];
      const int64_t pad = op.sliding.pads_begin[axis - 2].fixed(), phase = (pad % stride + stride) % stride;
      const Expr t = over.emplace_back(te::axis("t", (shape(1)[axis] - 1) * dilation / stride + 1));
      const Expr q = at[axis] + phase, dilated = q % stride + t * stride;
      const int64_t whole_strides = (pad - phase) / stride;
      pixel.push_back(q / stride + whole_strides - t);
      weight.push_back(dilated / dilation);
      meets = meets & below(dilated % dilation, 1);
    }
    return sum_of_products(padded(in[0], pixel, zero()), select(meets, padded(in[1], weight, zero()), zero()),
                           over);
  }

  /// An average divides by the number of taps that count.
  StageRef operator()(const ops::Pool& op) const {
    const ReduceKind kind = op.kind == ops::PoolKind::Max ? ReduceKind::Max : ReduceKind::Sum;
    const Indices taps = axes_over(op.window);
    Indices pixel = {at[0], at[1]};
    Expr count = constant(1);
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      pixel.push_back(slid(op.sliding, axis, taps[axis]));
      const int64_t step = op.sliding.dilations[axis],
                    pads = op.kind == ops::PoolKind::AverageWithPadding ? 1 : 0;
      const auto taps_before = [&](const Size& end) {
        return minimum(maximum(end + step - 1 - slid(op.sliding, axis, constant(0)), 0) / step,
                       op.window[axis]);
      };
      count = count * (taps_before(shape(0)[axis + 2] + pads * op.sliding.pads_end[axis]) -
                       taps_before(-pads * op.sliding.pads_begin[axis]));
    }
    const StageRef total =
        compute("total", at, padded(in[0], pixel, constant(identity_of(kind, dtype))), taps, kind);
    return kind == ReduceKind::Max ? total : output(read(total, at) / cast(count, dtype));
  }

  StageRef operator()(const ops::Resample& op) const {
    const Expr tap = axis("tap", shape(1)[1]);
    Indices place = at;
    place[op.axis] = clip(read(in[1], {at[op.axis], tap}), 0, shape(0)[op.axis] - 1);
    return sum_of_products(read(in[2], {at[op.axis], tap}), read(in[0], place), {tap});
  }

  StageRef operator()(const ops::Reduce& op) const {
    const Row row(in[0], op.axes, at);
    if (op.kind != ReduceKind::Mean) return row.reduce("total", op.kind, row.x);
    return output(read(row.reduce("sum", ReduceKind::Sum, row.x), at) / row.length);
  }

  StageRef operator()(const ops::ArgReduce& op) const {
    const Row row(in[0], {op.axis}, at);
    const StageRef extreme = row.reduce("extreme", op.largest ? ReduceKind::Max : ReduceKind::Min, row.x);
    Expr hit = apply(ops::BinaryKind::Equal, row.x, read(extreme, row.axes));
    if (is_float(row.x->dtype)) hit = hit | unary(UnaryKind::IsNan, row.x);
    const Expr candidate = select(hit, row.positions[0], number(op.last ? 0 : row.length - 1));
    return output(cast(
        read(row.reduce("position", op.last ? ReduceKind::Max : ReduceKind::Min, candidate), at), dtype));
  }

  /// Less the largest value, no exponential overflows.
  StageRef operator()(const ops::Softmax& op) const {
    const Row row(in[0], {op.axis}, at);
    const StageRef top = row.reduce("top", ReduceKind::Max, row.x);
    const StageRef sum =
        row.reduce("sum", ReduceKind::Sum, unary(UnaryKind::Exp, row.x - read(top, row.axes)));
    const Expr x = read(in[0], at) - read(top, row.place), total = read(sum, row.place);
    return output(op.logarithm ? x - unary(UnaryKind::Log, total) : unary(UnaryKind::Exp, x) * (1 / total));
  }

  /// The variance takes a pass of its own: the mean of squares less the squared mean would cancel.
  StageRef operator()(const ops::Normalize& op) const {
    const Row row(in[0], op.axes, at);
    const StageRef sum = row.reduce("sum", ReduceKind::Sum, row.x);
    const auto centred = [&](const Expr& x, const Indices& place) {
      return op.centered ? x - read(sum, place) / row.length : x;
    };
    const Expr distance = centred(row.x, row.axes);
    const Expr variance =
        read(row.reduce("squares", ReduceKind::Sum, distance * distance), row.place) / row.length;
    return output(centred(read(in[0], at), row.place) * (1 / unary(UnaryKind::Sqrt, variance + op.epsilon)));
  }
};

}  // namespace
}  // namespace tilewright::te

namespace tilewright::ir {

te::Operator definition_of(const Graph& graph, const Node& node) {
  if (const auto* custom = std::get_if<ops::Custom>(&node.op)) return *custom->definition;
  std::vector<TensorType> types;
  types.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) types.push_back(graph.type(input));
  const auto is_live = [](const TensorType& type) { return !type.live.empty(); };
  std::vector<SizeRule> rules;
  if (std::ranges::any_of(types, is_live)) infer_types(node.op, types, &rules);
  // Extents that a run requires to be equal get one name, so that reads are seen to stay within bounds.
  const auto as_computed = [&](const TensorType& type) {
    Sizes sizes = type.sizes();
    for (const SizeRule& rule : rules) {
      const bool keeps_left = !rule.right.is_fixed();
      if (!rule.allows_less)
        std::ranges::replace(sizes, keeps_left ? rule.right : rule.left, keeps_left ? rule.left : rule.right);
    }
    return TensorType::of(te::computed_as(type.dtype), sizes);
  };
  const TensorType result = as_computed(graph.type(node.outputs[0]));
  te::Definition definition{{}, result.dtype, te::axes_over(result.sizes())};
  for (const TensorType& type : types) definition.in.push_back(te::placeholder("input", as_computed(type)));
  return {op_name(node.op), definition.in, std::visit(definition, node.op)};
}

std::optional<Node> composed(const Graph& graph, ValueId result) try {
  Node whole{.outputs = {result}};
  std::vector<te::StageRef> placeholders;
  std::map<ValueId, te::StageRef> stages;
  const auto is_computed = [&](ValueId value) { return stages.contains(value) && stages[value]->body; };
  const auto stage_of = [&](ValueId value) {
    if (stages.contains(value)) return stages[value];
    const TensorType& type = graph.type(value);
    whole.inputs.push_back(value);
    return stages[value] = placeholders.emplace_back(
               te::placeholder("input", TensorType::of(te::computed_as(type.dtype), type.sizes())));
  };
  for (const Node& node : std::span(graph.nodes()).first(graph.value(result).producer + 1)) {
    if (role_of(graph, node) != Role::Anchor && std::ranges::none_of(node.inputs, is_computed)) continue;
    const TensorType& type = graph.type(node.outputs[0]);
    te::Definition definition{{}, te::computed_as(type.dtype), te::axes_over(type.sizes())};
    std::ranges::transform(node.inputs, std::back_inserter(definition.in), stage_of);
    stages[node.outputs[0]] = std::visit(definition, node.op);
  }
  whole.op = te::Operator("Composed", placeholders, stages.at(whole.outputs[0])).primitive();
  return whole;
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace tilewright::ir
