// Generic OpenCL's library, and its template that passes both operands through local memory.
#include "ir/elementwise.hpp"
#include "schedules/common/generic.hpp"
#include "schedules/libraries.hpp"
#include "schedules/opencl/direct.hpp"
#include "schedules/opencl/matrix.hpp"

namespace tilewright::schedules {
namespace {

/// Threads read the lhs four values at a time: a quad. These are values of k, or with the knob row_lanes they
/// are rows. Rows take a transposing copy but far fewer registers, which large tiles need.
constexpr int kQuad = 4;
/// The most vectors that one thread copies in a step. With prefetching they all sit in registers.
constexpr int kMostCopies = 16;
/// The most products of an inlined depthwise convolution that one thread writes out for a step.
constexpr int kMostInlinedTaps = 36;
/// With more products for each compute unit, the steps hide their own loads, and asking ahead only costs.
constexpr double kMostWorkAskingAhead = 6e5;

struct Staging : GroupTile {
  using GroupTile::GroupTile;

  bool by_rows() const { return row_lanes > 1; }
  /// Values of k per step.
  int depth() const { return slices * unroll * kQuad; }
  Size steps() const { return ceil_div(c.reduction() / parts, depth()); }
  int lhs_copies() const { return ceil_div(block_rows() * depth() / depth_lanes(c), threads()); }
  int rhs_copies() const { return ceil_div(block_columns() * depth() / lanes, threads()); }
  /// An odd number of quads a line puts neighbouring lines in different banks.
  int lhs_pitch() const {
    const int line = by_rows() ? block_rows() : depth();
    return line + (line / kQuad % 2 == 0 ? kQuad : 0);
  }
  int lhs_elements() const { return (by_rows() ? depth() : block_rows()) * lhs_pitch(); }
  int64_t operand_bytes() const { return size_of(te::computed_as(c.operand)); }
  int64_t bytes() const {
    // Each array starts on a multiple of 16 elements.
    const int64_t elements = ir::round_up(lhs_elements(), 16) + ir::round_up(block_columns() * depth(), 16);
    return elements * operand_bytes() *
           (static_cast<ir::Prefetch>(prefetch) == ir::Prefetch::DoubleBuffer ? 2 : 1);
  }
};

/// The group copies one step of each operand, and then each thread multiplies its part of them.
void multiply_step(const Staging& s, const Group& group, const Tile& sum, const Expr& step) {
  const ir::Contraction& c = group.c;
  LoopNest& nest = group.nest;
  const ir::Array lhs = nest.allocate(ir::compute_type(c.operand), s.lhs_elements(), te::Space::Local);
  const ir::Array rhs = nest.allocate(lhs.type, s.block_columns() * s.depth(), te::Space::Local);
  const auto lhs_index = [&](const Expr& k, const Expr& row) {
    return s.by_rows() ? k * s.lhs_pitch() + row : row * s.lhs_pitch() + k;
  };
  // Where a step stays within one tap, the tap is the same for the whole group.
  const int unit = c.depth % s.depth() == 0 ? s.depth() : depth_lanes(s.c);
  group.fill_together(
      s.depth(), s.block_rows(), depth_lanes(s.c), c.lhs_is_packed, [&](const Expr& x, const Expr& y) {
        const Expr position = step * (s.depth() / unit) + x / unit;
        const Expr tap = c.taps == 1 ? Expr(0) : position / (c.depth / unit);
        const Expr k = (c.taps == 1 ? position : position % (c.depth / unit)) * unit + x % unit;
        const Expr exists =
            c.reduction() % s.depth() == 0 ? Halide::cast<bool>(true) : position < c.reduction() / unit;
        nest.assign(lhs, lhs_index(x, y),
                    ir::zero_unless(exists, c.lhs(group.batch, group.readable_row(y), tap, k)));
      });
  group.fill_together(s.block_columns(), s.depth(), s.lanes, true, [&](const Expr& x, const Expr& y) {
    nest.assign(rhs, y * s.block_columns() + x,
                group.rhs.at(group.batch, group.column_block, step * s.depth() + y, x));
  });

  const auto multiply_quad = [&](const Expr& quad) {
    const Expr first = (group.slice * s.unroll + quad) * kQuad;
    Tile left, right;
    if (!s.by_rows()) {
      left = nest.hold({{s.tile_rows}, kQuad}, [&](const Coordinates& at) {
        return lhs[lhs_index(first + lane(), group.local_row(at[0]))];
      });
      right = nest.hold({{s.tile_vectors, kQuad}, s.lanes}, [&](const Coordinates& at) {
        return rhs[(first + at[1]) * s.block_columns() + group.local_column(at[0])];
      });
    }
    nest.loop(LoopKind::Unrolled, kQuad, [&](const Expr& k) {
      if (s.by_rows()) {
        left = nest.hold({{s.tile_rows / kQuad}, kQuad}, [&](const Coordinates& at) {
          return lhs[lhs_index(first + k, group.first_row(at[0]) + lane())];
        });
        right = nest.hold({{s.tile_vectors}, s.lanes}, [&](const Coordinates& at) {
          return rhs[(first + k) * s.block_columns() + group.local_column(at[0])];
        });
      }
      nest.update(sum, [&](const Coordinates& at) {
        return s.by_rows() ? c.accumulate(sum(at), left({at[1] / kQuad}, at[1] % kQuad), right({at[0]}))
                           : c.accumulate(sum(at), left({at[1]}, k), right({at[0], k}));
      });
    });
  };
  nest.in_threads([&] { nest.loop(LoopKind::Serial, s.unroll, multiply_quad); });
}

struct Staged : Stepped<Staged> {
  static constexpr TemplateInfo kInfo = {"staged", 1, Library::OpenCl, "register tiles fed from local memory",
                                         INT_MAX};

