// The loops in which a thread of an OwnPanel multiplies.
#include "ir/elementwise.hpp"
#include "schedules/common/items.hpp"
#include "schedules/opencl/own_panel.hpp"

namespace tilewright::schedules {
namespace {

/// A longer line of taps is not written out.
constexpr int kWidestSpannedWindow = 7;

class PanelLoops {
 public:
  PanelLoops(const Group& group, const Tile& sum)
      : group_(group),
        nest_(group.nest),
        tile_(group.tile),
        c_(group.c),
        steps_(tile_),
        type_(c_.half_products ? Halide::Float(16) : ir::compute_type(c_.operand)),
        total_(sum),
        panel_(group.own_panel()) {}

  void run() {
    sum_of(c_.reduction(), [&] {
      nest_.loop(LoopKind::Serial, c_.taps / c_.tap_width, [&](const Expr& tap_line) {
        const Expr first = tap_line * c_.tap_width;
        nest_.when(c_.lines ? c_.lines->exists(group_.batch, group_.line(), first) : Halide::cast<bool>(true),
                   [&] { sum_of(c_.tap_width * c_.depth, [&] { line_of_taps(first); }); });
      });
    });
  }

 private:
  using Left = std::function<Expr(const Expr& term, const Expr& row)>;

  /// `body` adds this many products to each total. The outermost that are few enough are added up in half.
  void sum_of(const Size& terms, const LoopNest::Body& body) {
    if (!c_.half_products || tile_.takes_dots() || total_.array.type == type_ ||
        terms.most() > ir::kLongestHalfSum)
      return body();
    const Tile sum = total_;
    total_ = nest_.hold({sum.shape.extents, sum.shape.lanes}, ir::literal(type_, 0));
    body();
    nest_.update(sum,
                 [&](const Coordinates& at) { return sum(at) + Halide::cast(sum.array.type, total_(at)); });
    total_ = sum;
  }

  void line_of_taps(const Expr& first) {
    if (steps_.spans_taps) return spanned_steps(first);
    const Size whole = c_.depth / steps_.depth, rest = c_.depth % steps_.depth;
    nest_.loop(LoopKind::Serial, c_.tap_width, [&](const Expr& offset) {
      sum_of(c_.depth, [&] {
        nest_.loop(LoopKind::Serial, ceil_div(whole, tile_.slices), [&](const Expr& turn) {
          const Expr step = turn * tile_.slices + group_.slice;
          nest_.when(step < whole, [&] { along_depth(first + offset, step * steps_.depth, steps_.depth); });
        });
        const Expr start = ir::value_of(c_.depth - rest);
        if (rest == 0) return;
        nest_.when(group_.slice == 0, [&] {
          if (rest.is_fixed()) return along_depth(first + offset, start, rest.typical());
          nest_.loop(LoopKind::Serial, rest,
                     [&](const Expr& k) { along_depth(first + offset, start + k, 1); });
        });
      });
    });
  }

  /// In half, the steps come in runs that are short enough to be added up so.
  void spanned_steps(const Expr& first) {
    const int steps = static_cast<int>(c_.depth.fixed()) / steps_.depth, terms = c_.tap_width * steps_.depth;
    const int run =
        c_.half_products ? even_block(steps, std::max<int>(1, ir::kLongestHalfSum / terms)) : steps;
    const auto run_from = [&](const Expr& start, int count) {
      sum_of(int64_t{count} * terms, [&] {
        nest_.loop(LoopKind::Serial, count, [&](const Expr& step) {
          for (int k = 0; k < steps_.depth; ++k) across_taps(first, (start + step) * steps_.depth + k);
        });
      });
    };
    nest_.loop(LoopKind::Serial, steps / run, [&](const Expr& turn) { run_from(turn * run, run); });
    if (steps % run > 0) run_from(steps - steps % run, steps % run);
  }

  Expr lhs(const Expr& row, const Expr& tap, const Expr& k) const {
    return Halide::cast(type_, c_.lines
                                   ? c_.lines->lhs(group_.batch, group_.line(), group_.pixel(row), tap, k)
                                   : c_.lhs(group_.batch, group_.pixel(row), tap, k));
  }

