// Attention on the CPU. A task takes some queries of one head through all the keys, a block at a time.
#include "schedules/common/attention.hpp"

#include "ir/intrinsics.hpp"
#include "schedules/common/spread.hpp"
#include "schedules/machine.hpp"

namespace tilewright::schedules {
namespace {

/// Beside a score above the second, one below the first has a weight of exactly 0.
constexpr float kMasked = -1e38F, kSeen = -1e30F;

/// A tile is `tile_rows` queries by `tile_vectors` vectors of keys. A block has `block_tiles` such runs of
/// keys, and a task has `task_tiles` such runs of queries.
struct Blocks {
  int lanes = 1, tile_rows = 1, tile_vectors = 1, block_tiles = 1, task_tiles = 1;

  int slots() const { return block_tiles * tile_vectors; }
  int block_keys() const { return slots() * lanes; }
  int task_queries() const { return task_tiles * tile_rows; }
};

/// Writes the loops of one task. A slot is one vector of keys.
class Task {
 public:
  Task(const ir::Attention& a, const Blocks& b, int most_vectors, LoopNest& nest, const Coordinates& item)
      : a_(a),
        b_(b),
        nest_(nest),
        keys_{a.keys, b.lanes},
        depths_{a.depth, fitting_lanes(b.lanes, a.depth)},
        widths_{a.width, fitting_lanes(b.lanes, a.width)},
        output_vectors_(even_block(widths_.count(), most_vectors)),
        pitch_(ir::round_up(widths_.count().fixed(), output_vectors_) * widths_.width),
        batch_(item[1]),
        first_query_(item[0] * b.task_queries()),
        queries_(nest.let("queries", Halide::min(ir::value_of(a.queries) - first_query_, b.task_queries()))),
        staged_queries_(floats(b.task_queries() * a.depth)),
        staged_keys_(floats(b.block_keys() * a.depth)),
        staged_values_(floats(b.block_keys() * pitch_)),
        weights_(floats(b.tile_rows * b.block_keys())),
        tops_(floats(b.task_queries())),
        totals_(floats(b.task_queries() * b.lanes)),
        sums_(floats(b.task_queries() * pitch_)) {}

  void run() {
    const Expr tiles = (queries_ + b_.tile_rows - 1) / b_.tile_rows;
    nest_.repeat(tiles * b_.tile_rows, [&](const Expr& row) { begin(row); });
    nest_.loop(LoopKind::Serial, ceil_div(keys_.count(), b_.slots()), [&](const Expr& block) {
      first_slot_ = block * b_.slots();
      const Expr slots =
          nest_.let("slots", Halide::min(ir::value_of(keys_.count()) - first_slot_, b_.slots()));
      stage(slots);
      nest_.repeat(tiles, [&](const Expr& tile) {
        first_row_ = tile * b_.tile_rows;
        const Expr seen = a_.shows_masks ? without_masked(slots) : slots;
        multiply_keys(seen);
        multiply_values(seen, weigh(seen));
      });
    });
    nest_.repeat(queries_, [&](const Expr& row) { finish(row); });
  }

 private:
  ir::Array floats(int count) { return nest_.allocate(Halide::Float(32), count); }
  Expr row(const Expr& in_tile) const { return first_row_ + in_tile; }
  /// A tile's rows past the last query repeat it.
  Expr query(const Expr& row) const { return at_most(first_query_ + row, a_.queries - 1); }
  Expr key(const Expr& slot, const Expr& offset) const { return keys_.index(first_slot_ + slot, offset); }
  Expr weight_index(const Expr& in_tile, const Expr& slot) const {
    return in_tile * b_.block_keys() + slot * b_.lanes + lane();
  }
  /// Vectors past the width repeat the last.
  Expr column(const Expr& vector) const {
    return widths_.index(at_most(vector, widths_.count() - 1), lane());
  }

  void assign(const ir::Array& array, int lanes, const Expr& index, const Expr& value) {
    nest_.for_each({{}, lanes}, [&](const Coordinates&) { nest_.assign(array, index, value); });
  }

