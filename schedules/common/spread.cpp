#include "schedules/common/spread.hpp"
#include "ir/intrinsics.hpp"

#include <bit>

namespace tilewright::schedules {

Space<Spread> spread_space(const std::string& prefix, const Target& target, int element_bytes, int columns) {
  Values lanes =
      up_to({1, 2, 4, 8, 16, 32, 64}, std::min(target.is_gpu() ? std::max(4, 16 / element_bytes)
                                                               : 4 * target.cpu.vector_bytes / element_bytes,
                                               columns));
  // An image is written a whole texel at a time.
  if (target.uses_images()) lanes = {4};
  const Values grains = target.is_gpu() ? up_to({1, 16, 32, 64, 128, 256}, largest_group(target.device))
                                        : Values{256, 1024, 4096, 16384};
  return {{{prefix + "lanes", &Spread::lanes, lanes}, {prefix + "grain", &Spread::grain, grains}}};
}

Spread default_spread(const Target& target, int element_bytes, int64_t elements) {
  if (!target.is_gpu()) return {target.cpu.vector_bytes / std::min(element_bytes, 4), 1024};
  // Vectors save instructions, but a small kernel needs its threads more.
  const bool fills_device = elements >= target.device.compute_units * 512;
  return {fills_device || target.uses_images() ? 4 : 1,
          fitting_lanes(128, static_cast<int>(largest_group(target.device)))};
}

ir::Kernel as_tasks(const Sizes& extents, const Shape& block, const std::vector<int>& inside,
                    const std::vector<int>& outside, const Item& item, int fewest_tasks) {
  Size others = 1;
  for (size_t axis = 1; axis < extents.size(); ++axis) others *= ceil_div(extents[axis], block[axis]);
  const int fewest_blocks = ceil_div(fewest_tasks, others.typical());
  LoopNest nest;
  Coordinates at(extents.size());
  const std::function<void(size_t)> open = [&](size_t depth) {
    if (depth == 2 * at.size()) return item(nest, at);
    const bool is_outer = depth < at.size();
    const int axis = (is_outer ? outside : inside).rbegin()[depth % at.size()];
    if (const Size& live = extents[axis]; live.is_live() && block[axis] > 1) {
      const Size wanted =
          max(block[axis] >= live.most() ? 1 : ceil_div(live, block[axis]), axis == 0 ? fewest_blocks : 1);
      const Size size = ceil_div(live, wanted),
                 blocks = axis == 0 && fewest_blocks > 1 ? ceil_div(live, size) : wanted;
      const auto enter = [&](const Expr& step) {
        at[axis] = is_outer ? step * size : nest.let("axis" + std::to_string(axis), at[axis] + step);
        open(depth + 1);
      };
      return is_outer ? nest.loop(LoopKind::Block, blocks, enter)
                      : nest.repeat(at_most(ir::value_of(live) - at[axis], size), enter);
    }
    const Size& extent = extents[axis];
    const int size = static_cast<int>(std::min(block[axis], extent.most()));
    nest.loop(is_outer ? LoopKind::Block : LoopKind::Serial, is_outer ? ceil_div(extent, size) : size,
              [&](const Expr& step) {
                at[axis] = is_outer ? step * size : nest.let("axis" + std::to_string(axis), at[axis] + step);
                if (is_outer || extent % size == 0) return open(depth + 1);
                nest.when(Halide::likely(at[axis] < extent), [&] { open(depth + 1); });
              });
  };
  open(0);
  return nest.finish();
}

ir::Kernel spread_items(const Target& target, const Size& columns, const Size& rows, int grain, int work,
                        const Item& item) {
  if (!target.is_gpu()) {
    const int items = std::max(1, grain / work);
    // Rows stay whole unless they are long, or too few to go round the threads.
    const bool cuts_rows =
        columns.most() > 4 * items || (columns.most() > items && rows.typical() < 4 * target.cpu.threads);
    const int block = cuts_rows ? even_block(columns, items) : static_cast<int>(columns.most());
    return as_tasks({columns, rows}, {block, std::max(1, items / std::min(block, columns.typical()))}, {0, 1},
                    {0, 1}, item);
  }
  const Size items = columns * rows;
  const int threads = static_cast<int>(std::min<int64_t>(grain, items.most()));
  LoopNest nest(threads);
  nest.loop(LoopKind::Block, ceil_div(items, threads), [&](const Expr& group) {
    nest.in_threads([&] {
      const Expr index = nest.let("item", group * threads + thread());
      nest.when(index < items, [&] {
        item(nest, {nest.let("axis0", index % columns), nest.let("axis1", index / columns)});
      });
    });
  });
  return nest.finish();
}

std::optional<std::string> stack_refusal(int64_t bytes) {
  // A caller's thread may have no more than 512 kB.
  constexpr int64_t kMostBytes = int64_t{256} << 10;
  if (bytes <= kMostBytes) return std::nullopt;
  return "it needs " + std::to_string(bytes) + " bytes of stack";
}

Expr Runs::index(const Expr& run, const Expr& offset) const {
  if (width == 1) return run;
  return (extent % width == 0 ? run * width : Halide::min(run * width, ir::spare(extent, width))) + offset;
}

Expr Runs::is_new(const Expr& run, const Expr& offset) const {
  return extent % width == 0 ? Halide::cast<bool>(true) : index(run, offset) >= run * width;
}

void guard_lanes(ir::Store& store, const Expr& index, const Size& extent, int lanes) {
  // The first test is the same for all lanes, and so costs a branch and no mask.
  store.guards.push_back(index / lanes < ceil_div(extent, lanes));
  if (extent % lanes != 0) store.guards.push_back(index < extent);
}

Tile fold_lanes(LoopNest& nest, Tile vector, const std::function<Expr(const Expr&, const Expr&)>& join) {
  for (int half = vector.shape.lanes / 2; half > 1; half /= 2)
    vector = nest.hold({{}, half}, join(vector(), vector({}, lane() + half)));
  return nest.hold({}, across_lanes(vector, {}, join));
}

Expr across_lanes(const Tile& tile, const Coordinates& at,
                  const std::function<Expr(const Expr&, const Expr&)>& join) {
  std::vector<Expr> values(tile.shape.lanes);
  for (int index = 0; index < tile.shape.lanes; ++index) values[index] = tile(at, index);
  for (size_t half = values.size() / 2; half > 0; half /= 2) {
    for (size_t index = 0; index < half; ++index) values[index] = join(values[index], values[index + half]);
  }
  return values[0];
}

Tile join_workers(LoopNest& nest, const Target& target, const Tile& own, const Workers& workers,
                  const std::function<Expr(const Expr&, const Expr&)>& join) {
  if (workers.count == 1) return own;
  const bool suits_warps = workers.stride == 1 && own.shape.lanes == 1 && own.array.type == Halide::Float(32);
  const int joined = suits_warps ? std::min(workers.count, machine_of(target).exchanging_threads) : 1;
  Tile part = own;
  for (int bit = 1; bit < joined; bit *= 2) {
    const Tile other = nest.hold(own.shape, [&](const Coordinates& at) {
      return ir::call(ir::kExchangeCall, own.array.type, {part(at), bit});
    });
    part = nest.hold(own.shape, [&](const Coordinates& at) { return join(part(at), other(at)); });
  }
  if (joined == workers.count) return part;
  const Tile parts = nest.hold(own.shape, [&](const Coordinates& at) { return part(at); }, te::Space::Local);
  Tile whole = nest.hold(own.shape, [&](const Coordinates& at) { return parts(at, lane(), workers.first); });
  nest.in_threads([&] {
    nest.loop(LoopKind::Serial, workers.count / joined - 1, [&](const Expr& other) {
      nest.update(whole, [&](const Coordinates& at) {
        return join(whole(at), parts(at, lane(), workers.first + (other + 1) * joined * workers.stride));
      });
    });
  });
  return whole;
}

int fitting_lanes(int lanes, const Size& extent) {
  return static_cast<int>(
      std::bit_floor(static_cast<unsigned>(std::max(1, std::min(lanes, extent.typical())))));
}

}  // namespace tilewright::schedules
