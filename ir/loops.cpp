#include "ir/loops.hpp"
#include "ir/intrinsics.hpp"

#include <fmt/core.h>

#include <numeric>

namespace tilewright::ir {
namespace {

using namespace Halide::Internal;

Halide::Parameter parameter_for(int buffer, Halide::Type type) {
  Halide::Parameter parameter(type, true, 1, buffer_name(buffer));
  parameter.set_host_alignment(Tensor::kAlignment);
  return parameter;
}

/// Arrays hold a bool as a byte.
Halide::Type in_memory(Halide::Type type) { return type.is_bool() ? Halide::UInt(8) : type; }

std::string tile_counter(size_t axis) { return fmt::format("index{}", axis); }

Coordinates counters_of(const TileShape& shape) {
  Coordinates at;
  while (at.size() < shape.extents.size()) at.push_back(counter(tile_counter(at.size())));
  return at;
}

Stmt joined(const auto& parts) {
  const Stmt all = std::accumulate(parts.rbegin(), parts.rend(), Stmt(),
                                   [](const Stmt& rest, const auto& part) { return part(rest); });
  return all.defined() ? all : Evaluate::make(0);
}

}  // namespace

std::string buffer_name(int buffer) { return fmt::format("buffer{}", buffer); }

Expr load_buffer(int buffer, Halide::Type type, const Expr& address) {
  return Load::make(type, buffer_name(buffer), address, {}, parameter_for(buffer, type), const_true(), {});
}

Expr counter(const std::string& name) { return Variable::make(Halide::Int(32), name); }

Expr Array::operator[](const Expr& index) const {
  const int lanes = index.type().lanes();
  const Expr value =
      Load::make(in_memory(type).with_lanes(lanes), name, index, {}, {}, const_true(lanes), {});
  return type.is_bool() ? value != 0 : value;
}

Expr Tile::index(const Coordinates& at, const Expr& which_lane, const Expr& owner) const {
  Expr vector = 0;
  for (size_t axis = at.size(); axis-- > 0;) vector = affine(vector, shape.extents[axis]) + at[axis];
  // Neighbouring threads write neighbouring banks.
  if (threads > 1) vector = vector * threads + owner;
  return shape.lanes == 1 ? vector : vector * shape.lanes + which_lane;
}

Stmt LoopNest::capture(const Body& body) {
  std::vector<Part> outer = std::exchange(parts_, {});
  body();
  return joined(std::exchange(parts_, std::move(outer)));
}

void LoopNest::append(const Stmt& statement) {
  parts_.emplace_back(
      [statement](const Stmt& rest) { return rest.defined() ? Block::make(statement, rest) : statement; });
}

void LoopNest::loop(LoopKind kind, const std::string& name, const Size& extent, const Body& body) {
  constexpr std::array kTypes = {ForType::Serial, ForType::Unrolled, ForType::Vectorized, ForType::Parallel,
                                 ForType::GPUThread};
  if (kind == LoopKind::Block) blocks_ *= extent;
  const Stmt inside = capture(body);
  append(extent == 1 ? LetStmt::make(name, 0, inside)
                     : For::make(name, 0, value_of(extent), kTypes[static_cast<size_t>(kind)],
                                 Halide::Partition::Never, Halide::DeviceAPI::None, inside));
}

void LoopNest::loop(LoopKind kind, const Size& extent, const std::function<void(const Expr&)>& body) {
  const std::string name = fmt::format("step{}", names_++);
  loop(kind, name, extent, [&] { body(extent == 1 ? Expr(0) : counter(name)); });
}

void LoopNest::repeat(const Expr& extent, const std::function<void(const Expr&)>& body) {
  const std::string name = fmt::format("step{}", names_++);
  append(For::make(name, 0, extent, ForType::Serial, Halide::Partition::Never, Halide::DeviceAPI::None,
                   capture([&] { body(counter(name)); })));
}

void LoopNest::loops(LoopKind kind, const Sizes& extents, const TileBody& body) {
  if (extents.empty()) return body({});
  loops(kind, {extents.begin(), extents.end() - 1}, [&](Coordinates at) {
    loop(kind, extents.back(), [&](const Expr& innermost) {
      at.push_back(innermost);
      body(at);
    });
  });
}

void LoopNest::in_threads(const Body& body) {
  if (is_in_threads_) return body();
  const ScopedValue<bool> inside(is_in_threads_, true);
  loop(LoopKind::Thread, "thread", threads_, body);
}

void LoopNest::when(const Expr& condition, const Body& body) {
  append(IfThenElse::make(condition, capture(body)));
}

Expr LoopNest::let(const std::string& name, const Expr& value) {
  parts_.emplace_back([name, value](const Stmt& rest) { return LetStmt::make(name, value, rest); });
  return counter(name);
}

Array LoopNest::allocate(Halide::Type type, int64_t elements, te::Space space, const char* stem) {
  const std::string name = fmt::format("{}{}", stem, names_++);
  // Halide would move a large array of kind Stack to the heap, for which kernels have no runtime.
  const auto memory =
      space == te::Space::Local ? Halide::MemoryType::GPUShared : Halide::MemoryType::Register;
  parts_.emplace_back([=](const Stmt& rest) {
    return Allocate::make(name, in_memory(type), memory, {static_cast<int>(elements)}, const_true(), rest);
  });
  return {name, type};
}

// Sharing is made explicit at once, since Halide's passes walk an expression as a tree.
void LoopNest::assign(const Array& array, const Expr& index, const Expr& value) {
  const int lanes = index.type().lanes();
  const Expr stored =
      common_subexpression_elimination(Halide::cast(in_memory(array.type).with_lanes(lanes), value));
  append(Halide::Internal::Store::make(array.name, stored, index, {}, const_true(lanes), {}));
}

void LoopNest::store(const Store& element) {
  Stmt write = Halide::Internal::Store::make(
      buffer_name(element.buffer), common_subexpression_elimination(element.value), element.address,
      parameter_for(element.buffer, element.value.type()), const_true(), {});
  // `likely` gives a guard that differs between lanes a plain path for when all of them pass.
  for (auto guard = element.guards.rbegin(); guard != element.guards.rend(); ++guard)
    write = IfThenElse::make(Halide::likely(*guard), write);
  append(write);
}

void LoopNest::ask_for(const Expr& value) {
  struct : IRVisitor {
    using IRVisitor::visit;
    void visit(const Load* load) override {
      const size_t before = found.size();
      IRVisitor::visit(load);
      if (found.size() == before) found.emplace_back(load);
    }
    std::vector<Expr> found;
  } loads;
  substitute_in_all_lets(value).accept(&loads);
  for (const Expr& load : loads.found) append(Evaluate::make(call(kAskCall, Halide::Int(32), {load})));
}

void LoopNest::for_each(const TileShape& shape, const TileBody& body) {
  const std::function<void(size_t)> nest = [&](size_t axes) {
    if (axes == 0) return loop(LoopKind::Vector, "lane", shape.lanes, [&] { body(counters_of(shape)); });
    loop(LoopKind::Unrolled, tile_counter(axes - 1), shape.extents[axes - 1], [&] { nest(axes - 1); });
  };
  in_threads([&] { nest(shape.extents.size()); });
}

Tile LoopNest::hold(const TileShape& shape, const TileValue& value, te::Space space) {
  const Expr element = value(counters_of(shape));
  const int threads = space == te::Space::Local ? threads_ : 1;
  Tile tile{allocate(element.type(), element_count(shape.extents) * shape.lanes * threads, space, shape.name),
            shape, threads};
  for_each(shape, [&](const Coordinates& at) { assign(tile.array, tile.index(at), element); });
  return tile;
}

Tile LoopNest::hold(const TileShape& shape, const Expr& value) {
  return hold(shape, [&](const Coordinates&) { return value; });
}

void LoopNest::update(const Tile& tile, const TileValue& value) {
  for_each(tile.shape, [&](const Coordinates& at) { assign(tile.array, tile.index(at), value(at)); });
}

void LoopNest::store(const TileShape& shape, const std::function<Store(const Coordinates&)>& element) {
  for_each(shape, [&](const Coordinates& at) { store(element(at)); });
}

void LoopNest::store_together(const TileShape& shape,
                              const std::function<Store(const Coordinates&)>& element) {
  const Store whole = element(counters_of(shape));
  if (whole.guards.empty()) return for_each(shape, [&](const Coordinates&) { store(whole); });
  // A store rounds to half by itself.
  const auto* rounding = whole.value.as<Cast>();
  const Tile values = hold(shape, rounding != nullptr ? rounding->value : whole.value);
  store(shape, [&](const Coordinates& at) -> Store {
    return {whole.buffer, whole.address, Halide::cast(whole.value.type(), values(at)), whole.guards};
  });
}

Kernel LoopNest::finish(Prefetch prefetch, int subgroup_size) const {
  return {joined(parts_), prefetch, subgroup_size, blocks_};
}

}  // namespace tilewright::ir
