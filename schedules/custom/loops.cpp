#include "schedules/custom/loops.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ops/limits.hpp"

namespace tilewright::schedules::custom {

Expr Loop::value() const {
  return extent == 1 ? Expr(0) : Halide::Internal::Variable::make(Halide::Int(32), counter);
}

Loops::Loops(const te::Stage& stage) {
  for (const te::Expr& axis : stage.axes) order_.push_back(add(axis->name, axis->extent(), false));
  for (const te::Expr& axis : stage.reduce_axes) order_.push_back(add(axis->name, axis->extent(), true));
  axes_ = loops_.size();
}

int Loops::add(std::string name, int64_t extent, bool reduces) {
  if (extent > kMaxTensorElements / 2)
    throw InputError("the loop \"{}\" has too many steps, {}", name, extent);
  const int index = static_cast<int>(loops_.size());
  loops_.push_back({std::move(name), fmt::format("loop{}", index), static_cast<int>(extent), reduces});
  return index;
}

std::pair<int, int> Loops::split(int loop, int64_t factor) {
  const Loop whole = loops_[loop];
  const int64_t steps = std::min<int64_t>(factor, whole.extent);
  const int outer =
      add(te::derived_name(whole.name, ".outer"), ir::ceil_div(whole.extent, steps), whole.reduces);
  const int inner = add(te::derived_name(whole.name, ".inner"), steps, whole.reduces);
  te::rearrange(order_, te::Action::Split, {loop}, outer);
  relations_.push_back({true, loop, outer, inner});
  return {outer, inner};
}

int Loops::fuse(int outer, int inner) {
  const int whole = add(te::derived_name(loops_[outer].name, "+" + loops_[inner].name),
                        int64_t{loops_[outer].extent} * loops_[inner].extent, loops_[outer].reduces);
  te::rearrange(order_, te::Action::Fuse, {outer, inner}, whole);
  relations_.push_back({false, whole, outer, inner});
  return whole;
}

void Loops::reorder(const std::vector<int>& loops) { te::rearrange(order_, te::Action::Reorder, loops, 0); }

int64_t Loops::steps_of(LoopKind kind) const {
  int64_t steps = 1;
  for (const int loop : order_) {
    if (loops_[loop].kind == kind) steps = std::min(steps * loops_[loop].extent, kMaxTensorElements + 1);
  }
  return steps;
}

Step Loops::step() const {
  Step step;
  ir::Coordinates values(loops_.size());
  // Fusing what was split doubles an index each time.
  std::vector<int> counters(loops_.size(), 1);
  for (const int loop : order_) values[loop] = loops_[loop].value();
  for (auto relation = relations_.rbegin(); relation != relations_.rend(); ++relation) {
    const auto [is_split, whole, outer, inner] = *relation;
    const int width = loops_[inner].extent;
    if (!is_split) {
      const ir::Coordinates parts = ir::unflatten(values[whole], {loops_[outer].extent, width});
      values[outer] = parts[0];
      values[inner] = parts[1];
      counters[outer] = counters[inner] = counters[whole];
      continue;
    }
    counters[whole] = counters[outer] + counters[inner];
    if (counters[whole] > te::kMaxIndexSize)
      throw InputError("the loop \"{}\" is split and fused too often", loops_[whole].name);
    const int extent = loops_[whole].extent;
    const Expr start = ir::affine(values[outer], width);
    values[whole] = (extent % width == 0 ? start : Halide::min(start, extent - width)) + values[inner];
    if (extent % width != 0)
      (loops_[whole].reduces ? step.new_term : step.new_element).push_back(values[whole] >= start);
  }
  step.point.assign(values.begin(), values.begin() + static_cast<int>(axes_));
  return step;
}

}  // namespace tilewright::schedules::custom
