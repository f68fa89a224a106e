#include "ops/te/expression.hpp"

#include <algorithm>
#include <set>

#include "core/error.hpp"
#include "ops/graph.hpp"
#include "ops/limits.hpp"
#include "ops/reference/reference.hpp"
#include "ops/shape_rules.hpp"
#include "ops/te/bounds.hpp"

namespace tilewright::te {
namespace {

using ops::BinaryKind;

void expect_present(std::span<const Expr> expressions) {
  if (std::ranges::count(expressions, nullptr) > 0) throw InputError("an expression is missing");
}

bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::Bool; }

Expr finish(Node node) {
  for (const Expr& operand : node.operands) {
    node.reads_data |= operand->reads_data;
    node.is_live |= operand->is_live;
    node.depth = std::max(node.depth, operand->depth + 1);
    node.size = std::min(node.size + operand->size, kMaxIndexSize + 1);
  }
  if (node.depth > kMaxDepth)
    throw InputError("an expression is nested past the limit of {}: use a reduction, or stages", kMaxDepth);
  return std::make_shared<const Node>(std::move(node));
}

void expect_shape(const Shape& shape) {
  check_limits(shape);
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 1; }))
    throw InputError("every extent must be at least 1, but the shape is {}", to_string(shape));
}

Sizes extents_of(const std::vector<Expr>& axes, std::set<const Node*>& known) {
  expect_present(axes);
  Sizes shape;
  for (const Expr& node : axes) {
    if (node->kind != NodeKind::Axis) throw InputError("it can loop over axes, but not over an expression");
    if (!known.insert(node.get()).second) throw InputError("it loops over the axis \"{}\" twice", node->name);
    shape.push_back(node->count);
  }
  expect_shape(shape.most());
  return shape;
}

void complete(Stage& stage) {
  expect_present({&stage.body, 1});
  std::set<const Node*> known;
  stage.type = TensorType::of(stage.body->dtype, extents_of(stage.axes, known));
  extents_of(stage.reduce_axes, known);
  if (stage.reduction == ops::ReduceKind::Mean) throw InputError("a mean is a sum and then a division");
  if (stage.reduces()) infer_types(ops::Reduce{stage.reduction, {0}}, {{TensorType{stage.type.dtype, {1}}}});

  const std::vector<const Node*> nodes = nodes_of(stage.body);
  if (nodes.size() > kMaxNodes)
    throw InputError("it has {} operations, and the limit is {}", nodes.size(), kMaxNodes);
  for (const Node* node : nodes) {
    if (node->kind == NodeKind::Axis && !known.contains(node))
      throw InputError("it uses the axis \"{}\", which is neither its own nor reduced", node->name);
    if (node->source) stage.level = std::max(stage.level, node->source->level + 1);
  }
  if (stage.level > kMaxStages) throw InputError("it is past the limit of {} stages", kMaxStages);
  check_bounds(stage.body);
}

}  // namespace

bool Stage::is_contraction() const {
  return reduces() && reduction == ops::ReduceKind::Sum && is_float(type.dtype) &&
         binary_kind(*body) == BinaryKind::Mul;
}

bool Stage::has_long_sum() const {
  return reduces() && (reduction == ops::ReduceKind::Sum || reduction == ops::ReduceKind::Product);
}

bool Stage::truncates_arithmetic() const {
  if (!body || !std::holds_alternative<ops::Cast>(body->op) || !is_integer(body->dtype)) return false;
  const Node& value = *body->operands[0];
  return is_float(value.dtype) && (!value.source || value.source->body);
}

double Stage::points() const {
  auto count = static_cast<double>(element_count(type.largest().shape));
  for (const Expr& node : reduce_axes) count *= static_cast<double>(node->extent());
  return count;
}

Expr constant(const Tensor& scalar) {
  if (scalar.size() != 1) throw InputError("a constant is one number, not {}", to_string(scalar.type()));
  const double value = scalar.to_doubles()[0];
  return finish({.dtype = scalar.dtype(),
                 .value = scalar.reshaped({}).clone(),
                 .range = is_float(scalar.dtype()) ? full_range(scalar.dtype()) : Range{value, value}});
}

Expr constant(double value, DType dtype) { return constant(Tensor::filled({dtype, {}}, value)); }

Expr number(const Size& value) {
  if (value.is_fixed()) return constant(static_cast<double>(value.fixed()));
  const auto narrow = [](int64_t end) {
    return static_cast<double>(std::clamp<int64_t>(end, INT32_MIN, INT32_MAX));
  };
  return finish({.kind = NodeKind::Size,
                 .count = value,
                 .range = {narrow(value.least()), narrow(value.most())},
                 .is_live = true});
}

Expr axis(std::string name, const Size& count) {
  const int64_t extent = count.most();
  if (extent < 1 || extent > kMaxTensorElements)
    throw InputError("the axis \"{}\" needs an extent from 1 to {}, not {}", name, kMaxTensorElements,
                     extent);
  return finish({.kind = NodeKind::Axis,
                 .name = std::move(name),
                 .count = count,
                 .range = {0, static_cast<double>(extent - 1)},
                 .is_live = count.is_live()});
}