  void begin(const Expr& row) {
    nest_.loop(LoopKind::Serial, depths_.count(), [&](const Expr& vector) {
      const Expr k = depths_.index(vector, lane());
      assign(staged_queries_, depths_.width, row * a_.depth + k, a_.query(batch_, query(row), k));
    });
    nest_.assign(tops_, row, ir::first_top());
    assign(totals_, b_.lanes, row * b_.lanes + lane(), 0.0F);
    nest_.loop(LoopKind::Serial, pitch_ / widths_.width, [&](const Expr& vector) {
      assign(sums_, widths_.width, row * pitch_ + vector * widths_.width + lane(), 0.0F);
    });
  }

  Expr key_tiles(const Expr& slots) const { return (slots + b_.tile_vectors - 1) / b_.tile_vectors; }

  /// The keys are transposed, into a panel for each tile.
  void stage(const Expr& slots) {
    nest_.repeat(key_tiles(slots) * b_.tile_vectors, [&](const Expr& slot) {
      const Expr first = nest_.let("key", key(Halide::min(slot, slots - 1), 0));
      nest_.loop(LoopKind::Serial, a_.depth, [&](const Expr& k) {
        const Expr vector =
            (slot / b_.tile_vectors * a_.depth + k) * b_.tile_vectors + slot % b_.tile_vectors;
        assign(staged_keys_, b_.lanes, vector * b_.lanes + lane(), a_.key(batch_, first + lane(), k));
      });
    });
    nest_.repeat(slots * b_.lanes, [&](const Expr& index) {
      nest_.loop(LoopKind::Unrolled, pitch_ / widths_.width, [&](const Expr& vector) {
        assign(staged_values_, widths_.width, index * pitch_ + vector * widths_.width + lane(),
               a_.value(batch_, key(index / b_.lanes, index % b_.lanes), column(vector)));
      });
    });
  }

  /// The slots that are left without those at the end which the mask hides from all of the tile's rows, as a
  /// causal one does. A row that has seen no key yet may turn out to weigh masked ones.
  Expr without_masked(const Expr& slots) {
    const auto probe = [&](const Expr& in_tile, const Expr& at) {
      return a_.score(0.0F, batch_, query(row(in_tile)), at);
    };
    const ir::Array count = nest_.allocate(Halide::Int(32), 1);
    nest_.assign(count, 0, slots);
    Expr all_have_seen = Halide::Internal::const_true();
    for (int index = 0; index < b_.tile_rows; ++index)
      all_have_seen =
          all_have_seen && ir::less(kSeen, ir::higher(tops_[row(index)], probe(index, key(0, 0))));
    nest_.repeat(Halide::select(Halide::Internal::common_subexpression_elimination(all_have_seen), slots, 0),
                 [&](const Expr& dropped) {
                   nest_.when(count[0] == slots - dropped, [&] {
                     const Tile visible = nest_.hold({{}, b_.lanes}, 0.0F);
                     nest_.loop(LoopKind::Serial, b_.tile_rows, [&](const Expr& in_tile) {
                       nest_.update(visible, [&](const Coordinates&) {
                         const Expr score = probe(in_tile, key(slots - dropped - 1, lane()));
                         return Halide::select(ir::less(score, kMasked), visible(), 1.0F);
                       });
                     });
                     nest_.assign(count, 0,
                                  count[0] - Halide::select(across_lanes(visible, {}, ir::add) > 0.0F, 0, 1));
                   });
                 });
    return nest_.let("seen", count[0]);
  }

  void multiply_keys(const Expr& slots) {
    nest_.repeat(key_tiles(slots), [&](const Expr& tile) {
      const Tile sum = nest_.hold({{b_.tile_vectors, b_.tile_rows}, b_.lanes}, 0.0F);
      nest_.loop(LoopKind::Serial, a_.depth, [&](const Expr& k) {
        nest_.update(sum, [&](const Coordinates& at) {
          return ir::multiply_add(
              sum(at), staged_queries_[row(at[1]) * a_.depth + k],
              staged_keys_[((tile * a_.depth + k) * b_.tile_vectors + at[0]) * b_.lanes + lane()]);
        });
      });
      nest_.for_each(sum.shape, [&](const Coordinates& at) {
        nest_.assign(weights_, weight_index(at[1], tile * b_.tile_vectors + at[0]), sum(at));
      });
    });
  }

