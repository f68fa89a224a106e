#include "schedules/common/attention_teams.hpp"

#include "schedules/common/attention.hpp"

namespace tilewright::schedules {
namespace {

/// The vectors of values that a thread loads before it uses the first, where it has registers to spare.
constexpr int kValuesInFlight = 8;
/// The same for the single values of its keys.
constexpr int kKeyValuesInFlight = 64;

/// Writes the loops of one work-group.
class Group {
 public:
  Group(const ir::Attention& a, const TeamPlan& p, const Target& target, LoopNest& nest, const Expr& group)
      : a_(a),
        p_(p),
        target_(target),
        nest_(nest),
        dot_lanes_(target.is_gpu() ? 1 : p.depth_lanes),
        space_(p.threads() > 1 ? te::Space::Local : te::Space::Private),
        batch_(group / ceil_div(a.queries, p.rows())),
        first_query_(group % ceil_div(a.queries, p.rows()) * p.rows()) {}

  void run() {
    if (waits_for_loads()) ask_ahead();
    const ir::Array queries =
        stage(p_.rows(), [&](const Expr& row, const Expr& k) { return a_.query(batch_, query(row), k); });
    const Tile tops = nest_.hold({{p_.tile_rows}}, ir::first_top()), totals = nest_.hold(tops.shape, 0.0F);
    const Tile sums = nest_.hold({{p_.tile_vectors(), p_.tile_rows}, p_.width_lanes}, 0.0F);
    nest_.loop(LoopKind::Serial, ceil_div(a_.keys, p_.block_keys()), [&](const Expr& block) {
      first_key_ = block * p_.block_keys();
      const Tile scores = score(queries);
      const Tile peaks = join(
          [&](const Expr& index) {
            Expr peak = tops({index});
            for (int key = 0; key < p_.tile_keys; ++key) peak = ir::higher(peak, scores({key, index}));
            return peak;
          },
          ir::higher);
      const Tile fades = nest_.hold(
          tops.shape, [&](const Coordinates& at) { return weight_on(target_, tops(at), peaks(at)); });
      nest_.update(tops, [&](const Coordinates& at) { return peaks(at); });
      nest_.update(totals, [&](const Coordinates& at) { return ir::multiply(totals(at), fades(at)); });
      nest_.update(sums, [&](const Coordinates& at) { return sums(at) * fades({at[1]}); });
      nest_.update(scores,
                   [&](const Coordinates& at) { return weight_on(target_, scores(at), tops({at[1]})); });
      const ir::Array weights =
          nest_.allocate(Halide::Float(32), p_.block_keys() * p_.weight_pitch(), space_);
      nest_.for_each(scores.shape, [&](const Coordinates& at) {
        nest_.assign(weights, own_key(at[0]) * p_.weight_pitch() + row(at[1]), scores(at));
        nest_.assign(totals.array, at[1], ir::add(totals({at[1]}), scores(at)));
      });
      add_values(weights, sums);
    });
    const Tile whole_totals = join([&](const Expr& index) { return totals({index}); }, ir::add);
    finish(sums, whole_totals);
    if (a_.finish_row) finish_rows(tops, whole_totals);
  }

 private:
  bool waits_for_loads() const { return target_.has_ptx() && a_.queries.typical() <= kFewQueries; }
  Expr worker() const { return thread() % p_.workers; }

  Expr row(const Expr& in_tile) const { return thread() / p_.workers * p_.tile_rows + in_tile; }
  Expr own_key(const Expr& in_tile) const { return in_tile * p_.workers + worker(); }
  Expr own_vector(const Expr& in_tile) const { return in_tile * p_.columns + worker() % p_.columns; }

  Expr query(const Expr& row) const { return existing(first_query_ + row, a_.queries, p_.rows()); }
  Expr key(const Expr& in_block) const { return existing(first_key_ + in_block, a_.keys, p_.block_keys()); }
  Expr column(const Expr& in_tile) const {
    return existing(own_vector(in_tile), p_.vectors, p_.columns) * p_.width_lanes + lane();
  }

