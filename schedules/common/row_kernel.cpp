#include <cmath>

#include <numeric>
#include "schedules/common/items.hpp"

namespace tilewright::schedules {
namespace {

/// One float32 accumulator loses about 1e-5 over this many equal terms. Longer sums are taken in two levels.
constexpr int kLongestRun = 512;
/// A worker with more vectors than this finishes them one by one.
constexpr int kMostStepsTogether = 8;

Expr identity_of(const ir::Reduction& reduction) {
  return ir::identity(reduction.kind, reduction.term->dtype);
}

class RowKernel {
 public:
  RowKernel(const ir::Rows& rows, const Target& target, const Spread& spread)
      : rows_(rows),
        target_(target),
        grain_(spread.grain),
        workers_(spread.workers),
        along_(rows.columns == 1),
        lanes_(fitting_lanes(spread.lanes, along_ ? rows.length : rows.columns)),
        columns_{rows.columns, along_ ? 1 : lanes_},
        steps_(ceil_div(ceil_div(rows.length, width()), workers_)),
        items_per_group_(static_cast<int>(
            std::clamp<int64_t>(grain_ / workers_, 1, (columns_.count() * rows.rows).most()))) {}

  ir::Kernel build() {
    if (workers_ == 1) {
      const int work = steps_.typical() * static_cast<int>(rows_.passes.size() + rows_.keeps_length);
      return spread_items(target_, columns_.count(), rows_.rows, grain_, work,
                          [&](LoopNest& nest, const Coordinates& item) { run(nest, item[0], item[1], {}); });
    }
    const Size items = columns_.count() * rows_.rows;
    LoopNest nest(workers_ * items_per_group_);
    nest.loop(LoopKind::Block, ceil_div(items, items_per_group_), [&](const Expr& group) {
      // Neighbouring threads read neighbouring memory.
      worker_ = along_ ? thread() % workers_ : thread() / items_per_group_;
      const Expr item =
          group * items_per_group_ + (along_ ? thread() / workers_ : thread() % items_per_group_);
      const Expr existing = at_most(item, items - 1);
      run(nest, existing % columns_.count(), existing / columns_.count(), {item < items});
    });
    return nest.finish();
  }

  /// Each run of `workers` threads reduces the whole row.
  ir::Rows::Totals totals_in_group(LoopNest& nest, const Expr& row) {
    worker_ = thread() % workers_;
    return totals_of(nest, 0, row);
  }

 private:
  int width() const { return along_ ? lanes_ : 1; }
  Expr start(const Expr& step) const { return (step * workers_ + worker_) * width(); }
  /// Past the end, the last positions are read again.
  Expr position(const Expr& step) const {
    const Expr first = Halide::min(start(step), ir::spare(rows_.length, width()));
    return along_ ? first + lane() : first;
  }
  Expr is_new(const Expr& step, const Size& steps) const {
    return steps * workers_ * width() == rows_.length ? Halide::cast<bool>(true)
                                                      : position(step) >= start(step);
  }

  ir::Rows::Totals totals_of(LoopNest& nest, const Expr& column, const Expr& row) const {
    ir::Rows::Totals totals;
    for (const std::vector<ir::Reduction>& pass : rows_.passes) {
      const std::vector<Tile> parts =
          own_parts(nest, pass, [&](const ir::Reduction& reduction, const Expr& at) {
            return rows_.term(reduction, totals, column, row, at);
          });
      for (size_t index = 0; index < pass.size(); ++index)
        totals.push_back(join(nest, pass[index], parts[index])());
    }
    return totals;
  }

