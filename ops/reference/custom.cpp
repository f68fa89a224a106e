#include <algorithm>

#include "core/parallel.hpp"
#include "ops/reference/reference.hpp"
#include "ops/te/evaluator.hpp"
#include "ops/te/operator.hpp"

namespace tilewright::reference {
namespace {

using te::Evaluator;

/// With fewer outputs than this, a run of points goes along the reduction.
constexpr int64_t kFewOutputs = 32;

std::vector<const te::Node*> pointers(const std::vector<te::Expr>& axes) {
  std::vector<const te::Node*> nodes(axes.size());
  std::ranges::transform(axes, nodes.begin(), &te::Expr::get);
  return nodes;
}

Tensor identity_of(const te::Stage& stage) {
  using enum ops::ReduceKind;
  if (stage.reduction == Min || stage.reduction == Max)
    return extreme_value(stage.type.dtype, stage.reduction == Min);
  return Tensor::filled({stage.type.dtype, {}}, stage.reduction == Product ? 1 : 0);
}

template <typename T, typename Combine>
Tensor run_stage(const te::Stage& stage, const te::StageValues& stages, const Combine& combine) {
  using Held = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  const std::vector<const te::Node*> axes = pointers(stage.axes);
  const std::vector<const te::Node*> reduced = pointers(stage.reduce_axes);
  int64_t length = 1;
  for (const te::Node* axis : reduced) length *= axis->extent();

  Tensor result({dtype_of<T>(), stage.type.shape});
  const std::span<T> totals = result.values<T>();
  std::ranges::fill(totals, identity_of(stage).cast(dtype_of<T>()).template values<T>()[0]);
  const int64_t outputs = result.size();
  const bool along = outputs < kFewOutputs && length > outputs;
  const int64_t output_run = along ? 1 : Evaluator::kRun;
  const int64_t reduced_run = along ? Evaluator::kRun : 1;
  parallel_for((outputs + output_run - 1) / output_run, [&](int64_t run) {
    Evaluator evaluator({&stage.body, 1}, stages);
    const int64_t first = run * output_run;
    const int64_t count = std::min(output_run, outputs - first);
    evaluator.place(axes, first, count);
    for (int64_t start = 0; start < length; start += reduced_run) {
      const int64_t steps = std::min(reduced_run, length - start);
      evaluator.place(reduced, start, steps);
      evaluator.run();
      const std::vector<Held>& values = evaluator.values<Held>(*stage.body);
      const int64_t value_step = values.size() > 1 ? 1 : 0;
      for (int64_t point = 0; point < count * steps; ++point) {
        T& total = totals[along ? first : first + point];
        total = combine(total, static_cast<T>(values[point * value_step]));
      }
    }
  });
  return result.cast(stage.type.dtype);
}

Tensor run_stage(const te::Stage& stage, const te::StageValues& stages) {
  return widened(stage.type.dtype, [&]<typename T>(T) {
    if (!stage.reduces()) return run_stage<T>(stage, stages, [](T /*identity*/, T value) { return value; });
    if (stage.reduction == ops::ReduceKind::Sum)
      return run_stage<T>(stage, stages, [](T a, T b) -> T { return Wrapping<T>(a) + Wrapping<T>(b); });
    return run_stage<T>(stage, stages, [kind = stage.reduction](T a, T b) -> T {
      if (kind == ops::ReduceKind::Product) return Wrapping<T>(a) * Wrapping<T>(b);
      return kind == ops::ReduceKind::Min ? lesser(a, b) : greater(a, b);
    });
  });
}

}  // namespace

Tensor run(const ops::Custom& op, Inputs in, const TensorType&) {
  te::StageValues values;
  Tensor tensor;
  for (const te::StageRef& stage : op.definition->stages()) {
    tensor = stage->body ? run_stage(*stage, values) : in[values.size()];
    if (stage == op.definition->output()) break;
    values[stage.get()] = tensor.cast(is_float(tensor.dtype()) ? DType::Float64 : DType::Int64);
  }
  return tensor;
}

}  // namespace tilewright::reference
