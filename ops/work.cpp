#include "ops/work.hpp"

#include <algorithm>

#include "ops/te/operator.hpp"

namespace tilewright {
namespace {

/// The reference also walks the other axes of an empty tensor.
int64_t volume(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= std::max<int64_t>(extent, 1);
  return count;
}

/// How many operands go into each element of the result.
int64_t depth_of(const Op& op, std::span<const TensorType> inputs) {
  if (std::holds_alternative<ops::Conv>(op)) return volume(inputs[1].shape) / inputs[1].shape[0];
  if (const auto* transposed = std::get_if<ops::ConvTranspose>(&op))
    return volume(inputs[1].shape) / inputs[1].shape[1] / transposed->groups;
  if (std::holds_alternative<ops::MatMul>(op)) return inputs[0].shape.back();
  if (const auto* pool = std::get_if<ops::Pool>(&op)) return volume(pool->window);
  if (std::holds_alternative<ops::Resample>(op)) return inputs[1].shape[1];
  return 1;
}

}  // namespace

int64_t reference_work(const Op& op, std::span<const TensorType> inputs, const TensorType& result) {
  if (std::holds_alternative<ops::NonMaxSuppression>(op))
    return volume(inputs[1].shape) * volume({inputs[1].shape[2]});
  if (const auto* custom = std::get_if<ops::Custom>(&op)) {
    double points = 0;
    for (const te::StageRef& stage : custom->definition->stages()) points += stage->points();
    return std::max(custom->definition->flops(), static_cast<int64_t>(std::min(points, 1e18)));
  }
  int64_t work = volume(result.shape) * std::max<int64_t>(depth_of(op, inputs), 1);
  for (const TensorType& input : inputs) work = std::max(work, volume(input.shape));
  return work;
}

}  // namespace tilewright