  /// Adds `terms` products to each total, from the weights that start at (tap, k). Each vector of weights is
  /// used up before the next is loaded, which keeps few of them in registers.
  void multiply(const Expr& tap, const Expr& k, int terms, const Left& left) {
    if (tile_.reads_in_place) return multiply_in_place(k, terms, left);
    const int width = tile_.tile_vectors * tile_.lanes;
    const int lanes = (group_.rhs.run > 0 ? group_.rhs.run : terms * width) % steps_.rhs_lanes == 0
                          ? steps_.rhs_lanes
                          : tile_.lanes;
    Tile right;
    for (int weight = 0; weight < terms * width; weight += tile_.lanes) {
      if (weight % lanes == 0) {
        right = nest_.hold(
            {{}, lanes, "right"},
            Halide::cast(type_, group_.rhs.at(group_.batch, panel_, tap * c_.depth + k + weight / width,
                                              weight % width + lane())));
      }
      add_products(weight % width / tile_.lanes, left, weight / width, right({}, weight % lanes + lane()));
    }
  }

  /// The same for a rhs that is not packed.
  void multiply_in_place(const Expr& k, int terms, const Left& left) {
    for (int vector = 0; vector < tile_.tile_vectors; ++vector) {
      if (tile_.takes_dots()) {
        for (int column = 0; column < tile_.lanes; ++column)
          add_dots(vector, column, left,
                   nest_.hold({{}, terms, "right"}, unpacked(vector, column, k + lane())));
        continue;
      }
      for (int term = 0; term < terms; ++term)
        add_products(vector, left, term,
                     nest_.hold({{}, tile_.lanes, "right"}, unpacked(vector, lane(), k + term))());
    }
  }

  /// Past the last column, it is one that exists.
  Expr unpacked(int vector, const Expr& in_vector, const Expr& k) const {
    const Expr index = panel_ * tile_.tile_vectors + vector;
    Expr column = index * tile_.lanes + in_vector;
    if (!c_.columns.is_multiple_of(int64_t{tile_.tile_vectors} * tile_.lanes))
      column = tile_.takes_dots() ? at_most(column, c_.columns - 1)
                                  : at_most(index, c_.columns / tile_.lanes - 1) * tile_.lanes + in_vector;
    return Halide::cast(type_, c_.rhs(group_.batch, column, 0, k));
  }

  /// `right` is a run of one column along the depth. Some GPUs multiply halves two at a time.
  void add_dots(int vector, int column, const Left& left, const Tile& right) {
    const int terms = right.shape.lanes,
              pair = c_.half_products && machine_of(tile_.target).pairs_halves ? std::min(2, terms) : 1;
    nest_.loop(LoopKind::Unrolled, tile_.tile_rows, [&](const Expr& row) {
      const Expr place = total_.index({vector, row}, column);
      const auto dot = [&](Expr sum, const Expr& offset) {
        for (int term = 0; term < terms; term += pair)
          sum = c_.accumulate(sum, left(term + offset, row), right({}, term + offset));
        return sum;
      };
      if (!c_.half_products) return nest_.assign(total_.array, place, dot(total_.array[place], 0));
      const Tile part = nest_.hold({{}, pair}, dot(ir::literal(type_, 0), lane()));
      nest_.assign(total_.array, place,
                   total_.array[place] + Halide::cast<float>(across_lanes(part, {}, std::plus<Expr>())));
    });
  }

  void add_products(int vector, const Left& left, int term, const Expr& right) {
    nest_.for_each({{tile_.tile_rows}, tile_.lanes}, [&](const Coordinates& row) {
      const Coordinates at = {vector, row[0]};
      nest_.assign(total_.array, total_.index(at), c_.accumulate(total_(at), left(term, row[0]), right));
    });
  }

