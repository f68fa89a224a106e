#include "ops/te/evaluator.hpp"

#include <algorithm>
#include <utility>

#include "ops/interpreter.hpp"

namespace tilewright::te {
namespace {

template <typename T, typename Operation>
void combine(const std::vector<T>& a, const std::vector<T>& b, std::vector<T>& result, Operation operation) {
  const size_t a_step = a.size() > 1 ? 1 : 0;
  const size_t b_step = b.size() > 1 ? 1 : 0;
  for (size_t point = 0; point < result.size(); ++point)
    result[point] = operation(a[point * a_step], b[point * b_step]);
}

}  // namespace

Evaluator::Evaluator(std::span<const Expr> roots, const StageValues& stages) {
  const std::vector<const Node*> nodes = nodes_of(roots);
  slots_.reserve(nodes.size());
  for (const Node* node : nodes) {
    positions_[node] = slots_.size();
    Slot& slot = slots_.emplace_back(Slot{node});
    for (const Expr& operand : node->operands) slot.operands.push_back(&slots_[positions_.at(operand.get())]);
    if (node->kind == NodeKind::Constant) assign(slot, node->value);
    if (node->kind == NodeKind::Read) slot.source = stages.at(node->source.get());
  }
}

void Evaluator::place(std::span<const Node* const> axes, int64_t first, int64_t count) {
  int64_t stride = 1;
  for (size_t axis = axes.size(); axis-- > 0;) {
    const int64_t extent = axes[axis]->extent();
    if (const auto position = positions_.find(axes[axis]); position != positions_.end()) {
      Slot& slot = slots_[position->second];
      slot.count = first / stride == (first + count - 1) / stride ? 1 : count;
      slot.is_stale = true;
      auto& values = std::get<std::vector<int64_t>>(slot.values);
      values.resize(slot.count);
      for (int64_t point = 0; point < std::ssize(values); ++point)
        values[point] = (first + point) / stride % extent;
    }
    stride *= extent;
  }
}

void Evaluator::run() {
  for (Slot& slot : slots_) {
    const Node& node = *slot.node;
    if (node.kind == NodeKind::Constant || node.kind == NodeKind::Axis) continue;
    slot.count = 1;
    for (const Slot* operand : slot.operands) {
      slot.is_stale |= operand->is_stale;
      slot.count = std::max(slot.count, operand->count);
    }
    if (!slot.is_stale) continue;
    if (node.kind == NodeKind::Read) {
      is_float(node.dtype) ? read<double>(slot) : read<int64_t>(slot);
    } else if (!(is_float(node.dtype) ? run_arithmetic<double>(slot)
                                      : node.is_exact && run_arithmetic<int64_t>(slot))) {
      run_primitive(slot);
    }
  }
  for (Slot& slot : slots_) slot.is_stale = false;
}

int64_t Evaluator::integer(const Node& node, int64_t point) const {
  const std::vector<int64_t>& all = values<int64_t>(node);
  return all[all.size() > 1 ? point : 0];
}

/// An index is out of bounds only where a Select drops the value, so any element will do there.
template <typename T>
void Evaluator::read(Slot& slot) {
  const T* elements = slot.source.values<T>().data();
  // In a reduction, the indices that differ between the points seldom change from step to step.
  const auto is_new = [](const Slot* index) { return index->is_stale && index->count > 1; };
  const auto varying = static_cast<size_t>(
      std::ranges::count_if(slot.operands, [](const Slot* index) { return index->count > 1; }));
  const bool moved = std::exchange(slot.varying, varying) != varying || slot.offsets.empty() ||
                     std::ranges::any_of(slot.operands, is_new);
  if (moved) slot.offsets.assign(slot.count, 0);
  int64_t stride = 1;
  for (size_t axis = slot.operands.size(); axis-- > 0;) {
    const auto& indices = std::get<std::vector<int64_t>>(slot.operands[axis]->values);
    const int64_t last = slot.source.shape()[axis] - 1;
    if (indices.size() == 1) {
      elements += std::clamp<int64_t>(indices[0], 0, last) * stride;
    } else if (moved) {
      for (size_t point = 0; point < indices.size(); ++point)
        slot.offsets[point] += std::clamp<int64_t>(indices[point], 0, last) * stride;
    }
    stride *= last + 1;
  }
  auto& values = std::get<std::vector<T>>(slot.values);
  values.resize(slot.count);
  std::ranges::transform(slot.offsets, values.begin(), [&](int64_t offset) { return elements[offset]; });
}

/// What inner loops consist of, without the cost of making tensors.
template <typename T>
bool Evaluator::run_arithmetic(Slot& slot) {
  const std::optional<ops::BinaryKind> kind = binary_kind(*slot.node);
  if (!kind || *kind > ops::BinaryKind::Mul) return false;
  const auto& a = std::get<std::vector<T>>(slot.operands[0]->values);
  const auto& b = std::get<std::vector<T>>(slot.operands[1]->values);
  auto& result = std::get<std::vector<T>>(slot.values);
  result.resize(slot.count);
  if (kind == ops::BinaryKind::Add) combine(a, b, result, std::plus{});
  if (kind == ops::BinaryKind::Sub) combine(a, b, result, std::minus{});
  if (kind == ops::BinaryKind::Mul) combine(a, b, result, std::multiplies{});
  if (computed_as(slot.node->dtype) == DType::Float32) {
    for (T& value : result) value = static_cast<T>(static_cast<float>(value));
  }
  return true;
}

void Evaluator::run_primitive(Slot& slot) {
  std::vector<Tensor> arguments;
  for (const Slot* operand : slot.operands) {
    const Shape shape = {static_cast<int64_t>(operand->count)};
    const DType dtype = operand->node->dtype;
    if (is_float(dtype)) {
      arguments.push_back(Tensor::from(shape, std::get<0>(operand->values)).cast(computed_as(dtype)));
    } else {
      arguments.push_back(Tensor::from(shape, std::get<1>(operand->values)).cast(dtype));
    }
  }
  assign(slot, evaluate(slot.node->op, arguments)[0]);
}

void Evaluator::assign(Slot& slot, const Tensor& tensor) {
  if (is_float(tensor.dtype())) {
    std::get<0>(slot.values) = tensor.to_doubles();
  } else {
    std::get<1>(slot.values) = tensor.to_integers();
  }
}

}  // namespace tilewright::te
