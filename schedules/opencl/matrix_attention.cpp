// Attention on a device's matrix units. Each warp goes through the keys by itself, with no barrier, and the
// sums of its first product are the very registers that the second one takes.
#include <cmath>
#include <numeric>

#include "schedules/common/attention.hpp"
#include "schedules/machine.hpp"
#include "schedules/opencl/fragments.hpp"

namespace tilewright::schedules {
namespace {

using Halide::Internal::as_const_float;
using Halide::Internal::Call;

/// A thread has `tile_rows` queries. A group has `warps` warps with queries of their own, times `slices` that
/// take turns along the keys.
struct Warps {
  int tile_rows = 2, warps = 1, slices = 1;
};

/// What follows from a config.
struct Plan : Warps {
  Plan(const Warps& config, const ir::Attention& a, const MatrixUnit& unit)
      : Warps(config),
        unit(unit),
        calls(ceil_div(a.depth, unit.depth)),
        vectors(a.width / unit.columns),
        band(std::gcd(vectors, kWords)) {}

  int slice_threads() const { return warps * unit.row_threads * unit.column_threads; }
  int threads() const { return slices * slice_threads(); }
  int rows() const { return warps * unit.row_threads * tile_rows; }
  int step_keys() const { return slices * unit.depth; }
  int sums() const { return tile_rows * vectors * 4; }
  int64_t local_bytes() const { return int64_t{4} * threads() * (2 * tile_rows + (slices > 1 ? sums() : 0)); }

  const MatrixUnit& unit;
  /// The calls along the depth, the vectors of a row of sums, and how many of those one load of values
  /// serves.
  int calls, vectors, band;
};

/// Exporters scale the queries and the keys. Without that factor they are halves already, and need no
/// rounding.
std::pair<Expr, double> split_scale(const Expr& value) {
  if (const Call* product = Call::as_intrinsic(value, {Call::strict_mul})) {
    for (const size_t side : {0, 1}) {
      if (const auto factor = as_const_float(product->args[side])) return {product->args[1 - side], *factor};
    }
  }
  if (const Call* quotient = Call::as_intrinsic(value, {Call::strict_div})) {
    if (const auto divisor = as_const_float(quotient->args[1])) return {quotient->args[0], 1 / *divisor};
  }
  return {value, 1};
}

/// Writes the loops of one work-group.
class Group {
 public:
  Group(const ir::Attention& a, const Plan& p, const Target& target, LoopNest& nest, const Expr& group)
      : a_(a),
        p_(p),
        target_(target),
        nest_(nest),
        batch_(group / ceil_div(a.queries, p.rows())),
        first_query_(group % ceil_div(a.queries, p.rows()) * p.rows()) {
    const Coordinates place =
        ir::unflatten(thread(), {p.slices, p.warps, p.unit.row_threads, p.unit.column_threads});
    slice_ = place[0];
    warp_ = place[1];
    across_ = place[2];
    along_ = place[3];
  }

  void run() {
    const Tile tops = nest_.hold({{p_.tile_rows}}, ir::first_top()), totals = nest_.hold(tops.shape, 0.0F);
    const Tile sums = nest_.hold({{p_.vectors, p_.tile_rows}, 4, "sum"}, 0.0F);
    nest_.in_threads([&] {
      const std::vector<Tile> queries = load_queries();
      nest_.loop(LoopKind::Serial, ceil_div(a_.keys, p_.step_keys()), [&](const Expr& step) {
        first_key_ = step * p_.step_keys() + slice_ * p_.unit.depth;
        // All the loads come first, so that they are on their way together.
        const std::vector<Tile> keys = load_keys(), values = load_values();
        const Tile scores = score(queries, keys);
        weigh(scores, tops, totals, sums);
        add_values(scores, values, sums);
      });
    });
    finish(tops, totals, sums);
  }