  /// A cache has left the device's caches since the last token, and each of its loads would wait for main
  /// memory.
  void ask_ahead() {
    constexpr int kLineElements = 32, kMostKeys = 2048;
    const Expr keys = Halide::min(ir::value_of(a_.keys), kMostKeys);
    nest_.in_threads([&] {
      nest_.repeat((keys - thread() + p_.threads() - 1) / p_.threads(), [&](const Expr& step) {
        const Expr key = step * p_.threads() + thread();
        for (int k = 0; k < a_.depth; k += kLineElements) nest_.ask_for(a_.key(batch_, key, k));
        for (int w = 0; w < a_.width; w += kLineElements) nest_.ask_for(a_.value(batch_, key, w));
      });
    });
  }

  /// The group copies some rows of queries or keys.
  ir::Array stage(int rows, const std::function<Expr(const Expr& row, const Expr& k)>& element) {
    ir::Array array = nest_.allocate(Halide::Float(32), int64_t{rows} * p_.key_pitch, space_);
    const int line = a_.depth / p_.depth_lanes;
    nest_.in_threads([&] {
      nest_.loop(LoopKind::Serial, ceil_div(rows * line, p_.threads()), [&](const Expr& step) {
        const Expr index = step * p_.threads() + thread(), k = index % line * p_.depth_lanes + lane();
        nest_.when(rows * line % p_.threads() == 0 || index < rows * line, [&] {
          nest_.for_each({{}, p_.depth_lanes}, [&](const Coordinates&) {
            nest_.assign(array, index / line * p_.key_pitch + k, element(index / line, k));
          });
        });
      });
    });
    return array;
  }

  Tile score(const ir::Array& queries) {
    std::function read_key = [&](const Expr& in_block, const Expr& k) {
      return a_.key(batch_, key(in_block), k);
    };
    if (p_.stages != 0) {
      read_key = [&, keys = stage(p_.block_keys(), read_key)](const Expr& in_block, const Expr& k) {
        return keys[in_block * p_.key_pitch + k];
      };
    }
    const Tile dots = nest_.hold({{p_.tile_keys, p_.tile_rows}, dot_lanes_}, 0.0F);
    nest_.in_threads([&] {
      const int line = a_.depth / p_.depth_lanes;
      // Written out, all the loads of a thread's keys are on their way together.
      const bool is_short =
          waits_for_loads() && p_.stages == 0 && a_.depth * p_.tile_keys <= kKeyValuesInFlight;
      nest_.loop(is_short ? LoopKind::Unrolled : LoopKind::Serial, line, [&](const Expr& step) {
        const Expr k = step * p_.depth_lanes + lane();
        const Tile left = nest_.hold({{p_.tile_rows}, p_.depth_lanes}, [&](const Coordinates& at) {
          return queries[row(at[0]) * p_.key_pitch + k];
        });
        nest_.loop(LoopKind::Unrolled, p_.tile_keys, [&](const Expr& index) {
          const Tile right = nest_.hold({{}, p_.depth_lanes}, read_key(own_key(index), k));
          nest_.for_each(
              {{p_.tile_rows, p_.depth_lanes / dot_lanes_}, dot_lanes_}, [&](const Coordinates& at) {
                const Expr place = dots.index({index, at[0]}), part = at[1] + lane();
                nest_.assign(dots.array, place,
                             ir::multiply_add(dots.array[place], left({at[0]}, part), right({}, part)));
              });
        });
      });
    });
    return nest_.hold({dots.shape.extents}, [&](const Coordinates& at) {
      Expr sum = dots(at, 0);
      for (int index = 1; index < dot_lanes_; ++index) sum += dots(at, index);
      return Halide::select(a_.keys.is_multiple_of(p_.block_keys()) || first_key_ + own_key(at[0]) < a_.keys,
                            a_.score(sum, batch_, query(row(at[1])), key(own_key(at[0]))),
                            ir::masked_score());
    });
  }