  void run(LoopNest& nest, const Expr& columns, const Expr& row, std::vector<Expr> guards) const {
    const Expr column = columns_.index(columns, lane());
    const ir::Rows::Totals totals = totals_of(nest, column, row);
    const bool keeps = rows_.keeps_length;
    if (target_.is_gpu()) guards.push_back(columns_.is_new(columns, lane()));
    const auto element_at = [&](const Expr& step) {
      ir::Store element = rows_.finish(totals, column, row, keeps ? position(step) : step);
      element.guards = guards;
      if (keeps && workers_ > 1) element.guards.push_back(start(step) < rows_.length);
      if (target_.is_gpu()) element.guards.push_back(keeps ? is_new(step, steps_) : worker_ == 0);
      return element;
    };
    const int lanes = along_ && !keeps ? 1 : lanes_;
    if (keeps && machine_of(target_).waits_at_branches && steps_.is_fixed() &&
        steps_.fixed() <= kMostStepsTogether)
      return nest.store_together({{steps_.fixed()}, lanes},
                                 [&](const Coordinates& at) { return element_at(at[0]); });
    nest.in_threads([&] {
      nest.loop(LoopKind::Serial, keeps ? steps_ : rows_.picks, [&](const Expr& step) {
        nest.store({{}, lanes}, [&](const Coordinates&) { return element_at(step); });
      });
    });
  }

  /// What this worker's positions come to, lane by lane.
  std::vector<Tile> own_parts(LoopNest& nest, const std::vector<ir::Reduction>& pass,
                              const auto& term) const {
    const int64_t most = steps_.most();
    Size runs = most <= kLongestRun ? 1 : static_cast<int>(std::sqrt(most));
    if (steps_.is_live() && runs != 1)
      runs = ceil_div(steps_, std::max<int64_t>(runs.fixed(), kLongestRun / 4));
    const Size run_length = ceil_div(steps_, runs);
    const auto begin = [&] {
      std::vector<Tile> parts(pass.size());
      std::ranges::transform(pass, parts.begin(), [&](const ir::Reduction& each) {
        return nest.hold({{}, lanes_}, identity_of(each));
      });
      return parts;
    };
    const auto take_in = [&](const std::vector<Tile>& parts, const auto& value) {
      for (size_t index = 0; index < pass.size(); ++index)
        nest.update(parts[index], [&](const Coordinates&) {
          return ir::combine(pass[index].kind, parts[index](), value(index));
        });
    };
    std::vector<Tile> whole = begin();
    nest.in_threads([&] {
      nest.loop(LoopKind::Serial, runs, [&](const Expr& run) {
        const std::vector<Tile> parts = runs == 1 ? whole : begin();
        nest.loop(LoopKind::Serial, run_length, [&](const Expr& offset) {
          const Expr step = run * run_length + offset;
          take_in(parts, [&](size_t index) {
            return Halide::select(is_new(step, runs * run_length), term(pass[index], position(step)),
                                  identity_of(pass[index]));
          });
        });
        if (runs != 1) take_in(whole, [&](size_t index) { return parts[index](); });
      });
    });
    return whole;
  }

  /// Over the lanes that hold positions, and then over the workers.
  Tile join(LoopNest& nest, const ir::Reduction& reduction, const Tile& part) const {
    const auto combine = std::bind_front(ir::combine, reduction.kind);
    const Tile own = nest.hold({{}, columns_.width}, along_ ? across_lanes(part, {}, combine) : part());
    const Workers workers =
        along_ ? Workers{workers_} : Workers{workers_, items_per_group_, thread() % items_per_group_};
    return join_workers(nest, target_, own, workers, combine);
  }

  const ir::Rows& rows_;
  const Target& target_;
  int grain_, workers_;
  /// Whether lanes are positions, and not columns.
  bool along_;
  int lanes_;
  Runs columns_;
  Size steps_;
  int items_per_group_;
  Expr worker_ = 0;
};

}  // namespace

ir::Kernel row_kernel(const ir::Rows& rows, const Target& target, const Spread& spread) {
  return with_registers(RowKernel(rows, target, spread).build(), target, roomy(target));
}

ir::Rows::Totals totals_in_group(LoopNest& nest, const ir::Rows& rows, const Target& target, int threads,
                                 const Expr& row) {
  // More would take longer to join their parts than they save.
  constexpr int kMostWorkers = 32;
  return RowKernel(rows, target, {.lanes = 4, .grain = threads, .workers = std::gcd(threads, kMostWorkers)})
      .totals_in_group(nest, row);
}

}  // namespace tilewright::schedules