 private:
  Expr row(const Expr& in_tile) const {
    return first_query_ + (warp_ * p_.tile_rows + in_tile) * p_.unit.row_threads + across_;
  }
  Expr query(const Expr& in_tile) const { return existing(row(in_tile), a_.queries, p_.rows()); }
  Expr key(const Expr& in_step) const { return existing(first_key_ + in_step, a_.keys, p_.step_keys()); }
  /// Which run of the depth the thread gives to a call.
  Expr run_of(int call) const { return call * p_.unit.column_threads + along_; }
  Expr depth_of(int call) const {
    return existing(run_of(call), a_.depth / kRun, p_.unit.column_threads) * kRun;
  }

  std::vector<Tile> load_queries() {
    std::vector<Tile> runs;
    for (int call = 0; call < p_.calls; ++call) {
      const Tile& run =
          runs.emplace_back(load_runs(nest_, p_.tile_rows, [&](const Expr& index, const Expr& offset) {
            return split_scale(a_.query(batch_, query(index), depth_of(call) + offset)).first;
          }));
      if ((call + 1) * p_.unit.depth <= a_.depth) continue;
      nest_.update(run, [&](const Coordinates& at) {
        return Halide::select(run_of(call) < a_.depth / kRun, run(at), 0);
      });
    }
    return runs;
  }

  /// The keys are dealt out so that a thread's two vectors of scores are those of one run of keys.
  std::vector<Tile> load_keys() {
    std::vector<Tile> runs(p_.calls);
    for (int call = 0; call < p_.calls; ++call) {
      runs[call] = load_runs(nest_, kWords, [&](const Expr& index, const Expr& offset) {
        return split_scale(
                   a_.key(batch_, key(across_ / 2 * kRun + index * 2 + across_ % 2), depth_of(call) + offset))
            .first;
      });
    }
    return runs;
  }

  /// For each band, some neighbouring columns of each of the thread's keys.
  std::vector<Tile> load_values() {
    std::vector<Tile> bands(p_.vectors / p_.band);
    for (int band = 0; band < std::ssize(bands); ++band) {
      const auto element = [&](const Expr& index, const Expr& offset) {
        return a_.value(batch_, key(along_ * kRun + index),
                        (band * p_.unit.row_threads + across_) * 2 * p_.band + offset);
      };
      bands[band] = load_runs(nest_, kRun, element, p_.band);
    }
    return bands;
  }

  Tile score(const std::vector<Tile>& queries, const std::vector<Tile>& keys) {
    const Tile dots = nest_.hold({{kRun / 4, p_.tile_rows}, 4, "score"}, 0.0F);
    for (int call = 0; call < p_.calls; ++call)
      multiply_fragments(nest_, p_.unit, dots, queries[call], keys[call]);
    const double scale =
        split_scale(a_.query(batch_, 0, 0)).second * split_scale(a_.key(batch_, 0, 0)).second;
    nest_.update(dots, [&](const Coordinates& at) {
      const Expr own = along_ * kRun + at[0] * 4 + lane();
      const Expr sum = scale == 1 ? dots(at) : ir::multiply(dots(at), ir::literal(Halide::Float(32), scale));
      return Halide::select(a_.keys.is_multiple_of(p_.step_keys()) || first_key_ + own < a_.keys,
                            a_.score(sum, batch_, query(at[1]), key(own)), ir::masked_score());
    });
    return dots;
  }

  /// Turns scores into weights. The threads of a row share its top, and each keeps its own part of the total.
  void weigh(const Tile& scores, const Tile& tops, const Tile& totals, const Tile& sums) {
    const auto over_run = [&](Expr result, const Expr& index, Expr (*combine)(const Expr&, const Expr&)) {
      for (int own = 0; own < kRun; ++own) result = combine(result, scores({own / 4, index}, own % 4));
      return result;
    };
    const Tile own =
        nest_.hold(tops.shape, [&](const Coordinates& at) { return over_run(tops(at), at[0], ir::higher); });
    const Tile peaks = join_workers(nest_, target_, own, {p_.unit.column_threads}, ir::higher);
    const Tile fades = nest_.hold(
        tops.shape, [&](const Coordinates& at) { return weight_on(target_, tops(at), peaks(at)); });
    nest_.update(tops, [&](const Coordinates& at) { return peaks(at); });
    nest_.update(scores,
                 [&](const Coordinates& at) { return weight_on(target_, scores(at), tops({at[1]})); });
    nest_.update(totals, [&](const Coordinates& at) {
      return over_run(ir::multiply(totals(at), fades(at)), at[0], ir::add);
    });
    nest_.update(sums, [&](const Coordinates& at) { return sums(at) * fades({at[1]}); });
  }

