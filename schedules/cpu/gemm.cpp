#include "schedules/cpu/gemm.hpp"

#include <fmt/core.h>

#include <numeric>

#include "ir/elementwise.hpp"
#include "schedules/common/generic.hpp"
#include "schedules/libraries.hpp"
#include "schedules/machine.hpp"

namespace tilewright::schedules {
namespace {

/// The part of a core's second-level cache that one operand may count on.
constexpr int64_t kCacheBytes = int64_t{192} << 10;

/// A few rows wait for their weights to come from memory. Kernels that share weights must store them alike.
bool gains_from_halves(const ir::Contraction& c, const ir::Operands& operands) {
  constexpr int kFewRows = 8;
  return operands.options().narrows_weights && !c.half_storage && c.weights && !c.narrow && !c.derived &&
         c.taps == 1 && (c.weights_are_shared || c.rows.most() <= kFewRows) &&
         ir::holds_only_halves(c.weights().values);
}

/// Unpacking integers takes instructions from every tile, and so does converting halves on Intel's cores. For
/// many rows it costs less to do that once, into scratch.
bool widens_ahead(const Gemm& gemm) {
  constexpr int64_t kManyRows = 48, kMostWidened = 1 << 22;
  const ir::Contraction& c = gemm.c;
  return (c.packs_halves || (c.narrow && !c.is_coarse)) && c.weights && c.taps == 1 &&
         gemm.n.rows >= kManyRows && (c.batches * c.depth * c.columns).most() <= kMostWidened;
}

/// The same with a rhs that is no constant, but is worked out from the stored weights.
ir::Contraction widened(ir::Contraction c, ir::Operands& operands) {
  c.rhs = ir::stored_weights(operands, c);
  c.rhs_takes_any_column = true;
  c.weights = nullptr;
  c.narrow.reset();
  return c;
}

}  // namespace

bool Gemm::unpacks() const { return c.narrow && !widens_ahead(*this); }

Space<Blocking> Gemm::space() const {
  const int vectors = ceil_div(n.columns, lanes());
  return {{{"tile_rows", &Blocking::tile_rows, up_to({1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14}, n.rows)},
           {"tile_vectors", &Blocking::tile_vectors, up_to({1, 2, 3, 4, 6, 8}, vectors)},
           {"block_rows", &Blocking::block_rows, up_to({1, 2, 4, 8, 16, 32, 64, 128}, 2 * n.rows)},
           {"block_panels", &Blocking::block_panels, up_to({1, 2, 4, 8, 16, 32, 64, 128}, 2 * vectors)},
           {"columns_inside", &Blocking::columns_inside, {0, 1}},
           {"threads_split_columns", &Blocking::threads_split_columns, {0, 1}},
           {"unroll", &Blocking::unroll, up_to({1, 2, 4}, n.depth)}}};
}

Refusal Gemm::refusal(const Blocking& b) const {
  if (registers(b) <= target.cpu.vector_registers) return {};
  return fmt::format("its tile needs {} vector registers, and there are {}", registers(b),
                     target.cpu.vector_registers);
}

double Gemm::estimate(const Blocking& b) const {
  // Unpacking a vector of narrow weights takes four instructions, some of which other units run.
  const double sums = (b.tile_rows + (unpacks() ? 2 : 0)) * b.tile_vectors,
               loads = b.tile_rows + b.tile_vectors;
  // Loads and loop overhead never hide wholly behind the arithmetic.
  // LLVM loads ahead for Arm, and spills unless it has registers to spare. With one vector a row, it moves
  // each sum to a new register at every step.
  const bool is_crowded = is_arm() ? registers(b) + 2 > target.cpu.vector_registers
                                   : b.tile_vectors == 1 && 2 * b.tile_rows >= target.cpu.vector_registers;
  const double spills = is_crowded ? 4 : 0;
  // Rows that may lie in different lines have an address each, and those do not all fit in registers.
  const bool scatters = c.lines && !c.lines->width.is_multiple_of(b.tile_rows);
  const double addresses = scatters ? 0.5 * std::max(0, b.tile_rows - 8) : 0;
  const double step =
      addresses + std::max({sums / kUnits, loads / kUnits, kLatency}) + 0.08 * loads + 0.2 + spills;
  // Of rows that vary, the last tile does some again, whatever their typical number.
  // That costs less at the larger sizes which a variant serves too.
  const double tiles = c.rows.is_live() && n.rows > b.tile_rows
                           ? (n.rows + 0.25 * (last_rows(b) - 1)) / b.tile_rows
                           : row_tiles(b);
  const double arithmetic = 1.0 * n.batches * tiles * panels(b) * (step * n.reduction + 2 * sums + 20);
  const double memory = 1.0 * n.batches * n.reduction * n.columns * weight_bytes() / kMemoryBytesACycle;
  return (std::max(arithmetic, memory) + 0.5 * std::min(arithmetic, memory)) / target.cpu.threads +
         machine_of(target).launch;
}

Blocking Gemm::with_blocks(Blocking b) const {
  const Space<Blocking> all = space();
  const int64_t line_bytes = n.reduction * size_of(c.operand);
  const bool weights_stay_cached =
      (widens_ahead(*this) ? 4 : weight_bytes()) * n.reduction * n.columns <= kCacheBytes;
  // With small weights each row tile sweeps all of them. Otherwise a block of rows stays cached, and each
  // panel of weights is fetched once for it.
  b.block_rows =
      weights_stay_cached ? 8 : static_cast<int>(kCacheBytes * c.tap_width / (line_bytes * b.tile_rows));
  b.block_panels = weights_stay_cached ? 2 * panels(b) - 1 : 1;
  const auto has_few_tasks = [&] {
    const Blocking near = all.nearest(b);
    return int64_t{n.batches} * ceil_div(row_tiles(b), near.block_rows) *
               ceil_div(panels(b), near.block_panels) <
           fewest_tasks();
  };
  const int cached_rows = b.block_rows;
  while (has_few_tasks() && b.block_rows > 1) b.block_rows /= 2;
  while (has_few_tasks() && b.block_panels > 1) b.block_panels /= 2;
  // A run shrinks these blocks itself.
  if (c.rows.is_live()) b.block_rows = cached_rows;
  b.columns_inside = weights_stay_cached;
  // Each thread reads all of one operand and its share of the other, so it is the larger that is shared
  // out.
  b.threads_split_columns = !weights_stay_cached && n.columns * c.taps > n.rows;
  // Unrolled, the rows' addresses would be worked out in Arm's vector registers, from the stack.
  b.unroll = is_arm() ? 1 : 2;
  return all.nearest(b);
}

Kernels Gemm::build(const Blocking& b, ir::Operands& operands) const {
  if (c.stage_lhs && c.operand == DType::Int16 && c.result == DType::Int32 &&
      target.cpu.platform.starts_with("x86"))
    return Gemm{{ir::in_pairs(c), target}}.build(b, operands);
  if (!c.packs_halves && gains_from_halves(c, operands)) {
    Gemm in_halves = *this;
    in_halves.c.packs_halves = true;
    return in_halves.build(b, operands);
  }
  if (widens_ahead(*this)) return Gemm{{widened(c, operands), target}}.build(b, operands);
  if (!c.lhs_is_costly) {
    const ir::PackedRhs rhs = ir::pack_rhs(operands, c, lanes() * b.tile_vectors, c.depth, c.reduction());
    return after_packing(
        rhs, target,
        over_tiles(b, [&](LoopNest& nest, const Coordinates& item, int rows, const Expr& first_row) {
          multiply_tile(nest, item, b, rhs, rows, first_row);
        }));
  }
  // One copy costs less than a test for padding at every step of every tile.
  const auto [copy, staged] = c.stage_lhs(false);
  Gemm from_copy = *this;
  from_copy.c.lhs = staged;
  from_copy.c.lhs_is_costly = false;
  Kernels kernels = from_copy.build(b, operands);
  kernels.insert(kernels.begin(), map_kernel(copy, target));
  return kernels;
}

ir::Kernel Gemm::over_tiles(const Blocking& b, const TileBody& body) const {
  const Sizes tiles = {ceil_div(c.rows, b.tile_rows), ceil_div(c.columns, lanes() * b.tile_vectors),
                       c.batches};
  const std::vector<int> rows_first = {kRows, kColumns, kBatches},
                         columns_first = {kColumns, kRows, kBatches};
  // The groups of a convolution lie side by side in each pixel, so a thread takes all of them for its rows.
  const bool has_groups =
      c.taps > 1 && n.batches > 1 && weight_bytes() * n.batches * n.reduction * n.columns <= 2 * kCacheBytes;
  const std::vector<int> tasks = has_groups                ? std::vector<int>{kColumns, kBatches, kRows}
                                 : b.threads_split_columns ? rows_first
                                                           : columns_first;
  const auto tile = [&](LoopNest& nest, const Coordinates& item) {
    const auto whole = [&] {
      body(nest, item, b.tile_rows, Runs{c.rows, b.tile_rows}.index(item[kRows], 0));
    };
    if (last_rows(b) == b.tile_rows || c.rows.is_multiple_of(b.tile_rows)) return whole();
    const Expr first_of_last = ir::value_of(c.rows - last_rows(b));
    nest.when(item[kRows] * b.tile_rows < first_of_last, whole);
    nest.when(item[kRows] * b.tile_rows >= first_of_last,
              [&] { body(nest, item, last_rows(b), first_of_last); });
  };
  return as_tasks(tiles,
                  {even_block(tiles[kRows], b.block_rows), even_block(tiles[kColumns], b.block_panels), 1},
                  b.columns_inside ? columns_first : rows_first, tasks, tile, fewest_tasks());
}

void Gemm::store_tile(LoopNest& nest, const Coordinates& item, const Tile& sum, const Expr& first_row) const {
  // A store lane by lane keeps its tile in memory. For Arm, LLVM would then keep it there all along.
  const Tile result = is_arm() ? nest.hold(sum.shape, [&](const Coordinates& at) { return sum(at); }) : sum;
  nest.store(sum.shape, [&](const Coordinates& at) {
    const Expr index =
        item[kColumns] * static_cast<int>(lanes() * sum.shape.extents[0]) + (at[0] * lanes() + lane());
    ir::Store store = c.finish(result(at), item[kBatches], first_row + at[1], index);
    guard_lanes(store, index, c.columns, lanes());
    return store;
  });
}

void Gemm::multiply_tile(LoopNest& nest, const Coordinates& item, const Blocking& b, const ir::PackedRhs& rhs,
                         int rows, const Expr& first_row) const {
  const Expr &panel = item[kColumns], &batch = item[kBatches];
  const auto row = [&](const Coordinates& at) { return first_row + at[1]; };
  const auto column = [&](const Coordinates& at) { return at[0] * lanes() + lane(); };
  // This is no knob, as a tuner that times the kernel alone finds the weights cached.
  // Narrow weights are few, and LLVM would spill round the hint.
  const bool prefetches = c.weights && !c.narrow && row_tiles(b) > 1 &&
                          weight_bytes() * n.batches * n.reduction * n.columns > kCacheBytes;
  const auto weight = [&](const Expr& step, const Coordinates& at) {
    Expr value = rhs.at(batch, panel, step, column(at));
    if (!prefetches) return value;
    // Otherwise the first tile to meet a panel waits for memory while the others leave it idle. So each
    // tile fetches its share of what comes next: the next panel, or with columns inside, the next batch.
    const Size tiles = ceil_div(c.rows, b.tile_rows);
    const Expr ahead = item[kRows] * ceil_div(c.reduction(), tiles) + (step * ceil_div(256, tiles) >> 8);
    const Expr next = rhs.at(batch, panel + (b.columns_inside ? panels(b) : 1), ahead,
                             rhs.run > 0 ? at[0] * lanes() / rhs.run * rhs.run : 0);
    const auto* widened = next.as<Halide::Internal::Cast>();
    return ir::call(ir::kPrefetchCall, value.type(), {value, widened != nullptr ? widened->value : next});
  };

  const auto multiply = [&](const Tile& total, const Expr& tap, const Expr& first, const Size& count) {
    const auto in_turns = [&](const Expr& start, const Size& turns, int steps) {
      nest.loop(LoopKind::Serial, turns, [&](const Expr& turn) {
        nest.loop(LoopKind::Unrolled, steps, [&](const Expr& offset) {
          const Expr k = start + turn * steps + offset;
          nest.update(total, [&](const Coordinates& at) {
            return c.accumulate(total(at), c.lhs(batch, row(at), tap, k), weight(tap * c.depth + k, at));
          });
        });
      });
    };
    // A depth of a few channels, as in a network's first layer, is unrolled whole.
    // So is a word of narrow weights, whose shifts are then constants.
    const int unroll = c.narrow ? c.narrow->terms() : b.unroll;
    const int steps = count.is_live()      ? unroll
                      : count.fixed() <= 4 ? count.typical()
                                           : std::gcd(count.typical(), unroll);
    in_turns(first, count / steps, steps);
    if (!count.is_multiple_of(steps)) in_turns(first + count / steps * steps, count % steps, 1);
  };

  const Tile sum = nest.hold({{b.tile_vectors, rows}, lanes()}, c.zero());
  // The registers hold a short sum of halves. The whole sum then waits on the stack, outside the inner
  // loop.
  const auto in_half = [&](const std::function<void(const Tile&)>& add) {
    const Tile part = nest.hold(sum.shape, ir::literal(Halide::Float(16), 0));
    add(part);
    nest.update(sum, [&](const Coordinates& at) { return sum(at) + Halide::cast<float>(part(at)); });
  };
  const auto line_of_taps = [&](const Expr& line, const std::function<void(const Expr&)>& body) {
    nest.loop(LoopKind::Serial, c.tap_width, [&](const Expr& offset) { body(line * c.tap_width + offset); });
  };
  nest.loop(LoopKind::Serial, c.taps / c.tap_width, [&](const Expr& line) {
    const auto whole_line = [&](const Tile& total) {
      line_of_taps(line, [&](const Expr& tap) { multiply(total, tap, 0, c.depth); });
    };
    if (!c.half_products) return whole_line(sum);
    if (c.tap_width * c.depth.most() <= ir::kLongestHalfSum) return in_half(whole_line);
    const int length =
        c.narrow ? std::min(n.depth, ir::kLongestHalfSum) : even_block(c.depth, ir::kLongestHalfSum);
    const Size rest = c.depth % length;
    line_of_taps(line, [&](const Expr& tap) {
      nest.loop(LoopKind::Serial, c.depth / length, [&](const Expr& turn) {
        in_half([&](const Tile& part) { multiply(part, tap, turn * length, length); });
      });
      if (rest != 0)
        in_half([&](const Tile& part) { multiply(part, tap, ir::value_of(c.depth - rest), rest); });
    });
  });
  store_tile(nest, item, sum, first_row);
}

ScheduleLibrary cpu_library() {
  return {{template_of<Gemm>(), coarse_template()},
          [](const Problem& problem) { return window_schedule(problem, 8); }};
}

}  // namespace tilewright::schedules
