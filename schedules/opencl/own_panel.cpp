#include "schedules/opencl/own_panel.hpp"

#include <cmath>

#include "schedules/common/items.hpp"

namespace tilewright::schedules {
namespace {

/// What Mesa's compilers spend on a load with its address, on skipping one, and on going round a loop.
constexpr double kLoad = 5, kSkip = 8, kLoop = 8;
/// On finding a thread's place, and on finishing one sum.
constexpr double kStart = 60, kFinish = 5;

/// Mesa's allocator for Mali needs these registers to spare, or it may spill for some fused operations and
/// not others.
constexpr int kMargin = 9;

/// For the words and scales of narrow weights, or for requantising sums.
constexpr int kUnpacking = 8;

/// A rhs of up to this many elements a batch stays in the cache however it lies, so packing it would only
/// cost a launch.
constexpr int64_t kLargestUnpacked = 1 << 15;

/// One step of one thread.
struct StepSize {
  double count, instructions, load_cycles, bytes;
  int registers;
};

/// A thread's sums, the operands that it holds at once, and its addresses.
int registers_of(const GroupTile& tile, const PanelSteps& steps, const Machine& machine) {
  const ir::Contraction& c = tile.c;
  const auto holding = [&](int values) {
    return c.unpacks_words ? 4 * values : ceil_div(values, c.half_products ? 2 : 1);
  };
  const int sums =
      tile.sums() * static_cast<int>(size_of(c.result)) / 4 + (c.half_products ? holding(tile.sums()) : 0);
  const int terms = steps.depth * (steps.spans_taps ? c.tap_width : 1);
  const int weights = machine.hoists_loads ? holding(terms * tile.tile_vectors * tile.lanes)
                      : c.unpacks_words    ? 12
                                           : 4;
  if (c.lhs_window)
    return sums + weights + window_registers(c.lhs_window->window, machine, steps.lhs_lanes, tile.tile_rows) +
           machine.address_registers;
  // A line of taps loads its pixels as it needs them.
  const int pixels = machine.hoists_loads
                         ? holding(steps.pixels * steps.depth)
                         : holding(steps.lhs_lanes) * std::min(steps.pixels, 2 * tile.tile_rows + 1);
  // Taps need counters and tests, and rows that do not lie evenly an address each.
  const int for_taps = c.taps == 1 ? 0 : (machine.hoists_loads ? 13 : 3) + (c.lines ? 0 : 4 * tile.tile_rows);
  return sums + weights + pixels + holding(8 * c.lhs_taps * tile.tile_rows) + for_taps +
         machine.address_registers + (machine.hoists_loads ? 0 : kMargin) +
         (c.narrow              ? std::max(kUnpacking, 2 * tile.tile_vectors * tile.lanes)
          : is_float(c.operand) ? 0
                                : kUnpacking);
}

/// A load serves four threads a cycle, and from a buffer only one cache line.
double load_cycles(const GroupTile& tile, const Machine& machine, double lhs_loads, double rhs_loads,
                   double shared_loads) {
  const int columns_in_warp = std::min(tile.column_threads, machine.warp);
  const auto serving = [&](int lines) {
    return std::max(ceil_div(machine.warp, 4), tile.target.uses_images() ? 1 : lines);
  };
  return lhs_loads * serving(std::min(tile.row_threads, machine.warp / columns_in_warp)) +
         rhs_loads * serving(columns_in_warp) + shared_loads * serving(1);
}

/// Of `multiply_words`, which holds its rows' values, the words and scales, and one column's weights.
StepSize size_of_word_step(const GroupTile& tile, const Machine& machine) {
  const ir::Contraction& c = tile.c;
  const bool in_half = takes_words_in_half(tile);
  const ir::NarrowMatrix& weights = c.narrow.value();
  const int length = 4 * tile.unroll, words = length / weights.terms(),
            width = tile.tile_vectors * tile.lanes;
  const double paired = in_half && machine.pairs_halves ? 0.5 : 1, halves = in_half ? 0.5 : 1;
  const double lhs_loads = 1.0 * tile.tile_rows * length / PanelSteps(tile).lhs_lanes,
               rhs_loads = tile.tile_vectors * (words + 1);
  const double unpacking = length * (width * (in_half ? 1.5 + paired : 3) + tile.tile_rows * c.lhs_work);
  // Midgard's compiler unpacks all the columns before it multiplies.
  const int values = (tile.tile_rows + (is_tight(machine) ? width : 1)) * length / (in_half ? 2 : 1);
  return {1.0 * tile.n.depth / length / (tile.slices * tile.parts),
          unpacking + tile.sums() * (length * paired + (in_half ? 3 : 1)) + kLoad * (lhs_loads + rhs_loads) +
              kLoop,
          load_cycles(tile, machine, lhs_loads, rhs_loads, 0),
          length * (4 * halves * tile.row_threads * tile.tile_rows +
                    weights.bits / 8.0 * width * tile.column_threads),
          tile.sums() + values + width * (words + 1) + (c.lhs_work > 0 ? kUnpacking : 0) +
              machine.address_registers + (machine.hoists_loads ? 0 : kMargin)};
}

StepSize size_of_step(const GroupTile& tile, const Machine& machine) {
  if (suits_word_loops(tile)) return size_of_word_step(tile, machine);
  const ir::Contraction& c = tile.c;
  const Typical& n = tile.n;
  const PanelSteps steps(tile);
  const double terms = steps.depth * (steps.spans_taps ? c.tap_width : 1),
               width = tile.tile_vectors * tile.lanes;
  const double lhs_vectors = ceil_div(steps.depth, steps.lhs_lanes);
  const double halves = c.half_products ? 0.5 : 1, paired = machine.pairs_halves ? halves : 1;
  // Neighbouring pixels share two thirds of a depthwise convolution's loads, and all its weights.
  const double lhs_loads =
      lhs_vectors * (c.lhs_taps > 0 ? c.lhs_taps * (tile.tile_rows + 2) / 3.0 : steps.pixels);
  const double filter_loads = c.lhs_taps > 0 ? lhs_vectors * (c.lhs_taps + 1) : 0;
  const double skips = c.lhs_taps > 0 ? 3 * lhs_vectors : c.lines && c.lines->has_edges ? 2 * lhs_vectors : 0;
  // A word takes four multiply-adds, and about as much to unpack.
  const double products = c.unpacks_words
                              ? terms * 4 * (tile.sums() + width + tile.tile_rows)
                              : terms * (tile.sums() + tile.tile_rows * (c.lhs_taps + c.lhs_work));
  const double flushes = c.half_products && n.reduction > ir::kLongestHalfSum
                             ? 2 * tile.sums() * (steps.spans_taps ? terms / ir::kLongestHalfSum : 1)
                             : 0;
  const double rhs_loads = terms * width / steps.rhs_lanes, loads = lhs_loads + filter_loads + rhs_loads;
  // Shifts, a conversion and the scale, for each narrow weight.
  const double unpacking = c.narrow ? (c.half_products ? 6 : 4) * terms * width : 0;
  return {n.reduction / terms / (tile.slices * tile.parts),
          products * paired + unpacking + flushes + kLoad * loads + kSkip * skips + kLoop,
          load_cycles(tile, machine, lhs_loads, rhs_loads, filter_loads),
          4 * halves * (steps.depth * steps.pixels * tile.row_threads + terms * width * tile.column_threads),
          registers_of(tile, steps, machine)};
}

}  // namespace

Space<Tiling> OwnPanel::space() const {
  const int depth_vectors = n.depth / depth_lanes(c);
  Values slices = up_to({1, 2, 4, 8}, depth_vectors);
  if (target.library == Library::Mali)
    std::erase_if(slices,
                  [&](int64_t count) { return count > 1 && (c.depth % (4 * count) != 0 || c.lhs_taps > 0); });
  return {{{"tile_rows", &Tiling::tile_rows, up_to({1, 2, 3, 4, 5, 6, 7, 8}, n.rows)},
           {"tile_vectors", &Tiling::tile_vectors, up_to({1, 2, 3, 4, 6, 8}, column_vectors(c))},
           {"row_threads", &Tiling::row_threads, up_to({1, 2, 4, 8, 16, 32, 64}, n.rows)},
           {"column_threads", &Tiling::column_threads, up_to({1, 2, 4, 8, 16, 32}, column_vectors(c))},
           {"slices", &Tiling::slices, slices},
           {"unroll", &Tiling::unroll, up_to({1, 2, 3, 4}, depth_vectors)}}};
}

GroupTile OwnPanel::tile_of(const Tiling& tiling) const {
  GroupTile tile(*this, tiling);
  tile.owns_tile = true;
  tile.tile_rows = std::min(tile.tile_rows, tile.line().extent.typical());
  // Mali's local memory is global memory, so its slices may as well meet in a kernel of their own.
  if (target.library == Library::Mali) std::swap(tile.slices, tile.parts);
  const bool lies_in_vectors = c.rhs_lies_along_columns
                                   ? c.columns.is_multiple_of(4)
                                   : c.rhs_lies_along_depth && c.lhs_is_packed && c.depth.is_multiple_of(4);
  tile.reads_in_place = lies_in_vectors && c.operand == DType::Float32 && !c.lines &&
                        int64_t{n.depth} * n.columns <= kLargestUnpacked;
  return tile;
}

Tiling OwnPanel::initial() const {
  const Space<Tiling> all = space();
  // In float32 a longer step would save little, and the compiler would hold all its loads at once.
  const int unroll = !c.half_products || c.lhs_taps > 0                           ? 1
                     : n.reduction <= ir::kLongestHalfSum || machine.hoists_loads ? 2
                                                                                  : 4;
  return all
      .narrowed({{&Tiling::unroll, c.narrow && c.taps == 1 ? Values{1, 2, 4} : Values{unroll}},
                 {&Tiling::slices, up_to({1, 2, 4, 8}, std::max(1, n.depth / 8))}})
      .cheapest(*this);
}

Refusal OwnPanel::refusal(const Tiling& tiling) const {
  const GroupTile tile = tile_of(tiling);
  return tile.sums() > 64 ? "its tile has more than 64 sums" : tile.refusal(0);
}

double OwnPanel::estimate(const Tiling& tiling) const {
  const GroupTile tile = tile_of(tiling);
  const StepSize step = size_of_step(tile, machine);
  const double groups = 1.0 * tile.typical_groups() / target.device.compute_units;
  const double warps = ceil_div(tile.threads(), machine.warp);
  const double instructions =
      step.count * step.instructions + kStart + kFinish * tile.sums() * (tile.slices > 1 ? 2 : 1);
  const double issuing = instructions / machine.issue_width, loading = step.count * step.load_cycles;
  const double busy = groups * warps * (std::max(issuing, loading) + 0.1 * std::min(issuing, loading));
  const double fetching = groups * tile.slices * step.count * step.bytes / machine.cache_rate;
  // A thread issues at most every other cycle, and waits once a step. Other threads must fill those gaps.
  const double resident =
      machine.threads_with(std::min(step.registers, machine.thread_registers)) / (warps * machine.warp);
  const double waiting = std::max(1.0, groups / std::max(1.0, std::floor(resident))) *
                         (2 * instructions + step.count * machine.load_latency);
  const double longest = std::max({busy, fetching, waiting});
  const double joining =
      tile.parts == 1
          ? 0
          : streaming_cycles(target, 2.0 * tile.parts * n.batches * n.rows * n.columns * size_of(c.result));
  const double spilled = std::max(0, step.registers - machine.thread_registers);
  // Drivers give a kernel with many registers smaller groups than they promise.
  // The vendors' own tuned kernels keep to 32 sums, whatever would fit.
  const double crowding = tile.threads() > std::max(32, machine.warp) || tile.sums() > 32 ? 1.5 : 1;
  return (longest + 0.1 * (busy + fetching + waiting - longest)) * (spilled > 0 ? 4 + spilled : crowding) +
         joining + tile.holding_cycles(machine) + machine.launch;
}

Kernels OwnPanel::build(const Tiling& tiling, ir::Operands& operands) const {
  const GroupTile tile = tile_of(tiling);
  return group_kernels(tile, {tile.tile_vectors * tile.lanes}, operands,
                       suits_word_loops(tile) ? multiply_words : multiply_own_panel);
}

}  // namespace tilewright::schedules