  /// Turns the products into weights, and returns the factor by which each row's earlier ones fade.
  Tile weigh(const Expr& slots) {
    const ir::TileShape rows{{b_.tile_rows}, b_.lanes};
    const Tile peaks = nest_.hold(rows, [&](const Coordinates& at) { return tops_[row(at[0])]; });
    nest_.repeat(slots, [&](const Expr& slot) {
      nest_.for_each(rows, [&](const Coordinates& at) {
        const Expr index = weight_index(at[0], slot);
        const Expr score = a_.score(weights_[index], batch_, query(row(at[0])), key(slot, lane()));
        nest_.assign(weights_, index,
                     Halide::select(keys_.is_new(first_slot_ + slot, lane()), score, ir::masked_score()));
        nest_.assign(peaks.array, peaks.index(at), ir::higher(peaks(at), weights_[index]));
      });
    });
    const Tile tops = nest_.hold({{b_.tile_rows}},
                                 [&](const Coordinates& at) { return across_lanes(peaks, at, ir::higher); });
    Tile fades =
        nest_.hold(rows, [&](const Coordinates& at) { return ir::weight_of(tops_[row(at[0])], tops(at)); });
    nest_.for_each(tops.shape, [&](const Coordinates& at) { nest_.assign(tops_, row(at[0]), tops(at)); });
    const auto total_index = [&](const Coordinates& at) { return row(at[0]) * b_.lanes + lane(); };
    const Tile totals = nest_.hold(
        rows, [&](const Coordinates& at) { return ir::multiply(totals_[total_index(at)], fades(at)); });
    nest_.repeat(slots, [&](const Expr& slot) {
      nest_.for_each(rows, [&](const Coordinates& at) {
        const Expr index = weight_index(at[0], slot);
        nest_.assign(weights_, index,
                     ir::call(ir::kDecayCall, Halide::Float(32), {ir::subtract(weights_[index], tops(at))}));
        nest_.assign(totals.array, totals.index(at), ir::add(totals(at), weights_[index]));
      });
    });
    nest_.for_each(rows, [&](const Coordinates& at) { nest_.assign(totals_, total_index(at), totals(at)); });
    return fades;
  }

  void multiply_values(const Expr& slots, const Tile& fades) {
    const int tile_width = output_vectors_ * widths_.width;
    nest_.loop(LoopKind::Serial, pitch_ / tile_width, [&](const Expr& tile) {
      const auto place = [&](const Coordinates& at) {
        return tile * tile_width + at[0] * widths_.width + lane();
      };
      // Each block is summed by itself, which keeps the rounding errors of a long row small.
      const Tile sum = nest_.hold({{output_vectors_, b_.tile_rows}, widths_.width}, 0.0F);
      nest_.repeat(slots * b_.lanes, [&](const Expr& index) {
        nest_.update(sum, [&](const Coordinates& at) {
          return ir::multiply_add(sum(at), weights_[at[1] * b_.block_keys() + index],
                                  staged_values_[index * pitch_ + place(at)]);
        });
      });
      nest_.for_each(sum.shape, [&](const Coordinates& at) {
        const Expr index = row(at[1]) * pitch_ + place(at);
        nest_.assign(sums_, index, ir::multiply_add(sum(at), sums_[index], fades({at[1]}, 0)));
      });
    });
  }

  void finish(const Expr& row) {
    const Tile parts = nest_.hold({{}, b_.lanes}, totals_[row * b_.lanes + lane()]);
    const Tile total = nest_.hold({}, across_lanes(parts, {}, ir::add));
    nest_.loop(LoopKind::Serial, widths_.count(), [&](const Expr& vector) {
      nest_.store({{}, widths_.width}, [&](const Coordinates&) {
        return a_.finish(sums_[row * pitch_ + vector * widths_.width + lane()], total(), batch_,
                         first_query_ + row, widths_.index(vector, lane()));
      });
    });
  }

