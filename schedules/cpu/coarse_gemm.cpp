// Narrow weights times a lhs that is rounded to 8 bits, block by block, so that dot products can take both.
#include <fmt/core.h>

#include "ir/elementwise.hpp"
#include "ir/intrinsics.hpp"
#include "schedules/cpu/gemm.hpp"
#include "schedules/machine.hpp"

namespace tilewright::schedules {
namespace {

constexpr int kBlock = ops::kCoarseBlock, kBlockWords = kBlock / 4;
constexpr int kBytesAhead = 4096;

/// Scratch, by row and block.
struct RoundedLhs {
  int bytes, scales;
  /// The sum of each block's bytes, times `offset_factor`.
  int offsets;
};

struct CoarseGemm : Gemm {
  static constexpr TemplateInfo kInfo = {
      "coarse", 1, Library::Cpu,
      "activations rounded to 8 bits in blocks, then dot products in register tiles"};

  Refusal requirement() const {
    if (!c.is_coarse || !c.narrow) return std::string();
    if (c.taps > 1 || c.batches != 1 || !c.depth.is_multiple_of(kBlock) || c.narrow->block % kBlock != 0 ||
        !c.lhs_is_packed)
      return "the depth does not lie in blocks of 32";
    if (!is_arm() && !target.cpu.has_vnni() && c.narrow->bits == 8)
      return "the processor has no dot product for 8-bit weights";
    return {};
  }

  /// The weights are unsigned for x86, and 4-bit ones for Arm too: they are small enough to pass for signed.
  int lift() const { return c.narrow->bits == 4 ? 8 : is_arm() ? 0 : 128; }

  Refusal refusal(const Blocking& b) const {
    // The float totals may wait on the stack.
    const int needed = (b.tile_rows + 3) * b.tile_vectors + (is_arm() || target.cpu.has_vnni() ? 3 : 5);
    return needed <= target.cpu.vector_registers ? Refusal()
                                                 : fmt::format("its tile needs {} vector registers", needed);
  }

  double estimate(const Blocking& b) const {
    const double sums = b.tile_rows * b.tile_vectors, dot = is_arm() || target.cpu.has_vnni() ? 1 : 2.5;
    const bool spills = 2 * sums + 3 * b.tile_vectors + 2 > target.cpu.vector_registers;
    const double word = std::max({(dot * sums + b.tile_vectors) / kUnits,
                                  (b.tile_rows + b.tile_vectors) / kUnits, kLatency / 2}) +
                        0.08 * b.tile_rows;
    const double block = kBlockWords * word + sums * (spills ? 2.5 : 1.5) + 2;
    const double arithmetic = 1.0 * row_tiles(b) * panels(b) * (block * n.depth / kBlock + 2 * sums + 20);
    // A tile that spans several panels reads short streams side by side, which memory serves more slowly than
    // one long one.
    const bool spans_panels =
        c.weights_are_shared && row_tiles(b) == 1 && lanes() * b.tile_vectors != shared_panel(target);
    const double memory =
        (spans_panels ? 1.2 : 1) * weight_bytes() * n.depth * n.columns / kMemoryBytesACycle;
    return (std::max(arithmetic, memory) + 0.5 * std::min(arithmetic, memory)) / target.cpu.threads +
           machine_of(target).launch;
  }

  Blocking initial() const { return with_blocks(tiles().cheapest(*this)); }

  Kernels build(const Blocking& b, ir::Operands& operands) const {
    const Size blocks = c.rows * (c.depth / kBlock);
    const RoundedLhs lhs{operands.add_scratch(DType::Int8, c.rows * c.depth),
                         operands.add_scratch(DType::Float32, blocks),
                         operands.add_scratch(DType::Int32, blocks)};
    const ir::PackedRhs rhs = ir::pack_rhs(operands, c, lanes() * b.tile_vectors, c.depth, c.depth);
    return {spread_items(target, c.depth / kBlock, c.rows, 4096, 24,
                         [&](LoopNest& nest, const Coordinates& item) {
                           round_block(nest, operands, lhs, item[1], item[0]);
                         }),
            over_tiles(b, [&](LoopNest& nest, const Coordinates& item, int rows, const Expr& first_row) {
              const Tile total = nest.hold({{b.tile_vectors, rows}, lanes()}, c.zero());
              nest.loop(LoopKind::Serial, c.depth / kBlock, [&](const Expr& block) {
                multiply_block(nest, b, operands, lhs, rhs, total, {item[kColumns], first_row, block});
              });
              store_tile(nest, item, total, first_row);
            })};
  }

