#include "schedules/common/items.hpp"

#include <algorithm>

#include "ir/elementwise.hpp"

namespace tilewright::schedules {
namespace {

/// Windows of more taps than this along x are looped over, and not unrolled.
constexpr int kWidestUnrolledWindow = 7;
/// On the CPU, finding a row of up to this many vectors would cost more than computing it.
constexpr int kShortRow = 4;

/// Two CPU tasks may write the same value to one place. To a GPU's tools that is a race.
ir::Store once(ir::Store store, const Target& target, const Expr& is_new) {
  if (target.uses_opencl()) store.guards.push_back(is_new);
  return store;
}

}  // namespace

Spread default_spread(const Target& target, int element_bytes, int64_t elements) {
  if (!target.uses_opencl()) return {target.cpu.vector_bytes / std::min(element_bytes, 4), 1024};
  // Vectors save instructions, but a small kernel needs its threads more.
  const bool fills_device = elements >= target.device.compute_units * 512;
  return {fills_device || target.uses_images() ? 4 : 1,
          fitting_lanes(128, static_cast<int>(largest_group(target.device)))};
}

ir::Kernel spread_items(Nest& nest, const Target& target, int grain, int work) {
  if (target.uses_opencl()) return nest.run_as_groups(grain);
  const int columns = nest.extents()[0];
  const int items = std::max(1, grain / work);
  // Rows stay whole unless they are long, or too few to go round the threads.
  const bool cuts_rows =
      columns > 4 * items || (columns > items && nest.extents()[1] < 4 * target.cpu.threads);
  const int block = cuts_rows ? ir::ceil_div(columns, ir::ceil_div(columns, items)) : columns;
  return nest.run_as_tasks({block, std::max(1, items / block)}, {0, 1}, {0, 1});
}

ir::Kernel map_kernel(const ir::Map& map, const Target& target, const Spread& spread) {
  const Runs columns{map.columns, fitting_lanes(spread.lanes, map.columns)};
  const int lines = map.rows / map.line;
  if (!target.uses_opencl() && columns.count() <= kShortRow && lines >= 4 * target.cpu.threads) {
    Nest nest(columns.width, {map.line, lines});
    nest.finish({{columns.count()}}, [&](const Coordinates& at) {
      return map.element(columns.index(at[0], nest.lane()), nest.axis(1) * map.line + nest.axis(0));
    });
    return nest.run_as_tasks({map.line, std::max(1, spread.grain / (map.line * columns.count()))}, {0, 1},
                             {0, 1});
  }
  Nest nest(columns.width, {columns.count(), map.rows});
  nest.finish({}, [&](const Coordinates&) {
    return once(map.element(columns.index(nest.axis(0), nest.lane()), nest.axis(1)), target,
                columns.is_new(nest.axis(0), nest.lane()));
  });
  return spread_items(nest, target, spread.grain, 1);
}

ir::Kernel map_kernel(const ir::Map& map, const Target& target) {
  return map_kernel(map, target, default_spread(target, map.element_bytes, int64_t{map.columns} * map.rows));
}

ir::Kernel window_kernel(const ir::Window& window, const Target& target, const Spread& spread, int pixels) {
  const Runs channels{window.channels, fitting_lanes(spread.lanes, window.channels)};
  const Runs xs{window.width, std::min(pixels, window.width)};
  Nest nest(channels.width, {channels.count(), window.lines * xs.count()});
  const Expr channel = channels.index(nest.axis(0), nest.lane());
  const Expr line = nest.axis(1) / xs.count();
  const Expr run = nest.axis(1) % xs.count();
  const Expr first = xs.index(run, 0) * window.stride;

  Halide::RDom taps = reduction_domain("tap", {window.tap_width, window.tap_lines});
  taps.where(window.line_exists(line, taps.y));
  const bool unrolls = window.tap_width <= kWidestUnrolledWindow;
  const bool shares = unrolls && window.dilation == 1 && window.stride <= window.tap_width;
  const auto input = [&](const Expr& tap_line, const Expr& offset) {
    return window.input(channel, line, tap_line, first + offset);
  };
  Stage span;
  if (shares) {
    span = nest.hold("span", {.extents = {(xs.width - 1) * window.stride + window.tap_width}, .steps = 1},
                     [&](const Coordinates& at) { return input(at[1], at[0]); });
  }
  Stage total = nest.accumulate(
      "total", {{xs.width}}, window.initial, taps, [&](const Expr& sum, const Coordinates& at) {
        const Expr offset = at[0] * window.stride + taps.x * window.dilation;
        return window.step(sum, shares ? span({offset, taps.y}) : input(taps.y, offset), channel, taps.y,
                           taps.x);
      });
  if (shares) span.func.compute_at(total.func, taps.y);
  if (unrolls) total.func.update().unroll(taps.x);

  nest.finish({{xs.width}}, [&](const Coordinates& at) {
    const ir::Store store = window.finish(total(at), channel, line, xs.index(run, at[0]));
    return once(once(store, target, xs.is_new(run, at[0])), target,
                channels.is_new(nest.axis(0), nest.lane()));
  });
  return spread_items(nest, target, spread.grain,
                      std::max(1, xs.width * window.tap_lines * window.tap_width / 2));
}

ir::Kernel transform_kernel(const ir::TileTransform& transform, const Target& target, const Spread& spread) {
  const Runs channels{transform.channels, fitting_lanes(spread.lanes, transform.channels)};
  const int span = static_cast<int>(transform.matrix[0].size());
  const int size = static_cast<int>(transform.matrix.size());
  Nest nest(channels.width, {channels.count(), transform.tiles});
  const Expr channel = channels.index(nest.axis(0), nest.lane());
  const Expr tile = nest.axis(1);
  // One column at a time, so that the source does not crowd the half-done tile out of the registers.
  Stage source = nest.hold("source", {.extents = {span}, .steps = 1}, [&](const Coordinates& at) {
    return transform.source(channel, tile, at[0], at[1]);
  });
  const Stage half = nest.hold("half", {{size, span}}, [&](const Coordinates& at) {
    return transform.apply(at[0], [&](int y) { return source({y, at[1]}); });
  });
  source.func.compute_at(half.func, half.indices[1]);
  const auto result = [&](const Coordinates& at) {
    return transform.apply(at[0], [&](int x) { return half({at[1], x}); });
  };
  if (channels.width == 1 && transform.stores_lines) {
    const Stage whole = nest.hold("whole", {{size, size}}, result);
    nest.finish({{size}, size}, [&](const Coordinates& at) {
      return transform.store(whole.in_lane(0, {nest.lane(), at[0]}), nest.axis(0), tile, at[0], nest.lane());
    });
    return spread_items(nest, target, spread.grain, 2 * span * span);
  }
  nest.finish({{size, size}}, [&](const Coordinates& at) {
    return once(transform.store(result(at), channel, tile, at[1], at[0]), target,
                channels.is_new(nest.axis(0), nest.lane()));
  });
  return spread_items(nest, target, spread.grain, 2 * span * span);
}

ir::Kernel plain_kernel(const ir::Contraction& contraction, const Target& target) {
  Nest nest(1, {contraction.rows, contraction.batches * contraction.columns});
  const Expr row = nest.axis(0);
  const Expr batch = nest.axis(1) / contraction.columns;
  const Expr column = nest.axis(1) % contraction.columns;
  const Halide::Type type = ir::compute_type(contraction.result);
  const Halide::RDom r = reduction_domain("k", {contraction.depth, contraction.taps});
  const Stage sum =
      nest.accumulate("sum", {}, ir::literal(type, 0), r, [&](const Expr& total, const Coordinates&) {
        return total + Halide::cast(type, contraction.lhs(batch, row, r.y, r.x)) *
                           Halide::cast(type, contraction.rhs(batch, column, r.y, r.x));
      });
  nest.finish({}, [&](const Coordinates&) { return contraction.finish(sum(), batch, row, column); });
  return spread_items(nest, target, default_spread(target, 4, 0).grain,
                      static_cast<int>(contraction.reduction()));
}

}  // namespace tilewright::schedules