  void add_values(const Tile& weights, const std::vector<Tile>& values, const Tile& sums) {
    const Tile left = make_runs(nest_, p_.tile_rows, [&](const Expr& index, int word) {
      return half_pair(weights({word / 2, index}, word % 2 * 2),
                       weights({word / 2, index}, word % 2 * 2 + 1));
    });
    multiply_fragments(nest_, p_.unit, sums, left, transposed(nest_, values));
  }

  void finish(const Tile& own_tops, const Tile& own_totals, const Tile& own_sums) {
    const auto shared = [&](const Tile& own) {
      return nest_.hold(own.shape, [&](const Coordinates& at) { return own(at); }, te::Space::Local);
    };
    const Tile tops = shared(own_tops), totals = shared(own_totals);
    const int sharers = p_.slices > 1 ? p_.threads() : 1;
    const Tile sums{nest_.allocate(Halide::Float(32), int64_t{p_.sums()} * sharers,
                                   sharers > 1 ? te::Space::Local : te::Space::Private),
                    own_sums.shape, sharers};
    put_in_order(nest_, own_sums, p_.band, sums);
    const auto in_slice = [&](const Expr& slice) {
      return thread() % p_.slice_threads() + slice * p_.slice_threads();
    };
    const auto over_slices = [&](const auto& part, Expr (*combine)(const Expr&, const Expr&)) {
      Expr result = part(0);
      for (int slice = 1; slice < p_.slices; ++slice) result = combine(result, part(slice));
      return result;
    };
    const Tile peaks = nest_.hold(tops.shape, [&](const Coordinates& at) {
      return over_slices([&](int slice) { return tops(at, 0, in_slice(slice)); }, ir::higher);
    });
    const Tile fades = nest_.hold({{p_.slices, p_.tile_rows}}, [&](const Coordinates& at) {
      return p_.slices == 1 ? Expr(1.0F)
                            : weight_on(target_, tops({at[1]}, 0, in_slice(at[0])), peaks({at[1]}));
    });
    const Tile whole = nest_.hold(tops.shape, [&](const Coordinates& at) {
      const auto part = [&](int slice) {
        const Expr first = in_slice(slice) - along_;
        Expr total = totals(at, 0, first);
        for (int other = 1; other < p_.unit.column_threads; ++other)
          total = ir::add(total, totals(at, 0, first + other));
        return ir::multiply(total, fades({slice, at[0]}));
      };
      return over_slices(part, ir::add);
    });
    nest_.store(sums.shape, [&](const Coordinates& at) {
      const Expr sum = over_slices(
          [&](int slice) { return sums(at, lane(), in_slice(slice)) * fades({slice, at[1]}); }, ir::add);
      const Expr vector = (at[0] / p_.band * p_.unit.column_threads + along_) * p_.band + at[0] % p_.band;
      ir::Store store = a_.finish(sum, whole({at[1]}), batch_, query(at[1]), vector * 4 + lane());
      // The slices deal the vectors out among themselves.
      store.guards = {slice_ == (at[1] * p_.vectors + at[0]) % p_.slices && row(at[1]) < a_.queries};
      return store;
    });
  }

  const ir::Attention& a_;
  const Plan& p_;
  const Target& target_;
  LoopNest& nest_;
  Expr batch_, first_query_, first_key_, slice_, warp_, across_, along_;
};

struct OnUnits {
  ir::Attention a;
  const Target& target;
  const Machine& machine = machine_of(target);
  const MatrixUnit& unit = *matrix_unit_of(target.device);

  Space<Warps> space() const {
    const int warps = ceil_div(a.queries.typical(), unit.rows);
    return {{{"tile_rows", &Warps::tile_rows, up_to({2, 4}, int64_t{2} * warps)},
             {"warps", &Warps::warps, up_to({1, 2, 4, 8}, warps)},
             {"slices", &Warps::slices, up_to({1, 2, 4, 8}, ceil_div(a.keys.typical(), unit.depth))}}};
  }

