#include "schedules/common/row_kernel.hpp"

#include <algorithm>
#include <cmath>

#include "ir/elementwise.hpp"

namespace tilewright::schedules {
namespace {

/// One float32 accumulator loses about 1e-5 over this many equal terms. Longer sums are taken in two levels.
constexpr int kLongestRun = 512;

class RowKernel {
 public:
  RowKernel(const ir::Rows& rows, const Target& target, const Spread& spread, int workers)
      : rows_(rows),
        target_(target),
        grain_(spread.grain),
        workers_(workers),
        along_(rows.columns == 1),
        lanes_(fitting_lanes(spread.lanes, along_ ? rows.length : rows.columns)),
        columns_{rows.columns, along_ ? 1 : lanes_},
        steps_(ir::ceil_div(ir::ceil_div(rows.length, along_ ? lanes_ : 1), workers)),
        items_(columns_.count() * rows.rows),
        items_per_group_(std::clamp(spread.grain / workers, 1, items_)),
        nest_(workers == 1 ? Nest(lanes_, {columns_.count(), rows.rows})
                           : Nest::cooperative(lanes_, workers * items_per_group_,
                                               ir::ceil_div(items_, items_per_group_))) {
    Expr run = nest_.axis(0);
    row_ = nest_.axis(1);
    if (workers > 1) {
      // Neighbouring threads read neighbouring memory.
      const Expr thread = nest_.axis(0);
      worker_ = along_ ? thread % workers : thread / items_per_group_;
      const Expr item =
          nest_.axis(1) * items_per_group_ + (along_ ? thread / workers : thread % items_per_group_);
      guards_.push_back(item < items_);
      const Expr existing = Halide::min(item, items_ - 1);
      run = existing % columns_.count();
      row_ = existing / columns_.count();
    }
    column_ = columns_.index(run, nest_.lane());
    if (target.uses_opencl()) guards_.push_back(columns_.is_new(run, nest_.lane()));
  }

  ir::Kernel build() {
    ir::Rows::Totals totals;
    for (const ir::Rows::Pass& pass : rows_.passes) totals.push_back(combine(pass, own_part(pass, totals)));
    const bool keeps = rows_.keeps_length;
    const auto store = [&](const Coordinates& at) {
      ir::Store element = rows_.finish(totals, column_, row_, keeps ? position(at[0]) : 0);
      element.guards = guards_;
      if (keeps && workers_ > 1) element.guards.push_back(start(at[0]) < rows_.length);
      if (target_.uses_opencl()) element.guards.push_back(keeps ? is_new(at[0], steps_) : worker_ == 0);
      return element;
    };
    nest_.finish({.lanes = along_ && !keeps ? 1 : lanes_}, store, keeps ? steps_ : 0);
    if (workers_ > 1) return nest_.kernel();
    return spread_items(nest_, target_, grain_, steps_ * static_cast<int>(rows_.passes.size() + keeps));
  }

 private:
  int width() const { return along_ ? lanes_ : 1; }
  Expr start(const Expr& step) const { return (step * workers_ + worker_) * width(); }
  /// Past the end, the last positions are read again.
  Expr position(const Expr& step) const {
    const Expr first = Halide::min(start(step), rows_.length - width());
    return along_ ? first + nest_.lane() : first;
  }
  Expr is_new(const Expr& step, int steps) const {
    return steps * workers_ * width() == rows_.length ? Halide::cast<bool>(true)
                                                      : position(step) >= start(step);
  }

  /// What this worker's positions come to, lane by lane.
  Stage own_part(const ir::Rows::Pass& pass, const ir::Rows::Totals& totals) {
    const int runs = steps_ <= kLongestRun ? 1 : static_cast<int>(std::sqrt(steps_));
    const int run_length = ir::ceil_div(steps_, runs);
    const Halide::RDom inner = reduction_domain("step", {run_length});
    const auto add_term = [&](const Expr& total, const Coordinates& at) {
      const Expr step = runs == 1 ? Expr(inner.x) : at[0] * run_length + inner.x;
      const Expr term = pass.term(rows_.input(column_, row_, position(step)), position(step), totals);
      return ir::apply(pass.combine, total,
                       Halide::select(is_new(step, runs * run_length), term, pass.identity));
    };
    Stage run = nest_.accumulate("part", {.steps = runs == 1 ? 0 : 1}, pass.identity, inner, add_term);
    if (runs == 1) return run;
    const Halide::RDom outer = reduction_domain("run", {runs});
    Stage whole =
        nest_.accumulate("part", {}, pass.identity, outer, [&](const Expr& total, const Coordinates&) {
          return ir::apply(pass.combine, total, run({outer.x}));
        });
    run.func.compute_at(whole.func, outer.x);
    return whole;
  }

  /// Over the lanes that hold positions, and then over the workers.
  Expr combine(const ir::Rows::Pass& pass, const Stage& part) {
    const Tile tile{.lanes = along_ ? 1 : lanes_};
    const Expr lane = along_ ? Expr(0) : Expr(nest_.lane());
    const auto over_lanes = [&](const Coordinates&) {
      if (!along_) return part();
      std::vector<Expr> values(lanes_);
      for (int index = 0; index < lanes_; ++index) values[index] = part.in_lane(index);
      for (int half = lanes_ / 2; half > 0; half /= 2) {
        for (int index = 0; index < half; ++index)
          values[index] = ir::apply(pass.combine, values[index], values[index + half]);
      }
      return values[0];
    };
    if (workers_ == 1) return nest_.hold("total", tile, over_lanes).in_lane(lane);
    const Stage parts = nest_.share("parts", tile, over_lanes);
    const Halide::RDom other = reduction_domain("worker", {workers_});
    const auto add_part = [&](const Expr& total, const Coordinates&) {
      const Expr thread = along_ ? nest_.axis(0) / workers_ * workers_ + other.x
                                 : nest_.axis(0) % items_per_group_ + other.x * items_per_group_;
      return ir::apply(pass.combine, total, parts.of_thread(thread, nest_.lane()));
    };
    return nest_.accumulate("total", tile, pass.identity, other, add_part).in_lane(lane);
  }

  const ir::Rows& rows_;
  const Target& target_;
  int grain_, workers_;
  /// Whether lanes are positions, and not columns.
  bool along_;
  int lanes_;
  Runs columns_;
  int steps_, items_, items_per_group_;
  Nest nest_;
  Expr column_, row_;
  Expr worker_ = 0;
  std::vector<Expr> guards_;
};

}  // namespace

ir::Kernel row_kernel(const ir::Rows& rows, const Target& target, const Spread& spread, int workers) {
  return RowKernel(rows, target, spread, workers).build();
}

}  // namespace tilewright::schedules
