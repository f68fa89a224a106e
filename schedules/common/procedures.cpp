#include "schedules/common/procedures.hpp"

#include "ir/elementwise.hpp"
#include "schedules/common/items.hpp"

namespace tilewright::schedules {
namespace {

/// A longer running sum is taken in two levels, which keeps it accurate and gives a GPU's threads a part
/// each.
constexpr int64_t kLongestScan = 512;
constexpr int kScanParts = 128;

ops::ReduceKind reduction_of(ops::ScatterKind kind) {
  using enum ops::ScatterKind;
  return kind == Add   ? ops::ReduceKind::Sum
         : kind == Mul ? ops::ReduceKind::Product
         : kind == Min ? ops::ReduceKind::Min
                       : ops::ReduceKind::Max;
}

/// One update of a scatter.
struct Update {
  /// Where it lies among the updates, and where it goes. The indices are still to be looked up.
  Coordinates source, destination;
  /// For each such axis of the destination, where its index lies.
  std::vector<std::pair<size_t, Coordinates>> indices;
};

/// An index that is out of range writes nothing. The host reports it.
void apply_update(LoopNest& nest, ir::Operands& operands, ops::ScatterKind kind, Update update) {
  const Node& node = operands.graph().nodes().back();
  Expr is_valid = Halide::Internal::const_true();
  for (const auto& [axis, place] : update.indices) {
    const Expr index = nest.hold({}, Halide::cast<int64_t>(operands.at(node.inputs[1], place)))();
    const Expr extent = Halide::cast<int64_t>(ir::value_of(operands.output_type().size(axis)));
    is_valid = is_valid && index >= -extent && index < extent;
    update.destination[axis] = Halide::cast<int32_t>(Halide::select(index < 0, index + extent, index));
  }
  nest.when(is_valid, [&] {
    Expr value = operands.at(node.inputs[2], update.source);
    if (kind != ops::ScatterKind::Replace)
      value = ir::combine(reduction_of(kind), operands.read_output(update.destination), value);
    nest.store(operands.write_output(update.destination, value));
  });
}

}  // namespace

// Updates that may meet in one element belong to one item, which makes them in order.
Kernels scatter_kernels(ir::Operands& operands, const Target& target) {
  const Graph& graph = operands.graph();
  const Node& node = graph.nodes().back();
  const Sizes shape = operands.output_type().sizes(), indices = graph.type(node.inputs[1]).sizes();
  Kernels kernels;
  if (!operands.workload().is_in_place) {
    const auto copy = [&](const Coordinates& at) {
      return operands.write_output(at, operands.at(node.inputs[0], at));
    };
    kernels.push_back(map_kernel(
        ir::map_over(shape, {operands.workload().output, operands.layout_of(node.inputs[0])}, copy), target));
  }
  const auto in_order = [&](const Size& items, const Size& turns, ops::ScatterKind kind, const auto& update) {
    kernels.push_back(spread_items(target, items, 1, default_spread(target, 4, 0).grain, turns.typical(),
                                   [&](LoopNest& nest, const Coordinates& item) {
                                     nest.loop(LoopKind::Serial, turns, [&](const Expr& turn) {
                                       apply_update(nest, operands, kind, update(item[0], turn));
                                     });
                                   }));
  };
  if (const auto* elements = std::get_if<ops::ScatterElements>(&node.op)) {
    const RowsAlong rows(indices, elements->axis);
    in_order(rows.count(), rows.length, elements->kind, [&](const Expr& row, const Expr& turn) {
      const Coordinates at = rows.at(row, turn);
      return Update{at, at, {{rows.axis, at}}};
    });
    return kernels;
  }
  const int64_t depth = indices.back().fixed();
  const Sizes entries(indices.begin(), indices.end() - 1), slice(shape.begin() + depth, shape.end());
  in_order(slice.product(), entries.product(), std::get<ops::ScatterND>(node.op).kind,
           [&](const Expr& element, const Expr& turn) {
             Update update{ir::unflatten(turn, entries), Coordinates(depth)};
             for (int axis = 0; axis < depth; ++axis)
               update.indices.emplace_back(axis, update.source).second.emplace_back(axis);
             for (const Expr& coordinate : ir::unflatten(element, slice)) {
               update.source.push_back(coordinate);
               update.destination.push_back(coordinate);
             }
             return update;
           });
  return kernels;
}

Kernels cumulate_kernels(ir::Operands& operands, const Target& target) {
  const Node& node = operands.graph().nodes().back();
  const auto& op = std::get<ops::Cumulate>(node.op);
  const ops::ReduceKind kind = op.product ? ops::ReduceKind::Product : ops::ReduceKind::Sum;
  const DType dtype = te::computed_as(operands.output_type().dtype);
  const RowsAlong rows(operands.output_type().sizes(), op.axis);
  const Size span =
      rows.length.most() <= kLongestScan ? rows.length : max(ceil_div(rows.length, kScanParts), kScanParts);
  const Size parts = span == rows.length ? 1 : ceil_div(rows.length, span);
  const int totals = parts == 1 ? -1 : operands.add_scratch(dtype, rows.count() * kScanParts);
  const auto take_in = [&](LoopNest& nest, const Tile& total, const Expr& value) {
    nest.update(total, [&](const Coordinates&) { return ir::combine(kind, total(), value); });
  };
  const auto pass = [&](bool is_last) {
    return spread_items(
        target, rows.count(), parts, default_spread(target, 4, 0).grain, span.typical(),
        [&](LoopNest& nest, const Coordinates& item) {
          const Expr &row = item[0], &part = item[1];
          const Tile before = nest.hold({}, ir::identity(kind, dtype)),
                     own = nest.hold({}, ir::identity(kind, dtype));
          if (is_last && parts != 1)
            nest.repeat(part, [&](const Expr& earlier) {
              take_in(nest, before, operands.load(totals, earlier * rows.count() + row));
            });
          nest.repeat(at_most(ir::value_of(rows.length) - part * span, span), [&](const Expr& step) {
            const Coordinates at = rows.at(row, part * span + step);
            take_in(nest, own, operands.at(node.inputs[0], at));
            if (is_last)
              nest.store(operands.write_output(at, parts == 1 ? own() : ir::combine(kind, before(), own())));
          });
          if (!is_last) nest.store(operands.store(totals, part * rows.count() + row, own()));
        });
  };
  return parts == 1 ? Kernels{pass(true)} : Kernels{pass(false), pass(true)};
}

Schedule procedure_schedule(const Problem& problem) {
  const Target& target = problem.target();
  const Op& op = problem.workload().graph.nodes().back().op;
  Schedule schedule{"scatter", 1, target.is_gpu() ? Library::OpenCl : Library::Cpu,
                    "updates that may meet are made in order by one item"};
  auto* kernels = scatter_kernels;
  if (problem.workload().is_in_place) schedule.summary += ", in place";
  if (is_any_of<ops::Cumulate>(op))
    std::tie(schedule.name, schedule.summary, kernels) =
        std::tuple("scan", "a row or a part of one an item", &cumulate_kernels);
  if (is_any_of<ops::TopK>(op))
    std::tie(schedule.name, schedule.summary, kernels) =
        std::tuple("heaps", "a heap of the best of each row or part of one", &top_k_kernels);
  schedule.default_config = [] { return Config(); };
  schedule.build = problem.builder([kernels, &target](const ir::Instance& instance, const Config&) {
    return kernels(*instance.operands, target);
  });
  return schedule;
}

}  // namespace tilewright::schedules
