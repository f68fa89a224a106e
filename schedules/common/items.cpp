#include "schedules/common/items.hpp"

namespace tilewright::schedules {
namespace {

/// Windows of more taps than this along x are looped over, and not unrolled.
constexpr int kWidestUnrolledWindow = 7;
/// On the CPU, finding a row of up to this many vectors would cost more than computing it.
constexpr int kShortRow = 4;

bool shares_loads(const ir::Window& window) {
  return window.tap_width <= kWidestUnrolledWindow && window.dilation == 1 &&
         window.stride <= window.tap_width;
}

/// Two CPU tasks may write the same value to one place. To a GPU's tools that is a race.
ir::Store once(ir::Store store, const Target& target, const Expr& is_new) {
  if (target.is_gpu()) store.guards.push_back(is_new);
  return store;
}

Runs columns_of(const ir::Map& map, const Spread& spread) {
  return {map.columns, fitting_lanes(spread.lanes, map.columns)};
}

void store_edges(LoopNest& nest, const ir::Map& map, const Expr& row) {
  if (map.edges > 0) nest.store({{map.edges}}, [&](const Coordinates& at) { return map.edge(at[0], row); });
}

void store_vector(LoopNest& nest, const ir::Map& map, const Target& target, const Runs& columns,
                  const Coordinates& item) {
  if (map.edges > 0) nest.when(item[0] == 0, [&] { store_edges(nest, map, item[1]); });
  nest.store({{}, columns.width}, [&](const Coordinates&) {
    return once(map.element(columns.index(item[0], lane()), item[1]), target,
                columns.is_new(item[0], lane()));
  });
}

}  // namespace

ir::Kernel map_kernel(const ir::Map& map, const Target& target, const Spread& spread) {
  const Runs columns = columns_of(map, spread);
  const Size lines = map.rows / map.line, vectors = columns.count();
  if (!target.is_gpu() && vectors.is_fixed() && vectors.fixed() <= kShortRow && map.line.is_fixed() &&
      lines.typical() >= 4 * target.cpu.threads) {
    const Shape block = {map.line.fixed(), std::max<int64_t>(1, spread.grain / (map.line * vectors).fixed())};
    return as_tasks({map.line, lines}, block, {0, 1}, {0, 1}, [&](LoopNest& nest, const Coordinates& item) {
      store_edges(nest, map, item[1] * map.line + item[0]);
      nest.store({{vectors.fixed()}, columns.width}, [&](const Coordinates& at) {
        return map.element(columns.index(at[0], lane()), item[1] * map.line + item[0]);
      });
    });
  }
  return spread_items(
      target, columns.count(), map.rows, spread.grain, 1,
      [&](LoopNest& nest, const Coordinates& item) { store_vector(nest, map, target, columns, item); });
}

ir::Kernel map_kernel(const std::vector<ir::Map>& maps, const Target& target, const Spread& spread) {
  if (maps.size() == 1) return map_kernel(maps[0], target, spread);
  Sizes starts = {0};
  for (const ir::Map& map : maps)
    starts.push_back(starts.back() + columns_of(map, spread).count() * map.rows);
  return spread_items(
      target, 1, starts.back(), spread.grain, 1, [&](LoopNest& nest, const Coordinates& item) {
        for (size_t index = 0; index < maps.size(); ++index) {
          const Runs columns = columns_of(maps[index], spread);
          nest.when(item[1] >= ir::value_of(starts[index]) && item[1] < starts[index + 1], [&] {
            const Expr own = item[1] - ir::value_of(starts[index]);
            store_vector(nest, maps[index], target, columns,
                         {nest.let("vector", own % columns.count()), nest.let("row", own / columns.count())});
          });
        }
      });
}

ir::Kernel map_kernel(const ir::Map& map, const Target& target) {
  return map_kernel(map, target,
                    default_spread(target, map.element_bytes, (map.columns * map.rows).typical()));
}

Tile slide_window(LoopNest& nest, const ir::Window& window, const WindowRun& run, LoopKind over_lines) {
  const bool unrolls = window.tap_width <= kWidestUnrolledWindow,
             skips = run.pixels == 1 && window.position_exists, shares = !skips && shares_loads(window);
  const Tile total = nest.hold({{run.pixels}, run.lanes, "total"}, window.initial);
  nest.loop(over_lines, window.tap_lines, [&](const Expr& tap_line) {
    nest.when(window.line_exists(run.line, tap_line), [&] {
      const auto input = [&](const Coordinates& at) {
        const Expr position = run.first * window.stride + at[0];
        Expr tested = window.input(run.channel, run.line, tap_line, position);
        if (!window.inner_input || !unrolls) return tested;
        // Each offset is a number once the tile is unrolled.
        return Halide::select(
            at[0] >= window.first_inner && at[0] <= (run.pixels - 1) * window.stride + window.last_inner,
            window.inner_input(run.channel, run.line, tap_line, position), tested);
      };
      const Tile span =
          shares
              ? nest.hold({{(run.pixels - 1) * window.stride + window.tap_width}, run.lanes, "span"}, input)
              : Tile();
      nest.loop(unrolls ? LoopKind::Unrolled : LoopKind::Serial, window.tap_width, [&](const Expr& tap) {
        const auto step = [&] {
          nest.update(total, [&](const Coordinates& at) {
            const Coordinates offset = {at[0] * window.stride + tap * window.dilation};
            return window.step(total(at), shares ? span(offset) : input(offset), run.channel, tap_line, tap);
          });
        };
        skips ? nest.when(window.position_exists(run.first * window.stride + tap * window.dilation), step)
              : step();
      });
    });
  });
  return total;
}

int window_registers(const ir::Window& window, const Machine& machine, int lanes, int pixels) {
  const int inputs = shares_loads(window)
                         ? (pixels - 1) * window.stride + window.tap_width
                         : pixels * (window.tap_width <= kWidestUnrolledWindow ? window.tap_width : 1);
  const int weights =
      machine.hoists_loads && window.is_weighted ? std::min(window.tap_width, kWidestUnrolledWindow) : 1;
  return ceil_div(lanes * window.element_bytes, 4) * (pixels + inputs + weights);
}

Spread mobile_window_spread(const ir::Window& window, const Target& target) {
  const Machine& machine = machine_of(target);
  const auto fits = [&](const Spread& spread) {
    return window_registers(window, machine, spread.lanes, spread.run) + machine.address_registers <=
           std::min(96, machine.thread_registers);
  };
  Spread spread = {target.uses_images()
                       ? 4
                       : fitting_lanes(machine.hoists_loads ? 4 : 16 / window.element_bytes, window.channels),
                   std::max(32, machine.warp), window.is_weighted ? 4 : 2};
  while (spread.run > 1 && !fits(spread)) --spread.run;
  while (spread.lanes > 1 && !target.uses_images() && !fits(spread)) spread.lanes /= 2;
  spread.run = even_block(window.width, spread.run);
  spread.grain = fitting_lanes(spread.grain, static_cast<int>(largest_group(target.device)));
  return spread;
}

ir::Kernel window_kernel(const ir::Window& window, const Target& target, const Spread& spread) {
  const Runs channels{window.channels, fitting_lanes(spread.lanes, window.channels)};
  const Runs xs{window.width, std::min(spread.run, window.width.typical())};
  const int work = std::max(1, xs.width * window.tap_lines * window.tap_width / 2);
  const auto slide = [&](LoopNest& nest, const Coordinates& item) {
    const Expr channel = channels.index(item[0], lane()), line = item[1] / xs.count(),
               run = item[1] % xs.count();
    const Tile total = slide_window(nest, window, {channel, line, xs.index(run, 0), channels.width, xs.width},
                                    LoopKind::Serial);
    nest.store(total.shape, [&](const Coordinates& at) {
      const ir::Store store = window.finish(total(at), channel, line, xs.index(run, at[0]));
      return once(once(store, target, xs.is_new(run, at[0])), target, channels.is_new(item[0], lane()));
    });
  };
  return with_registers(
      spread_items(target, channels.count(), window.lines * xs.count(), spread.grain, work, slide), target,
      roomy(target, window_registers(window, machine_of(target), channels.width, xs.width)));
}

ir::Kernel transform_kernel(const ir::TileTransform& transform, const Target& target, const Spread& spread) {
  const Runs channels{transform.channels, fitting_lanes(spread.lanes, transform.channels)};
  const int span = static_cast<int>(transform.matrix[0].size()),
            size = static_cast<int>(transform.matrix.size());
  // Planes are moved lane by lane. A whole tile of that, unrolled, is more than LLVM can take, so one line
  // is.
  const auto over_lines = [&](bool planar) {
    return planar && !target.is_gpu() && channels.width > 1 ? LoopKind::Serial : LoopKind::Unrolled;
  };
  const auto tile = [&](LoopNest& nest, const Coordinates& item) {
    const Expr channel = channels.index(item[0], lane());
    const Tile half{nest.allocate(Halide::Float(32), size * span * channels.width),
                    {{size, span}, channels.width}};
    // One column at a time, so that the source does not crowd the half-done tile out of
    // the registers.
    nest.loop(over_lines(transform.reads_planes), span, [&](const Expr& x) {
      const Tile source = nest.hold({{span}, channels.width}, [&](const Coordinates& at) {
        return transform.source(channel, item[1], at[0], x);
      });
      nest.for_each({{size}, channels.width}, [&](const Coordinates& at) {
        nest.assign(half.array, half.index({at[0], x}),
                    transform.apply(at[0], [&](int y) { return source({y}); }));
      });
    });
    const auto result = [&](const Coordinates& at) {
      return transform.apply(at[0], [&](int x) { return half({at[1], x}); });
    };
    if (channels.width == 1 && transform.stores_lines) {
      const Tile whole = nest.hold({{size, size}}, result);
      return nest.store({{size}, size}, [&](const Coordinates& at) {
        return transform.store(whole({lane(), at[0]}), item[0], item[1], at[0], lane());
      });
    }
    nest.loop(over_lines(transform.stores_lines), size, [&](const Expr& y) {
      nest.store({{size}, channels.width}, [&](const Coordinates& at) {
        return once(transform.store(result({at[0], y}), channel, item[1], y, at[0]), target,
                    channels.is_new(item[0], lane()));
      });
    });
  };
  return with_registers(
      spread_items(target, channels.count(), transform.tiles, spread.grain, 2 * span * span, tile), target,
      roomy(target, span * (span + 1) * channels.width));
}

ir::Kernel plain_kernel(const ir::Contraction& c, const Target& target) {
  const int grain = default_spread(target, 4, 0).grain, work = c.reduction().typical();
  return spread_items(
      target, c.rows, c.batches * c.columns, grain, work, [&](LoopNest& nest, const Coordinates& item) {
        const Expr batch = item[1] / c.columns, column = item[1] % c.columns;
        const Tile sum = nest.hold({}, c.zero());
        nest.loops(LoopKind::Serial, {c.taps, c.depth}, [&](const Coordinates& r) {
          nest.update(sum, [&](const Coordinates&) {
            return c.accumulate(sum(), c.lhs(batch, item[0], r[0], r[1]), c.rhs(batch, column, r[0], r[1]));
          });
        });
        nest.store(c.finish(sum(), batch, item[0], column));
      });
}

}  // namespace tilewright::schedules
