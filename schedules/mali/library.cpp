// Arm Mali's library.
#include "schedules/common/generic.hpp"
#include "schedules/libraries.hpp"
#include "schedules/opencl/own_panel.hpp"

namespace tilewright::schedules {
namespace {

struct Panel : OwnPanel {
  static constexpr TemplateInfo kInfo = {
      "panel", 1, Library::Mali,
      "register tiles over each thread's own panel of weights, with no local memory", kInliningColumns};

  bool winograd_pays(int tile) const {
    const int largest = c.half_storage || n.rows < 16 ? 2 : std::min(4, target.winograd_tile);
    return tile >= largest && std::min(n.depth, n.columns) >= 32 && n.rows >= 16;
  }
};

/// With a row or two there is no tile to speak of. Vectors then run along the reduction, so that both
/// operands arrive in long loads, and are summed across their lanes at the end.
struct Dot : Product {
  static constexpr TemplateInfo kInfo = {"dot", 1, Library::Mali, "long vectors along the reduction"};

  Refusal requirement() const {
    if (c.held_row) return std::string();
    if (c.weights && c.weights_are_shared) return "it needs weights that are packed for it alone";
    if (!is_float(c.operand)) return "its sums across lanes would spill for integers";
    if (n.rows <= 2 && c.taps == 1 && depth_lanes(c) == 4) return {};
    return "it is for one or two rows of whole vectors";
  }

  Space<Spread> space() const {
    return {{{"outputs", &Spread::run, up_to({1, 2, 4}, n.columns)},
             {"lanes", &Spread::lanes, up_to({4, 8, 16}, c.depth.divisor() & -c.depth.divisor())},
             {"grain", &Spread::grain, up_to({1, 4, 8, 16, 32, 64}, largest_group(target.device))}}};
  }

  Spread initial() const {
    const bool many = int64_t{n.batches} * n.columns >= target.device.compute_units * 512;
    // Each output has a vector of sums, and one of weights in flight.
    return space().nearest({many ? 4 : 8, 16, many ? 4 : 2});
  }

  Refusal refusal(const Spread& /*spread*/) const { return {}; }
  /// Each thread repeats any work on the lhs, for just its few outputs.
  double estimate(const Spread& spread) const {
    return (1 + 1.0 * c.lhs_work / spread.run) * n.batches * n.rows * n.columns * n.depth / 32 /
           target.device.compute_units;
  }
  bool winograd_pays(int /*tile*/) const { return false; }

  Kernels build(const Spread& spread, ir::Operands& operands) const {
    const Runs columns{c.columns, spread.run};
    const ir::PackedRhs rhs = ir::pack_rhs(operands, c, 1, c.depth, c.depth);
    const auto dot = [&](LoopNest& nest, const Coordinates& item) {
      const Expr batch = item[1] / c.rows, row = item[1] % c.rows;
      const Tile sum = nest.hold({{columns.width}, spread.lanes}, c.zero());
      nest.loop(LoopKind::Serial, c.depth / spread.lanes, [&](const Expr& step) {
        const Expr k = step * spread.lanes + lane();
        nest.update(sum, [&](const Coordinates& at) {
          return c.accumulate(sum(at), c.lhs(batch, row, 0, k),
                              rhs.at(batch, columns.index(item[0], at[0]), k, 0));
        });
      });
      nest.store({{columns.width}}, [&](const Coordinates& at) {
        Expr total = sum(at, 0);
        for (int index = 1; index < spread.lanes; ++index) total += sum(at, index);
        ir::Store store = c.finish(total, batch, row, columns.index(item[0], at[0]));
        store.guards.push_back(columns.is_new(item[0], at[0]));
        return store;
      });
    };
    return after_packing(rhs, target,
                         spread_items(target, columns.count(), c.batches * c.rows, spread.grain, 1, dot));
  }
};

Schedule window(const Problem& problem) {
  return window_schedule(problem, Library::Mali,
                         "a vector of channels and a short run of pixels an item, in small groups",
                         mobile_window_spread(ir::as_window(problem.probe()), problem.target()));
}

}  // namespace

ScheduleLibrary mali_library() {
  return {{template_of<Dot>(), template_of<Panel>()}, window, mobile_window_kernel};
}

}  // namespace tilewright::schedules