  /// For each of a team's rows, what its workers' parts come to.
  Tile join(const std::function<Expr(const Expr& in_tile)>& part, Expr (*combine)(const Expr&, const Expr&)) {
    const Tile own = nest_.hold({{p_.tile_rows}}, [&](const Coordinates& at) { return part(at[0]); });
    return join_workers(nest_, target_, own, {p_.workers}, combine);
  }

  void add_values(const ir::Array& weights, const Tile& sums) {
    const int steps = p_.block_keys() / p_.shares();
    // A branch between two loads would make one wait for the other.
    const int together =
        machine_of(target_).waits_at_branches ? fitting_lanes(kValuesInFlight / p_.tile_vectors(), steps) : 1;
    const auto add = [&](const Expr& turn) {
      const auto index = [&](const Expr& step) {
        return (turn * together + step) * p_.shares() + worker() / p_.columns;
      };
      const Tile right =
          nest_.hold({{p_.tile_vectors(), together}, p_.width_lanes}, [&](const Coordinates& at) {
            // The weights of the keys past the last are zeros.
            return a_.value(batch_, together == 1 ? first_key_ + index(0) : key(index(at[1])), column(at[0]));
          });
      nest_.loop(LoopKind::Unrolled, together, [&](const Expr& step) {
        const Tile left =
            nest_.hold({{}, p_.tile_rows}, weights[index(step) * p_.weight_pitch() + row(lane())]);
        nest_.update(sums, [&](const Coordinates& at) {
          return ir::multiply_add(sums(at), left({}, at[1]), right({at[0], step}));
        });
      });
    };
    nest_.in_threads([&] {
      if (a_.keys.is_multiple_of(p_.block_keys())) return nest_.loop(LoopKind::Serial, steps / together, add);
      const Expr keys = Halide::min(ir::value_of(a_.keys) - first_key_, p_.block_keys());
      const int stride = together * p_.shares();
      nest_.repeat((keys - worker() / p_.columns + stride - 1) / stride, add);
    });
  }

  void finish(const Tile& sums, const Tile& totals) {
    if (p_.shares() > 1) {
      const Tile parts = nest_.hold(sums.shape, [&](const Coordinates& at) { return sums(at); }, space_);
      nest_.in_threads([&] {
        nest_.repeat(Halide::select(worker() < p_.columns, p_.shares() - 1, 0), [&](const Expr& other) {
          nest_.update(sums, [&](const Coordinates& at) {
            return sums(at) + parts(at, lane(), thread() + (other + 1) * p_.columns);
          });
        });
      });
    }
    nest_.store(sums.shape, [&](const Coordinates& at) {
      ir::Store store = a_.finish(sums(at), totals({at[1]}), batch_, query(row(at[1])), column(at[0]));
      store.guards = {worker() < p_.columns && own_vector(at[0]) < p_.vectors &&
                      first_query_ + row(at[1]) < a_.queries};
      return store;
    });
  }

  void finish_rows(const Tile& tops, const Tile& totals) {
    nest_.for_each(tops.shape, [&](const Coordinates& at) {
      for (ir::Store store : a_.finish_row(tops(at), totals(at), batch_, query(row(at[0])))) {
        store.guards = {worker() == 0 && first_query_ + row(at[0]) < a_.queries};
        nest_.store(store);
      }
    });
  }

  const ir::Attention& a_;
  const TeamPlan& p_;
  const Target& target_;
  LoopNest& nest_;
  /// A CPU keeps a dot product as a vector until its end. A GPU has no registers for that, and gains nothing.
  int dot_lanes_;
  te::Space space_;
  Expr batch_, first_query_, first_key_;
};

}  // namespace

ir::Kernel team_kernel(const ir::Attention& a, const Teams& config, const Target& target) {
  const TeamPlan p(config, a);
  LoopNest nest(p.threads());
  nest.loop(LoopKind::Block, a.batches * ceil_div(a.queries, p.rows()),
            [&](const Expr& group) { Group(a, p, target, nest, group).run(); });
  // A few queries leave the device half empty, so that their threads may have all the registers.
  return with_registers(nest.finish(), target,
                        p.rows() <= kFewQueries ? machine_of(target).thread_registers : 0);
}

}  // namespace tilewright::schedules