  Refusal requirement() const {
    if (target.device.dedicated_local_mem || target.device.kind == DeviceKind::Cpu) return {};
    return "the device has no local memory of its own";
  }

  Space<Tiling> space() const {
    Space<Tiling> grid = grid_space(c);
    if (n.rows >= 16) grid.entries[0].values.push_back(16);
    return grid.with({{"quads", &Tiling::unroll, up_to({1, 2, 3, 4, 8}, ceil_div(n.reduction, kQuad))},
                      {"prefetch", &Tiling::prefetch, {0, 1, 2}},
                      {"row_lanes", &Tiling::row_lanes, up_to({1, kQuad}, n.rows)}});
  }

  Refusal refusal(const Tiling& tiling) const {
    const Staging s(*this, tiling);
    if (s.tile_rows % s.row_lanes != 0) return "its tile's rows do not fill whole vectors";
    if (s.lhs_copies() + s.rhs_copies() > kMostCopies) return "each thread would copy too much";
    if (s.lhs_copies() * c.lhs_taps > kMostInlinedTaps) return "each thread would convolve too much";
    if (s.depth() >= 2 * n.reduction / s.parts + kQuad) return "its step is more than twice the reduction";
    if (s.sums() > 128) return "its tile has more than 128 sums";
    return s.refusal(s.bytes());
  }

  Staging tile_of(const Tiling& tiling) const { return {*this, tiling}; }

  StepCost step_cost(const Staging& s) const {
    const double warps = ceil_div(s.threads(), machine.warp);
    const double copies = s.lhs_copies() + s.rhs_copies(), taps = s.lhs_copies() * c.lhs_taps;
    const double local_reads = s.unroll * (s.tile_rows + kQuad * s.tile_vectors);
    const double instructions =
        s.unroll * kQuad * s.sums() + local_reads +
        s.lhs_copies() * ((c.taps > 1 ? 16 : 4) + (s.by_rows() ? depth_lanes(c) - 1 : 0)) + copies * 3 + 12 +
        taps * (8 + depth_lanes(c)) + 1.0 * s.lhs_copies() * depth_lanes(c) * c.lhs_work;
    const double fetched =
        (s.block_rows() * (1 + c.lhs_taps / 3.0) + s.block_columns()) * s.depth() * s.operand_bytes();
    const double throughput =
        std::max({warps * instructions / machine.issue_width,
                  warps * (2.5 * local_reads + 4 * copies + 6 * taps), fetched / machine.cache_rate});
    const double latency =
        std::max(machine.load_latency, 1.6 * instructions) + 120 + (taps > 0 ? machine.load_latency : 0);
    const double registers = s.sums() + s.tile_rows * (s.by_rows() ? 2 : kQuad) +
                             kQuad * (2 * s.tile_vectors + copies) + 24 + 4 * taps;
    return {1.0 * ceil_div(n.reduction / s.parts, s.depth()),
            throughput,
            latency,
            registers,
            machine.local_bytes / s.bytes(),
            2 * machine.load_latency + 300,
            s.depth()};
  }

  Tiling initial() const {
    const Space<Tiling> all = space().narrowed({{&Tiling::prefetch, {1}}});
    const Tiling small = all.narrowed({{&Tiling::tile_rows, {1, 2, 4, 8}},
                                       {&Tiling::tile_vectors, {1, 2}},
                                       {&Tiling::row_threads, {4, 8, 16, 32}},
                                       {&Tiling::column_threads, {4, 8, 16}},
                                       {&Tiling::slices, {1, 2, 4, 8, 16}},
                                       {&Tiling::parts, {1, 2, 4, 8}},
                                       {&Tiling::unroll, {1, 2, 4}},
                                       {&Tiling::row_lanes, {1}}})
                             .cheapest(*this);
    // Reading along the rows gains only in large tiles.
    const Tiling large = all.narrowed({{&Tiling::tile_rows, {8}},
                                       {&Tiling::tile_vectors, {2}},
                                       {&Tiling::row_threads, {4, 8, 16}},
                                       {&Tiling::column_threads, {8, 16}},
                                       {&Tiling::slices, {1}},
                                       {&Tiling::parts, {1}},
                                       {&Tiling::unroll, {2, 4}},
                                       {&Tiling::row_lanes, {kQuad}}})
                             .cheapest(*this);
    return !refusal(large) && estimate(large) < estimate(small) ? large : small;
  }

  Kernels build(const Tiling& tiling, ir::Operands& operands) const {
    const Staging s(*this, tiling);
    GroupOptions options = {s.block_columns(), 1, s.depth()};
    if (s.padded_work() > kMostWorkAskingAhead) options.largest_read_whole = 0;
    return group_kernels(s, options, operands, [&](const Group& group, const Tile& sum) {
      group.nest.loop(LoopKind::Serial, s.steps(),
                      [&](const Expr& step) { multiply_step(s, group, sum, step); });
    });
  }
};

}  // namespace

ScheduleLibrary opencl_library() {
  return {{template_of<Staged>(), direct_template(), matrix_template()},
          [](const Problem& problem) { return window_schedule(problem, 4); }};
}

}  // namespace tilewright::schedules