  void round_block(LoopNest& nest, const ir::Operands& operands, const RoundedLhs& lhs, const Expr& row,
                   const Expr& block) const {
    const Tile values =
        nest.hold({{}, kBlock}, Halide::cast<float>(c.lhs(0, row, 0, block * kBlock + lane())));
    const Tile largest = fold_lanes(nest, nest.hold(values.shape, Halide::abs(values())),
                                    [](const Expr& a, const Expr& b) { return Halide::max(a, b); });
    // Its inverse must be finite.
    const Tile scale = nest.hold({}, Halide::max(largest(), 1e-30F) * (1.0F / INT8_MAX));
    const Tile steps =
        nest.hold(values.shape, Halide::cast<int32_t>(Halide::round(values() * (1 / scale()))));
    const Tile sum = fold_lanes(nest, steps, std::plus<Expr>());
    const Expr index = row * (c.depth / kBlock) + block;
    nest.store(values.shape, [&](const Coordinates&) {
      return operands.store(lhs.bytes, index * kBlock + lane(), steps());
    });
    nest.store(operands.store(lhs.scales, index, scale()));
    nest.store(operands.store(lhs.offsets, index, sum() * offset_factor()));
  }

  /// With one zero point for all, the sums start from all that must be taken off. Otherwise from the bytes'
  /// plain sum.
  bool has_one_zero() const { return c.narrow->constant.zero.size() == 1; }
  int offset_factor() const { return has_one_zero() ? -(lift() + c.narrow->uniform_zero()) : 1; }

  struct Place {
    Expr panel, first_row, block;
  };

  void multiply_block(LoopNest& nest, const Blocking& b, const ir::Operands& operands, const RoundedLhs& lhs,
                      const ir::PackedRhs& rhs, const Tile& total, const Place& place) const {
    const auto index = [&](const Coordinates& at) {
      return (place.first_row + at[1]) * (c.depth / kBlock) + place.block;
    };
    const auto of_column = [&](const ir::PackedRhs::Reader& read, const Expr& k, const Coordinates& at) {
      return read(0, place.panel, place.block * kBlock + k, at[0] * lanes() + lane());
    };
    const Tile sum = nest.hold(total.shape, [&](const Coordinates& at) {
      const Expr offset = operands.load(lhs.offsets, index(at));
      return has_one_zero() ? offset : offset * -(lift() + of_column(rhs.zero, 0, at));
    });
    const std::string dot = is_arm()                ? ir::dot_call(ir::kNativeDot, false)
                            : target.cpu.has_vnni() ? ir::dot_call(ir::kNativeDot, true)
                                                    : ir::kSmallDotCall;
    nest.loop(LoopKind::Unrolled, kBlockWords, [&](const Expr& word) {
      const Tile weights = nest.hold({{total.shape.extents[0]}, lanes()}, [&](const Coordinates& at) {
        const Expr bits = Halide::reinterpret<uint32_t>(of_column(rhs.word, word * 4, at));
        // Flipping the sign bit adds half the range.
        const Expr lifted =
            c.narrow->bits == 8
                ? bits ^ Expr(0x01010101U * lift())
                : (bits >> Halide::cast<uint32_t>(word % 2 * 4) ^ Expr(0x08080808U)) & Expr(0x0F0F0F0FU);
        Expr operand = Halide::reinterpret<int32_t>(lifted);
        if (row_tiles(b) > 1) return operand;
        // One pass over the weights waits for memory alone.
        const int blocks_ahead = ceil_div(
            kBytesAhead, (rhs.run > 0 ? rhs.run : lanes() * b.tile_vectors) * kBlock * c.narrow->bits / 8);
        const Expr ahead =
            rhs.word(0, place.panel, (place.block + blocks_ahead) * kBlock + word * 4, at[0] * lanes());
        const Expr is_new = word % (c.narrow->terms() / 4) == 0;
        return Halide::select(is_new, ir::call(ir::kPrefetchCall, operand.type(), {operand, ahead, 1}),
                              operand);
      });
      nest.update(sum, [&](const Coordinates& at) {
        return ir::call(
            dot.c_str(), Halide::Int(32),
            {weights({at[0]}), operands.load_word(lhs.bytes, index(at) * kBlockWords + word), sum(at)});
      });
    });
    nest.update(total, [&](const Coordinates& at) {
      return total(at) + Halide::cast<float>(sum(at)) * of_column(rhs.scale, 0, at) *
                             operands.load(lhs.scales, index(at));
    });
  }
};

}  // namespace

ContractionTemplate coarse_template() { return template_of<CoarseGemm>(); }

}  // namespace tilewright::schedules