Expr read(const StageRef& source, std::vector<Expr> indices) {
  if (!source) throw InputError("a tensor is missing");
  expect_present(indices);
  if (indices.size() != source->type.shape.size()) {
    throw InputError("\"{}\" is {}, so it takes {} indices, not {}", source->name, to_string(source->type),
                     source->type.rank(), indices.size());
  }
  for (const Expr& index : indices) {
    if (!is_integer(index->dtype))
      throw InputError("an index of \"{}\" is {}, not an integer", source->name, to_string(index->dtype));
    if (index->size > kMaxIndexSize) {
      throw InputError("an index of \"{}\" has over {} operations: make it a stage", source->name,
                       kMaxIndexSize);
    }
  }
  return finish({.kind = NodeKind::Read,
                 .dtype = source->type.dtype,
                 .operands = std::move(indices),
                 .source = source,
                 .range = full_range(source->type.dtype),
                 .reads_data = true});
}

Expr apply(const Op& op, std::vector<Expr> operands) {
  expect_present(operands);
  if (!std::holds_alternative<ops::Unary>(op) && !std::holds_alternative<ops::Binary>(op) &&
      !std::holds_alternative<ops::Select>(op) && !std::holds_alternative<ops::Cast>(op)) {
    throw InputError("{} is not elementwise", op_name(op));
  }
  std::vector<TensorType> types;
  std::vector<Range> ranges;
  for (const Expr& operand : operands) {
    types.push_back({operand->dtype, {}});
    ranges.push_back(operand->range);
  }
  Node node{.kind = NodeKind::Apply, .operands = std::move(operands), .op = op};
  try {
    node.dtype = infer_types(op, types)[0].dtype;
  } catch (const InputError& error) {
    throw InputError("{}: {}", op_name(op), error.what());
  }
  const std::optional<Range> range = exact_range(op, node.dtype, ranges);
  node.is_exact = range.has_value();
  node.range = range.value_or(full_range(node.dtype));
  return finish(std::move(node));
}

Expr apply(BinaryKind kind, const Expr& a, const Expr& b) { return te::apply(ops::Binary{kind}, {a, b}); }

Expr floor_divide(const Expr& a, const Expr& b) {
  Expr truncated = apply(BinaryKind::Div, a, b);
  if (is_float(a->dtype)) return te::apply(ops::Unary{ops::UnaryKind::Floor}, {truncated});
  if (a->range.low >= 0 && b->range.low >= 0) return truncated;
  const Expr remainder = apply(BinaryKind::Mod, a, b);
  const Expr multiple = apply(BinaryKind::Sub, a, remainder);
  if (multiple->is_exact) return apply(BinaryKind::Div, multiple, b);
  const Expr agree = apply(BinaryKind::Equal, remainder, apply(BinaryKind::Fmod, a, b));
  return te::apply(ops::Select{},
                   {agree, truncated, apply(BinaryKind::Sub, truncated, constant(1, a->dtype))});
}

Tensor identity_of(ops::ReduceKind kind, DType dtype) {
  using enum ops::ReduceKind;
  if (kind == Min || kind == Max) return reference::extreme_value(dtype, kind == Min);
  return Tensor::filled({dtype, {}}, kind == Product ? 1 : 0);
}

StageRef placeholder(std::string name, TensorType type) {
  try {
    expect_shape(type.largest().shape);
  } catch (const InputError& error) {
    throw InputError("placeholder \"{}\": {}", name, error.what());
  }
  return std::make_shared<const Stage>(Stage{std::move(name), std::move(type)});
}

StageRef compute(std::string name, std::vector<Expr> axes, Expr body, std::vector<Expr> reduce_axes,
                 ops::ReduceKind reduction) {
  Stage stage{std::move(name), {}, std::move(axes), std::move(reduce_axes), std::move(body), reduction};
  try {
    complete(stage);
  } catch (const InputError& error) {
    throw InputError("stage \"{}\": {}", stage.name, error.what());
  }
  return std::make_shared<const Stage>(std::move(stage));
}

std::vector<const Node*> nodes_of(std::span<const Expr> roots) {
  std::vector<const Node*> nodes;
  std::set<const Node*> seen;
  const auto visit = [&](const auto& self, const Node& node) -> void {
    if (!seen.insert(&node).second) return;
    for (const Expr& operand : node.operands) self(self, *operand);
    nodes.push_back(&node);
  };
  for (const Expr& root : roots) visit(visit, *root);
  return nodes;
}

std::optional<BinaryKind> binary_kind(const Node& node) {
  const auto* binary = std::get_if<ops::Binary>(&node.op);
  return binary != nullptr ? std::optional(binary->kind) : std::nullopt;
}

}  // namespace tilewright::te