  const ir::Attention& a_;
  const Blocks& b_;
  LoopNest& nest_;
  Runs keys_, depths_, widths_;
  /// The vectors in a tile of the second product, and the floats in a row of whole such tiles.
  int output_vectors_, pitch_;
  Expr batch_, first_query_, queries_, first_slot_, first_row_;
  ir::Array staged_queries_, staged_keys_, staged_values_, weights_, tops_, totals_, sums_;
};

struct Blocked {
  ir::Attention a;
  const Target& target;

  int widest() const { return target.cpu.vector_bytes / 4; }
  /// The most vectors in a row of a tile, beside which one line of the rhs and one broadcast must fit.
  int most_vectors(const Blocks& b) const {
    return std::min(4, (target.cpu.vector_registers - 1) / (b.tile_rows + 1));
  }
  int64_t stack_bytes(const Blocks& b) const {
    return int64_t{4} *
           ((b.task_queries() + b.block_keys()) * (a.depth + ir::round_up(a.width, 4 * b.lanes)) +
            b.task_queries() * b.lanes + b.tile_rows * b.block_keys());
  }

  Space<Blocks> space() const {
    const int keys = a.keys.typical(), queries = a.queries.typical();
    return {{{"lanes", &Blocks::lanes, up_to({1, 2, 4, 8, 16}, std::min(widest(), keys))},
             {"tile_rows", &Blocks::tile_rows, up_to({1, 2, 3, 4, 5, 6, 7}, queries)},
             {"tile_vectors", &Blocks::tile_vectors, {1, 2, 3, 4}},
             {"block_tiles", &Blocks::block_tiles, {1, 2, 3, 4, 6, 8, 12, 16}},
             {"task_tiles", &Blocks::task_tiles, {1, 2, 3, 4, 6, 8, 12, 16, 22, 32, 48}}}};
  }

  Refusal refusal(const Blocks& b) const {
    if (b.tile_vectors > most_vectors(b)) return "its tile needs more vector registers than there are";
    return stack_refusal(stack_bytes(b));
  }

  double estimate(const Blocks& b) const {
    const auto step = [&](int vectors) {
      return std::max(b.tile_rows * vectors / 2.0, 4.0) + 0.15 * (b.tile_rows + vectors) + 0.3;
    };
    const int slots = ceil_div(a.keys.typical(), b.lanes), tiles = ceil_div(a.queries.typical(), b.tile_rows);
    const int vectors = ceil_div(a.width, fitting_lanes(b.lanes, a.width)),
              together = even_block(vectors, most_vectors(b));
    const double tile = ceil_div(slots, b.tile_vectors) * a.depth * step(b.tile_vectors) +
                        slots * b.lanes * ceil_div(vectors, together) * step(together) +
                        b.tile_rows * (12.0 * slots + (30.0 + 2 * vectors) * ceil_div(slots, b.slots()));
    const double staging = slots * b.lanes * (a.depth + 2.0 * vectors);
    const double tasks = 1.0 * a.batches.typical() * ceil_div(tiles, b.task_tiles);
    const double all = a.batches.typical() * tile * tiles + tasks * staging;
    // The threads end about half a task apart. Of configs that tie, the smallest leaves the most cache.
    return all / std::min<double>(tasks, target.cpu.threads) +
           (target.cpu.threads > 1 ? 0.5 * all / tasks : 0) + 1e-3 * stack_bytes(b) +
           machine_of(target).launch;
  }

  Blocks initial() const {
    return space().narrowed({{&Blocks::lanes, {widest() / 2, widest()}}}).cheapest(*this);
  }

  ir::Kernel build(const Blocks& b) const {
    return as_tasks(
        {ceil_div(a.queries, b.task_queries()), a.batches}, {1, 1}, {0, 1}, {0, 1},
        [&](LoopNest& nest, const Coordinates& item) { Task(a, b, most_vectors(b), nest, item).run(); });
  }
};

}  // namespace

Schedule blocked_attention(const Problem& problem, const ir::AttentionNodes& nodes) {
  return attention_schedule<Blocked>(problem, nodes, "blocked_attention",
                                     "register tiles over blocks of keys, with the softmax in steps");
}

}  // namespace tilewright::schedules
