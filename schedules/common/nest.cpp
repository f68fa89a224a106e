#include "schedules/common/nest.hpp"

#include <algorithm>
#include <bit>

namespace tilewright::schedules {
namespace {

using Halide::Var;

std::vector<Var> arguments_of(const Stage& stage) {
  std::vector<Var> arguments = {stage.lane};
  arguments.insert(arguments.end(), stage.indices.begin(), stage.indices.end());
  arguments.insert(arguments.end(), stage.axes.begin(), stage.axes.end());
  return arguments;
}

Coordinates indices_of(const Stage& stage) { return {stage.indices.begin(), stage.indices.end()}; }

}  // namespace

Expr Stage::in_lane(const Expr& which, const Coordinates& at) const { return of_thread(axes[0], which, at); }

Expr Stage::of_thread(const Expr& thread, const Expr& which, const Coordinates& at) const {
  std::vector<Expr> arguments = {which};
  arguments.insert(arguments.end(), at.begin(), at.end());
  arguments.push_back(thread);
  arguments.insert(arguments.end(), axes.begin() + 1, axes.end());
  return func(arguments);
}

Nest::Nest(int lanes, const std::vector<int>& extents) : lanes_(lanes), extents_(extents) {
  for (size_t axis = 0; axis < extents.size(); ++axis) axes_.emplace_back("axis" + std::to_string(axis));
}

Nest Nest::cooperative(int lanes, int threads, int groups) {
  Nest nest(lanes, {threads, groups});
  nest.cooperative_ = true;
  nest.axes_[0] = Var(std::string(ir::kThreadVariable));
  return nest;
}

Halide::Func Nest::new_function(const std::string& name) {
  return ir::named_function(name + std::to_string(functions_++));
}

Stage Nest::declare(const std::string& name, const Tile& tile) {
  Stage stage{new_function(name), lane_, {}, axes_};
  for (size_t index = 0; index < tile.extents.size() + tile.steps; ++index) {
    stage.indices.emplace_back("index" + std::to_string(index));
  }
  return stage;
}

void Nest::schedule_loops(Halide::Stage definition, const Stage& stage, const Tile& tile) const {
  if (lanes_of(tile) > 1) definition.vectorize(lane_);
  for (size_t index = 0; index < tile.extents.size(); ++index) definition.unroll(stage.indices[index]);
  if (cooperative_ && tile.steps == 0) definition.gpu_threads(axes_[0]);
}

void Nest::schedule(Stage& stage, const Tile& tile) const {
  stage.func.bound(lane_, 0, lanes_of(tile));
  for (size_t index = 0; index < tile.extents.size(); ++index)
    stage.func.bound(stage.indices[index], 0, tile.extents[index]);
  if (cooperative_ && tile.steps == 0) stage.func.bound(axes_[0], 0, extents_[0]);
  schedule_loops(stage.func, stage, tile);
}

Stage Nest::hold(const std::string& name, const Tile& tile, const Value& value) {
  Stage stage = declare(name, tile);
  stage.func(arguments_of(stage)) = value(indices_of(stage));
  stage.func.compute_at(item_level_).store_in(Halide::MemoryType::Register);
  schedule(stage, tile);
  return stage;
}

Stage Nest::accumulate(const std::string& name, const Tile& tile, const Expr& initial,
                       const Halide::RDom& domain,
                       const std::function<Expr(const Expr&, const Coordinates&)>& update) {
  Stage stage = hold(name, tile, [&](const Coordinates&) { return initial; });
  const std::vector<Var> arguments = arguments_of(stage);
  // Halide finds an update's domain by its variables, which an update need not use.
  const Expr anchor = domain[0] - domain[0];
  const Expr updated = update(stage(indices_of(stage)), indices_of(stage));
  stage.func(arguments) = Halide::select(anchor == 0, updated, initial);
  std::vector<Halide::VarOrRVar> order(arguments.begin(), arguments.begin() + 1 + tile.extents.size());
  for (int axis = 0; axis < domain.dimensions(); ++axis) order.emplace_back(domain[axis]);
  order.insert(order.end(), arguments.begin() + 1 + tile.extents.size(), arguments.end());
  schedule_loops(stage.func.update().reorder(order), stage, tile);
  return stage;
}

Stage Nest::share(const std::string& name, const Tile& tile, const Value& value) {
  Stage stage = hold(name, tile, value);
  // Neighbouring threads then write neighbouring banks.
  std::vector<Var> order = {lane_, axes_[0]};
  order.insert(order.end(), stage.indices.begin(), stage.indices.end());
  stage.func.store_in(Halide::MemoryType::GPUShared).reorder_storage(order);
  return stage;
}

void Nest::finish(const Tile& tile, const std::function<ir::Store(const Coordinates&)>& store, int repeats) {
  Stage stage = declare("output", {tile.extents, tile.lanes, repeats > 0 ? 1 : 0});
  const ir::Store element = store(indices_of(stage));
  std::vector<Expr> tuple = {element.value, element.address};
  tuple.insert(tuple.end(), element.guards.begin(), element.guards.end());
  output_ = stage.func;
  destination_ = element.buffer;
  output_(arguments_of(stage)) = Halide::Tuple(tuple);
  schedule(stage, tile);
  if (repeats > 0) output_.bound(stage.indices.back(), 0, repeats);
  for (size_t axis = 0; axis < axes_.size(); ++axis) output_.bound(axes_[axis], 0, extents_[axis]);
  if (cooperative_) {
    output_.gpu_blocks(axes_[1]);
    item_level_.set({output_, axes_[1]});
  }
}

ir::Kernel Nest::run_as_tasks(const std::vector<int>& block, const std::vector<int>& inside,
                              const std::vector<int>& outside) {
  std::vector<Var> inner;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    inner.emplace_back("inner" + std::to_string(axis));
    output_
        .split(axes_[axis], axes_[axis], inner[axis], std::min(block[axis], extents_[axis]),
               Halide::TailStrategy::GuardWithIf)
        .parallel(axes_[axis]);
  }
  std::vector<Halide::VarOrRVar> order;
  order.reserve(inside.size() + outside.size());
  for (const int axis : inside) order.emplace_back(inner[axis]);
  for (const int axis : outside) order.emplace_back(axes_[axis]);
  output_.reorder(order);
  item_level_.set({output_, inner[inside[0]]});
  return kernel();
}