  Tile load_lhs(const Expr& tap, const Expr& k, int lanes) {
    const auto hold = [&](const std::function<Expr(const Expr&)>& element) {
      return nest_.hold({{tile_.tile_rows}, lanes, "left"},
                        [&](const Coordinates& at) { return element(at[0]); });
    };
    if (!c_.lhs_window) return hold([&](const Expr& row) { return lhs(row, tap, k); });
    const ir::LhsWindow& joined = *c_.lhs_window;
    const Tile total =
        slide_window(nest_, joined.window, {k, group_.line(), group_.pixel(0), lanes, tile_.tile_rows},
                     LoopKind::Unrolled);
    return hold([&](const Expr& row) {
      return Halide::cast(type_, joined.lhs(total({row}), k, group_.line(), group_.pixel(row)));
    });
  }

  void along_depth(const Expr& tap, const Expr& start, int count) {
    sum_of(count, [&] {
      for (int done = 0; done < count;) {
        const int lanes = fitting_lanes(steps_.lhs_lanes, count - done);
        const Tile left = load_lhs(tap, start + done + lane(), lanes);
        multiply(tap, start + done, lanes,
                 [&](const Expr& term, const Expr& row) { return left({row}, term); });
        done += lanes;
      }
    });
  }

  /// A pixel of the line is loaded when a tap first needs it.
  void across_taps(const Expr& first, const Expr& k) {
    const int stride = c_.lines.value().stride;
    const ir::Array span =
        nest_.allocate(type_, (tile_.tile_rows - 1) * stride + c_.tap_width, te::Space::Private, "left");
    for (int tap = 0; tap < c_.tap_width; ++tap) {
      for (int row = tap < stride ? 0 : tile_.tile_rows - 1; row < tile_.tile_rows; ++row)
        nest_.assign(span, row * stride + tap, lhs(row, first + tap, k));
      multiply(first + tap, k, 1, [&](const Expr&, const Expr& row) { return span[row * stride + tap]; });
    }
  }

  const Group& group_;
  LoopNest& nest_;
  const GroupTile& tile_;
  const ir::Contraction& c_;
  PanelSteps steps_;
  /// Of the factors.
  Halide::Type type_;
  /// Where products go: the thread's sums, or a part of them in half.
  Tile total_;
  Expr panel_;
};

}  // namespace

PanelSteps::PanelSteps(const GroupTile& tile) {
  const ir::Contraction& c = tile.c;
  const int whole_depth = tile.n.depth / tile.parts, stride = c.lines ? c.lines->stride : 0;
  const bool has_vectors = !c.unpacks_words && c.lhs_is_packed && whole_depth >= 4;
  const int widest = c.half_products && !tile.target.uses_images() && c.lhs_taps == 0 ? 8 : 4;
  // Taps need many registers for their addresses.
  const bool is_crowded = is_tight(machine_of(tile.target)) && c.taps > 1;
  spans_taps = !c.unpacks_words && !has_vectors && tile.slices == 1 && stride > 0 && c.tap_width > 1 &&
               c.tap_width <= (is_crowded ? 3 : kWidestSpannedWindow);
  depth = !spans_taps                      ? std::min((c.unpacks_words ? 1
                                                       : is_crowded    ? 2
                                                                       : 4) *
                                                          tile.unroll,
                                                      whole_depth)
          : whole_depth < 4 && !is_crowded ? whole_depth
                                           : 1;
  pixels = spans_taps ? (tile.tile_rows - 1) * std::min(stride, c.tap_width) + c.tap_width : tile.tile_rows;
  lhs_lanes = !has_vectors                                       ? 1
              : whole_depth % widest == 0 && depth % widest == 0 ? widest
                                                                 : fitting_lanes(4, depth);
  rhs_lanes =
      tile.lanes == 4 && (tile.tile_vectors > 1 || (!spans_taps && lhs_lanes == 8)) ? widest : tile.lanes;
}

void multiply_own_panel(const Group& group, const Tile& sum) {
  group.nest.in_threads([&] { PanelLoops(group, sum).run(); });
}

}  // namespace tilewright::schedules
