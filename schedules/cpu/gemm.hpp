// The CPU's template for contractions: register tiles over packed weights.
#pragma once

#include "schedules/common/contractions.hpp"
#include "schedules/common/spread.hpp"

namespace tilewright::schedules {

/// Two multiply-add units, each with a latency of four cycles, and two loads a cycle.
constexpr double kUnits = 2;
constexpr double kLatency = 4;
/// Weights are read once a run, so they come from memory, at about this many bytes a cycle and thread.
constexpr double kMemoryBytesACycle = 5;

/// Of an item of Gemm::over_tiles.
enum GemmAxis { kRows, kColumns, kBatches };

/// A tile is in registers, and a block of tiles is one task. A panel is the weights of one tile's columns.
struct Blocking {
  int tile_rows = 1, tile_vectors = 1, block_rows = 1, block_panels = 1;
  int columns_inside = 0, threads_split_columns = 0, unroll = 1;
};

struct Gemm : Product {
  static constexpr TemplateInfo kInfo = {"gemm", 1, Library::Cpu,
                                         "register tiles over packed weights, in cache-sized tasks"};

  /// Writes the tile of `rows` rows from `first_row` on, in the panel and the batch of `item`.
  using TileBody =
      std::function<void(LoopNest& nest, const Coordinates& item, int rows, const Expr& first_row)>;

  int lanes() const {
    return fitting_lanes(
        target.cpu.vector_bytes / (c.half_products ? 2 : static_cast<int>(size_of(c.result))),
        std::max(4, 2 * n.columns - 1));
  }
  double weight_bytes() const {
    return c.narrow ? c.narrow->bits / 8.0 : static_cast<double>(size_of(c.operand));
  }
  /// Whether each tile unpacks narrow weights for itself.
  bool unpacks() const;
  bool is_arm() const { return target.cpu.platform.starts_with("arm"); }
  int row_tiles(const Blocking& b) const { return ceil_div(n.rows, b.tile_rows); }
  int panels(const Blocking& b) const { return ceil_div(n.columns, lanes() * b.tile_vectors); }

  /// Where the rows vary, a smaller tile takes the last few.
  int last_rows(const Blocking& b) const {
    return c.rows.is_live() && b.tile_rows >= 4 ? ceil_div(b.tile_rows, 2) : b.tile_rows;
  }
  int fewest_tasks() const { return target.cpu.threads > 1 ? 8 * target.cpu.threads : 1; }

  Space<Blocking> space() const;

  /// The accumulators, one line of weights and one broadcast input. A single row uses its weights at once.
  /// Integers need one more, as they have no fused multiply-add. Narrow weights have their words and scales.
  int registers(const Blocking& b) const {
    return (b.tile_rows + (b.tile_rows > 1 ? 1 : 0)) * b.tile_vectors + (is_float(c.operand) ? 1 : 2) +
           (unpacks() ? 2 * b.tile_vectors : 0);
  }

  Refusal refusal(const Blocking& b) const;

  double estimate(const Blocking& b) const;

  Space<Blocking> tiles() const { return {{space().entries[0], space().entries[1]}}; }
  Blocking initial() const { return with_blocks(tiles().cheapest(*this)); }

  Blocking with_blocks(Blocking b) const;

  Kernels build(const Blocking& b, ir::Operands& operands) const;

  ir::Kernel over_tiles(const Blocking& b, const TileBody& body) const;

  void store_tile(LoopNest& nest, const Coordinates& item, const Tile& sum, const Expr& first_row) const;

  void multiply_tile(LoopNest& nest, const Coordinates& item, const Blocking& b, const ir::PackedRhs& rhs,
                     int rows, const Expr& first_row) const;
};

/// For a product that may round its lhs to 8 bits, and has narrow weights.
ContractionTemplate coarse_template();

}  // namespace tilewright::schedules
