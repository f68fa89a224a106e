// Attention by teams of threads. A team has a few queries, and its workers share out each block of keys,
// first for the scores and then for the sums.
#include <bit>
#include <cmath>
#include <numeric>

#include "schedules/common/attention.hpp"
#include "schedules/common/spread.hpp"
#include "schedules/machine.hpp"

namespace tilewright::schedules {
namespace {

/// The vectors of values that a thread loads before it uses the first, where it has registers to spare.
constexpr int kValuesInFlight = 8;

/// In a block each worker scores `tile_keys` keys for its team's `tile_rows` queries. With `stages`, the
/// group first copies the block's keys to local memory.
struct Teams {
  int lanes = 1, workers = 1, teams = 1, tile_rows = 1, tile_keys = 1, stages = 0;
};

/// What follows from a config.
struct Plan : Teams {
  Plan(const Teams& config, const ir::Attention& a)
      : Teams(config),
        depth_lanes(std::gcd(lanes, a.depth)),
        width_lanes(std::gcd(lanes, a.width)),
        vectors(a.width / width_lanes),
        columns(std::min(workers, static_cast<int>(std::bit_ceil(static_cast<unsigned>(vectors))))),
        key_pitch(a.depth + depth_lanes) {}

  int threads() const { return workers * teams; }
  int rows() const { return teams * tile_rows; }
  int block_keys() const { return workers * tile_keys; }
  int shares() const { return workers / columns; }
  int tile_vectors() const { return ceil_div(vectors, columns); }
  int sums() const { return tile_rows * tile_vectors() * width_lanes; }
  /// The pitches keep the threads of a warp on different banks.
  int weight_pitch() const { return rows() + tile_rows; }
  int64_t local_bytes(const Target& target) const {
    const int joined_parts = target.has_ptx() && workers <= exchanging_threads(target) ? 0 : 2 * tile_rows;
    return int64_t{4} * ((rows() + stages * block_keys()) * key_pitch + block_keys() * weight_pitch() +
                         threads() * (joined_parts + (shares() > 1 ? sums() : 0)));
  }

  /// A row of values is `vectors` vectors, which `columns` workers share out. The other workers take other
  /// keys.
  int depth_lanes, width_lanes, vectors, columns, key_pitch;
};

/// Writes the loops of one work-group.
class Group {
 public:
  Group(const ir::Attention& a, const Plan& p, const Target& target, LoopNest& nest, const Expr& group)
      : a_(a),
        p_(p),
        target_(target),
        nest_(nest),
        dot_lanes_(target.is_gpu() ? 1 : p.depth_lanes),
        space_(p.threads() > 1 ? te::Space::Local : te::Space::Private),
        batch_(group / ceil_div(a.queries, p.rows())),
        first_query_(group % ceil_div(a.queries, p.rows()) * p.rows()) {}

  void run() {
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
    finish(sums, join([&](const Expr& index) { return totals({index}); }, ir::add));
  }

 private:
  Expr worker() const { return thread() % p_.workers; }

  Expr row(const Expr& in_tile) const { return thread() / p_.workers * p_.tile_rows + in_tile; }
  Expr own_key(const Expr& in_tile) const { return in_tile * p_.workers + worker(); }
  Expr own_vector(const Expr& in_tile) const { return in_tile * p_.columns + worker() % p_.columns; }