  /// The sums, the queries and the scores, and a step's keys and values.
  int registers(const Plan& p) const {
    return p.sums() + p.tile_rows * (kWords * p.calls + kRun + 2) + kWords * kWords * p.calls +
           kRun * p.vectors + 24;
  }

  Refusal refusal(const Warps& config) const {
    const Plan p(config, a, unit);
    if (p.threads() > largest_group(target.device)) return "its group has too many threads";
    if (registers(p) > machine.thread_registers) return "its threads need more registers than there are";
    return local_memory_refusal(target, p.local_bytes());
  }

  double estimate(const Warps& config) const {
    const Plan p(config, a, unit);
    const double groups = 1.0 * a.batches.typical() * ceil_div(a.queries.typical(), p.rows()),
                 warps = p.warps * p.slices;
    const double calls = p.tile_rows * (p.calls + p.vectors / 2.0),
                 loads = kWords * p.calls + 1.0 * kRun * p.vectors / p.band;
    const double instructions =
        4 * calls + 3 * loads + 24 * kRun * p.tile_rows + p.sums() + kRun * p.vectors + 40;
    const double fetched = 2.0 * p.step_keys() * (a.depth + a.width);
    // A load takes a cycle for each row that the warp touches.
    const double busy = std::max({warps * calls * unit.cycles, warps * loads * unit.row_threads,
                                  warps * instructions / machine.issue_width, fetched / machine.cache_rate});
    const double latency = machine.load_latency + 4 * calls * unit.cycles + 2 * instructions;
    const double each_unit = std::ceil(groups / target.device.compute_units);
    const double waves = std::ceil(each_unit / machine.groups_with(registers(p), p.threads()));
    return ceil_div(a.keys.typical(), p.step_keys()) * std::hypot(each_unit * busy, waves * latency) +
           waves * (machine.load_latency + 4.0 * p.slices * p.sums()) + machine.launch;
  }

  bool has_traits() const { return true; }

  Traits traits(const Warps& config) const {
    const Plan p(config, a, unit);
    const int queries = a.queries.typical(), keys = a.keys.typical();
    const double per_unit =
        1.0 * a.batches.typical() * ceil_div(queries, p.rows()) / target.device.compute_units;
    const int resident = machine.groups_with(registers(p), p.threads());
    return traits_of(estimate(config), a.batches.typical(), queries, keys, a.depth, a.width, p.tile_rows,
                     p.warps, p.slices, registers(p), padding(queries, p.rows()),
                     padding(keys, p.step_keys()), ceil_div(keys, p.step_keys()), per_unit,
                     std::ceil(per_unit), resident, std::ceil(per_unit / resident));
  }

  Warps initial() const { return space().cheapest(*this); }

  ir::Kernel build(const Warps& config) const {
    const Plan p(config, a, unit);
    LoopNest nest(p.threads());
    nest.loop(LoopKind::Block, a.batches * ceil_div(a.queries, p.rows()),
              [&](const Expr& group) { Group(a, p, target, nest, group).run(); });
    return with_registers(nest.finish(), target, machine.thread_registers);
  }
};

}  // namespace

std::optional<Schedule> matrix_attention(const Problem& problem, const ir::AttentionNodes& nodes) {
  const Target& target = problem.target();
  const MatrixUnit* unit = target.library == Library::OpenCl ? matrix_unit_of(target.device) : nullptr;
  ir::Operands& operands = *problem.probe().operands;
  const auto is_half = [&](const Node* product) {
    return operands.stored_as(operands.graph().type(product->inputs[1]).dtype) == DType::Float16;
  };
  if (unit == nullptr || !is_half(nodes.scores) || !is_half(nodes.output)) return std::nullopt;
  const ir::Attention a = ir::as_attention(operands, nodes);
  if (a.depth % kRun != 0 || a.width % unit->columns != 0 || a.queries.typical() < unit->rows / 2)
    return std::nullopt;
  return attention_schedule<OnUnits>(problem, nodes, "matrix_attention",
                                     "both products on the matrix units, with the softmax in steps");
}

}  // namespace tilewright::schedules
