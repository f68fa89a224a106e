// TopK: each item keeps a heap of the best positions that it has met. A GPU cuts long rows into parts, and
// then takes the best of the parts' heaps.
#include <bit>

#include "ir/elementwise.hpp"
#include "schedules/common/procedures.hpp"
#include "schedules/common/spread.hpp"

namespace tilewright::schedules {
namespace {

/// A part has at least this many candidates, and this many for each that it keeps.
constexpr int64_t kShortestPart = 64, kCandidatesPerKept = 4;

/// Positions in one row, with the worst at the root. An empty place holds -1, which is worse than any.
class Heap {
 public:
  Heap(LoopNest& nest, ir::Operands& operands, const RowsAlong& rows, Expr row, int buffer, Expr start)
      : nest_(nest),
        operands_(operands),
        rows_(rows),
        row_(std::move(row)),
        buffer_(buffer),
        start_(std::move(start)) {}

  Expr at(const Expr& place) const { return nest_.hold({}, operands_.load(buffer_, start_ + place))(); }
  void set(const Expr& place, const Expr& position) const {
    nest_.store(operands_.store(buffer_, start_ + place, position));
  }

  Expr is_better(const Expr& one, const Expr& other) const {
    const Node& node = operands_.graph().nodes().back();
    const auto value = [&](const Expr& position) {
      return nest_.hold({}, operands_.at(node.inputs[0], rows_.at(row_, Halide::max(position, 0))))();
    };
    Expr a = value(one), b = value(other);
    if (!std::get<ops::TopK>(node.op).largest) std::swap(a, b);
    return one >= 0 && (other < 0 || is_above(a, b) || (!is_above(b, a) && one < other));
  }

  /// Puts `position` in the root's place among the first `size`, and lets it sink.
  void replace_root(const Expr& position, const Expr& size, int levels) const {
    const Tile place = nest_.hold({}, Expr(0));
    nest_.loop(LoopKind::Serial, levels, [&](const Expr&) {
      nest_.when(place() * 2 + 1 < size, [&] {
        const Expr first = nest_.hold({}, place() * 2 + 1)(), second = Halide::min(first + 1, size - 1);
        const Expr left = at(first), right = at(second);
        const Expr child = nest_.hold({}, Halide::select(is_better(left, right), second, first))(),
                   worse = at(child);
        nest_.when(is_better(position, worse), [&] {
          set(place(), worse);
          nest_.assign(place.array, 0, child);
        });
      });
    });
    set(place(), position);
  }

 private:
  /// NaN is the largest.
  static Expr is_above(const Expr& a, const Expr& b) {
    if (!a.type().is_float()) return ir::less(b, a);
    return ir::less(b, a) || (ir::apply(ops::UnaryKind::IsNan, a) && !ir::apply(ops::UnaryKind::IsNan, b));
  }

  LoopNest& nest_;
  ir::Operands& operands_;
  const RowsAlong& rows_;
  Expr row_;
  int buffer_;
  Expr start_;
};

}  // namespace

Kernels top_k_kernels(ir::Operands& operands, const Target& target) {
  const Node& node = operands.graph().nodes().back();
  const auto& op = std::get<ops::TopK>(node.op);
  const RowsAlong rows(operands.graph().type(node.inputs[0]).sizes(), op.axis);
  const Size& kept = op.count;
  const int levels = static_cast<int>(std::bit_width(static_cast<uint64_t>(kept.most())));
  const int64_t longest = std::max(kShortestPart, kCandidatesPerKept * kept.most());
  Kernels kernels;
  // The candidates of a row, and the heaps that hold them. At first they are all its positions.
  Size candidates = rows.length;
  std::optional<int> earlier;
  for (bool is_last = false; !is_last;) {
    is_last = !target.is_gpu() || candidates.most() <= 2 * longest;
    const Size span = is_last ? candidates : Size(longest),
               parts = is_last ? 1 : ceil_div(candidates, longest);
    const int heaps = operands.add_scratch(DType::Int32, rows.count() * parts * kept);
    const auto select = [&](LoopNest& nest, const Coordinates& item) {
      const Expr &part = item[0], &row = item[1];
      const Heap heap(nest, operands, rows, row, heaps, (row * parts + part) * kept);
      nest.loop(LoopKind::Serial, kept, [&](const Expr& place) { heap.set(place, -1); });
      nest.repeat(at_most(ir::value_of(candidates) - part * span, span), [&](const Expr& step) {
        const Expr index = part * span + step,
                   position =
                       earlier ? nest.hold({}, operands.load(*earlier, row * candidates + index))() : index;
        nest.when(heap.is_better(position, heap.at(0)),
                  [&] { heap.replace_root(position, ir::value_of(kept), levels); });
      });
      if (!is_last) return;
      nest.loop(LoopKind::Serial, kept, [&](const Expr& taken) {
        const Expr rank = ir::value_of(kept - 1) - taken;
        nest.store(operands.write_output(rows.at(row, rank), heap.at(0)));
        heap.replace_root(heap.at(rank), rank, levels);
      });
    };
    kernels.push_back(spread_items(target, parts, rows.count(), default_spread(target, 4, 0).grain,
                                   span.typical(), select));
    candidates = parts * kept;
    earlier = heaps;
  }
  return kernels;
}

}  // namespace tilewright::schedules