  Expr query(const Expr& row) const { return existing(first_query_ + row, a_.queries, p_.rows()); }
  Expr key(const Expr& in_block) const { return existing(first_key_ + in_block, a_.keys, p_.block_keys()); }
  Expr column(const Expr& in_tile) const {
    return existing(own_vector(in_tile), p_.vectors, p_.columns) * p_.width_lanes + lane();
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
      nest_.loop(LoopKind::Serial, a_.depth / p_.depth_lanes, [&](const Expr& step) {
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
    const int together = target_.has_ptx() ? fitting_lanes(kValuesInFlight / p_.tile_vectors(), steps) : 1;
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

  const ir::Attention& a_;
  const Plan& p_;
  const Target& target_;
  LoopNest& nest_;
  /// A CPU keeps a dot product as a vector until its end. A GPU has no registers for that, and gains nothing.
  int dot_lanes_;
  te::Space space_;
  Expr batch_, first_query_, first_key_;
};

struct Shared {
  ir::Attention a;
  const Target& target;

  int widest() const { return target.is_gpu() ? 4 : target.cpu.vector_bytes / 4; }

  Space<Teams> space() const {
    const int64_t threads = target.is_gpu() ? largest_group(target.device) : 1;
    const int queries = a.queries.typical();
    return {
        {{"lanes", &Teams::lanes, {widest() / 2, widest()}},
         {"workers", &Teams::workers, up_to({1, 2, 4, 8, 16, 32, 64, 128, 256}, threads)},
         {"teams", &Teams::teams, up_to({1, 2, 4, 8, 16, 32}, std::min<int64_t>(threads, 2 * queries - 1))},
         {"tile_rows", &Teams::tile_rows, up_to({1, 2, 4, 8}, 2 * queries - 1)},
         {"tile_keys", &Teams::tile_keys, {1, 2, 4, 8}},
         {"stages", &Teams::stages, up_to({0, 1}, target.is_gpu() && queries > 1 ? 1 : 0)}}};
  }

  int registers(const Plan& p) const {
    // The sums, one line of values, and the same for the scores.
    return p.sums() + p.tile_vectors() * p.width_lanes + p.tile_rows * (p.tile_keys + p.depth_lanes + 3) +
           p.tile_keys * p.depth_lanes + machine_of(target).address_registers;
  }

  Refusal refusal(const Teams& config) const {
    const Plan p(config, a);
    if (!target.is_gpu())
      return p.tile_rows * p.tile_keys > 16 ? Refusal("its tile has more than 16 sums") : Refusal();
    if (p.threads() > std::min<int64_t>(256, largest_group(target.device)))
      return "its group has too many threads";
    if (p.sums() > ir::kWidestHead) return "its tile has too many sums";
    return local_memory_refusal(target, p.local_bytes(target));
  }

  double estimate(const Teams& config) const {
    const Plan p(config, a);
    const Machine& machine = machine_of(target);
    const double groups = 1.0 * a.batches.typical() * ceil_div(a.queries.typical(), p.rows()),
                 blocks = ceil_div(a.keys.typical(), p.block_keys());
    const double scores = p.tile_rows * p.tile_keys, line = 1.0 * a.depth / p.depth_lanes,
                 steps = 1.0 * p.block_keys() / p.shares();
    if (!target.is_gpu()) {
      const double block = scores * (line + p.depth_lanes + 12 + 1.0 * p.vectors) +
                           p.tile_keys * (line + p.vectors) + p.tile_rows * (30.0 + p.vectors);
      return groups * blocks * block / std::min<double>(groups, target.cpu.threads) + machine.launch;
    }
    const double copies = p.stages * line * p.block_keys() / p.threads();
    const double local_loads =
        line * (p.tile_rows + p.stages * p.tile_keys) + copies + steps + p.tile_rows * p.workers;
    const double loads = copies + (1 - p.stages) * line * p.tile_keys + steps * p.tile_vectors();
    const double instructions =
        scores * (a.depth + 24) + steps * (p.sums() + 2) + 2 * (local_loads + loads) + 40;
    // Unless they are staged, each worker's key lies in a cache line of its own.
    const double load_cycles = 2 * local_loads + 3 * loads +
                               (1 - p.stages) * line * p.tile_keys * std::min(p.workers, machine.warp) / 2;
    const double busy =
        ceil_div(p.threads(), machine.warp) * std::max(instructions / machine.issue_width, load_cycles);
    const double latency = 2.5 * instructions + machine.load_latency * (1 + loads / 6);
    double resident = std::max(1, machine.threads_with(registers(p)) / p.threads());
    if (machine.local_bytes > 0)
      resident = std::clamp(std::floor(machine.local_bytes / p.local_bytes(target)), 1.0, resident);
    const double each_unit = std::ceil(groups / target.device.compute_units);
    // Mesa gives this kernel no more on Adreno.
    const int most_registers =
        target.is_mobile() ? std::min(machine.thread_registers, 128) : machine.thread_registers;
    const double spilling = registers(p) > most_registers ? 10 : 1;
    return spilling * blocks * std::hypot(each_unit * busy, std::ceil(each_unit / resident) * latency) +
           machine.launch;
  }

  bool has_traits() const { return target.is_gpu(); }

  Traits traits(const Teams& config) const {
    const Plan p(config, a);
    const Machine& machine = machine_of(target);
    const int queries = a.queries.typical(), keys = a.keys.typical();
    const double per_unit =
        1.0 * a.batches.typical() * ceil_div(queries, p.rows()) / target.device.compute_units;
    const int by_registers = machine.threads_with(registers(p)) / p.threads();
    const double resident = std::max(
        1.0, std::min<double>(by_registers, std::floor(machine.local_bytes / p.local_bytes(target))));
    return traits_of(estimate(config), a.batches.typical(), queries, keys, a.depth, a.width, p.lanes,
                     p.workers, p.teams, p.tile_rows, p.tile_keys, p.stages, p.tile_vectors(), p.shares(),
                     registers(p), p.local_bytes(target), padding(p.threads(), machine.warp),
                     padding(queries, p.rows()), padding(keys, p.block_keys()),
                     ceil_div(keys, p.block_keys()), per_unit, std::ceil(per_unit), resident,
                     std::ceil(per_unit / resident));
  }

  Teams initial() const {
    // On a phone local memory is no nearer than the cache.
    return space()
        .narrowed({{&Teams::lanes, {widest()}}, {&Teams::stages, {0, target.is_mobile() ? 0 : 1}}})
        .cheapest(*this);
  }

  ir::Kernel build(const Teams& config) const {
    const Plan p(config, a);
    LoopNest nest(p.threads());
    nest.loop(LoopKind::Block, a.batches * ceil_div(a.queries, p.rows()),
              [&](const Expr& group) { Group(a, p, target, nest, group).run(); });
    // A few queries leave the device half empty, so that their threads may have all the registers.
    return with_registers(nest.finish(), target, p.rows() <= 4 ? machine_of(target).thread_registers : 0);
  }
};

}  // namespace

Schedule shared_attention(const Problem& problem, const ir::AttentionNodes& nodes) {
  return attention_schedule<Shared>(problem, nodes, "attention",
                                    "teams that share each block of keys, with the softmax in steps");
}

}  // namespace tilewright::schedules