ir::Kernel Nest::run_as_groups(int group_size) {
  const Var item = axes_[0];
  const Var group("group");
  const Var thread("item");
  int64_t items = extents_[0];
  for (size_t axis = 1; axis < axes_.size(); ++axis) {
    output_.fuse(item, axes_[axis], item);
    items *= extents_[axis];
  }
  const int threads = static_cast<int>(std::min<int64_t>(group_size, items));
  output_.split(item, group, thread, threads, Halide::TailStrategy::GuardWithIf)
      .gpu_blocks(group)
      .gpu_threads(thread);
  item_level_.set({output_, thread});
  return kernel();
}

Halide::RDom reduction_domain(const std::string& name, const std::vector<int>& extents) {
  Halide::Region region;
  for (const int extent : extents) region.emplace_back(0, extent);
  return Halide::RDom(region, name);
}

Expr Runs::index(const Expr& run, const Expr& offset) const {
  if (width == 1) return run;
  return (extent % width == 0 ? run * width : Halide::min(run * width, extent - width)) + offset;
}

Expr Runs::is_new(const Expr& run, const Expr& offset) const {
  return extent % width == 0 ? Halide::cast<bool>(true) : index(run, offset) >= run * width;
}

void guard_lanes(ir::Store& store, const Expr& index, int extent, int lanes) {
  // The first test is the same for all lanes, and so costs a branch and no mask.
  store.guards.push_back(index / lanes < ir::ceil_div(extent, lanes));
  if (extent % lanes != 0) store.guards.push_back(index < extent);
}

int fitting_lanes(int lanes, int extent) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(1, std::min(lanes, extent)))));
}

}  // namespace tilewright::schedules
