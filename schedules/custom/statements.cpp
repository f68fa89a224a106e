#include "schedules/custom/statements.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ir/custom.hpp"
#include "ir/elementwise.hpp"

namespace tilewright::schedules::custom {
namespace {

using namespace Halide::Internal;
using ir::Coordinates;

constexpr const char* kTotals = "totals";
constexpr const char* kOutput = "output";

Expr counter(const std::string& name) { return Variable::make(Halide::Int(32), name); }

Stmt repeat(const std::string& name, int64_t extent, ForType type, const Stmt& body) {
  if (extent == 1) return substitute(name, 0, body);
  return For::make(name, 0, static_cast<int>(extent), type, Halide::Partition::Never, Halide::DeviceAPI::None,
                   body);
}

Shape extents_of(const std::vector<Loop>& loops) {
  Shape extents(loops.size());
  std::ranges::transform(loops, extents.begin(), &Loop::extent);
  return extents;
}

/// Runs several loops as one.
Stmt repeat_all(const std::string& name, const std::vector<Loop>& loops, ForType type, Stmt body) {
  const Shape extents = extents_of(loops);
  const Coordinates values = ir::unflatten(counter(name), extents);
  for (size_t index = 0; index < loops.size(); ++index) {
    if (extents[index] > 1) body = LetStmt::make(loops[index].counter, values[index], body);
  }
  return element_count(extents) == 1 ? body : repeat(name, element_count(extents), type, body);
}

/// Arrays hold a bool as a byte.
Halide::Type array_type(DType dtype) {
  return dtype == DType::Bool ? ir::storage_type(dtype) : ir::compute_type(dtype);
}

Expr load(const std::string& array, DType dtype, const Expr& index) {
  const Expr value = Load::make(array_type(dtype), array, index, {}, {}, const_true(), {});
  return dtype == DType::Bool ? value != 0 : value;
}

/// Sharing is made explicit at once, since Halide's passes walk an expression as a tree.
Stmt store(const std::string& array, DType dtype, const Expr& index, const Expr& value) {
  return Store::make(array, common_subexpression_elimination(Halide::cast(array_type(dtype), value)), index,
                     {}, const_true(), {});
}

class KernelBuilder {
 public:
  KernelBuilder(const KernelPlan& plan, const Memory& memory, const Target& target)
      : plan_(plan), head_(*plan.chain.head), memory_(memory), on_device_(target.uses_opencl()) {
    for (const auto* loops : {&plan.blocks, &plan.threads, &plan.nest}) {
      for (const Loop& loop : *loops) bounds_.push(loop.counter, {0, loop.extent - 1});
    }
    for (size_t level = 0; level < plan.nest.size(); ++level) {
      if (plan.nest[level].reduces) term_level_ = level + 1;
    }
    for (const Copy& copy : plan.copies) {
      if (copy.space == te::Space::Local) thread_level_ = std::max(thread_level_, copy.level);
    }
    term_level_ = std::max(term_level_, thread_level_);
  }

  ir::Kernel run() {
    const Stmt body =
        repeat_all("group", plan_.blocks, on_device_ ? ForType::GPUBlock : ForType::Parallel, with_copies(0));
    return {.function = ir::named_function(kOutput),
            .destination = destination_,
            .prefetch = plan_.prefetch,
            .loops = body};
  }

 private:
  Stmt in_threads(const Stmt& body) const {
    return repeat_all("thread", plan_.threads, ForType::GPUThread, body);
  }

  Stmt around(const Loop& loop, const Stmt& body) const {
    if (loop.extent == 1) return body;
    if (loop.kind != LoopKind::Vector)
      return repeat(loop.counter, loop.extent,
                    loop.kind == LoopKind::Serial ? ForType::Serial : ForType::Unrolled, body);
    const Stmt lane = substitute(loop.counter, counter("vector") * plan_.lanes + counter("lane"), body);
    return repeat("vector", loop.extent / plan_.lanes, ForType::Unrolled,
                  repeat("lane", plan_.lanes, ForType::Vectorized, lane));
  }

  /// Halide would move a large array of kind Stack to the heap, for which kernels have no runtime.
  static Stmt allocate(const std::string& array, DType dtype, int64_t elements, te::Space space,
                       const Stmt& body) {
    using Halide::MemoryType;
    return Allocate::make(array, array_type(dtype),
                          space == te::Space::Local ? MemoryType::GPUShared : MemoryType::Register,
                          {static_cast<int>(elements)}, const_true(), body);
  }

  static std::string array_of(size_t copy) { return fmt::format("copy{}", copy); }

  /// The outer loops cancel out of the index, and what is left is often constant.
  Expr read_copy(size_t index, const Coordinates& at) const {
    const Copy& copy = plan_.copies[index];
    Coordinates inside;
    for (size_t axis = 0; axis < at.size(); ++axis)
      inside.push_back(simplify(at[axis] - copy.box.first[axis], true, bounds_));
    return load(array_of(index), copy.dtype(), ir::flatten(inside, copy.strides));
  }

  /// As the head's body sees a stage: through its innermost copy, if it has one.
  Expr read(const te::Stage& stage, const Coordinates& at) const {
    for (size_t index = plan_.copies.size(); index-- > 0;) {
      if (plan_.copies[index].source == &stage) return read_copy(index, at);
    }
    return memory_.is_inlined(stage) ? ir::stage_body(stage, at, reader()) : memory_.read(stage, at);
  }
  ir::StageReader reader() const { return std::bind_front(&KernelBuilder::read, this); }

  /// Copies the vector at `place`, whose axes are those of `shape_in_vectors`.
  Stmt copy_vector(size_t index, Coordinates place) const {
    const Copy& copy = plan_.copies[index];
    if (copy.lanes > 1) place.back() = place.back() * copy.lanes + counter("lane");
    Coordinates inside(place.size());
    Coordinates at(place.size());
    for (size_t position = 0; position < place.size(); ++position) {
      const int axis = copy.walk[position];
      inside[axis] = place[position];
      at[axis] = simplify(copy.box.first[axis], true, bounds_) + place[position];
    }
    const Expr value = copy.parent ? read_copy(*copy.parent, at) : memory_.read(*copy.source, at);
    return repeat("lane", copy.lanes, ForType::Vectorized,
                  store(array_of(index), copy.dtype(), ir::flatten(inside, copy.strides), value));
  }

  static Shape shape_in_vectors(const Copy& copy) {
    Shape shape;
    for (const int axis : copy.walk) shape.push_back(copy.box.extents[axis]);
    if (!shape.empty()) shape.back() /= copy.lanes;
    return shape;
  }

  /// Neighbouring threads take neighbouring vectors.
  Stmt fill_together(size_t index) const {
    const Copy& copy = plan_.copies[index];
    const int vectors = static_cast<int>(copy.vectors());
    const int threads = plan_.thread_count;
    const Expr position = threads == 1 ? counter("round") : counter("round") * threads + counter("thread");
    Stmt body = copy_vector(index, ir::unflatten(position, shape_in_vectors(copy)));
    if (vectors % threads != 0) body = IfThenElse::make(position < vectors, body);
    const int rounds = ir::ceil_div(vectors, threads);
    return in_threads(
        repeat("round", rounds, rounds <= kLongestUnrolledCopy ? ForType::Unrolled : ForType::Serial, body));
  }

  Stmt fill_alone(size_t index) const {
    const Shape shape = shape_in_vectors(plan_.copies[index]);
    Coordinates place;
    for (size_t axis = 0; axis < shape.size(); ++axis) place.push_back(counter(fmt::format("place{}", axis)));
    const ForType type = element_count(shape) <= kLongestUnrolledCopy ? ForType::Unrolled : ForType::Serial;
    Stmt body = copy_vector(index, place);
    for (size_t axis = shape.size(); axis-- > 0;)
      body = repeat(fmt::format("place{}", axis), shape[axis], type, body);
    return body;
  }

  /// What is inside `level` loops of the nest. The loop over threads starts
  /// after the last local copy; each statement before that gets one of its own.
  Stmt with_copies(size_t level) {
    std::vector<size_t> own;
    std::vector<size_t> local;
    for (size_t index = 0; index < plan_.copies.size(); ++index) {
      if (plan_.copies[index].level == level)
        (plan_.copies[index].space == te::Space::Local ? local : own).push_back(index);
    }
    const auto sequence = [&](const std::vector<size_t>& copies, const auto& fill, Stmt body) {
      for (auto index = copies.rbegin(); index != copies.rend(); ++index)
        body = Block::make(fill(*index), body);
      for (const size_t index : copies) {
        const Copy& copy = plan_.copies[index];
        body = allocate(array_of(index), copy.dtype(), copy.elements, copy.space, body);
      }
      return body;
    };
    Stmt body =
        sequence(own, [&](size_t index) { return as_phase(level, fill_alone(index)); }, with_totals(level));
    if (level == term_level_ && head_.reduces()) {
      for (const Expr& is_new : plan_.step.new_term) body = IfThenElse::make(is_new, body);
    }
    if (level == thread_level_) body = in_threads(body);
    return sequence(local, [&](size_t index) { return fill_together(index); }, body);
  }

  Stmt as_phase(size_t level, const Stmt& body) const {
    return level < thread_level_ ? in_threads(body) : body;
  }

  Stmt with_totals(size_t level) {
    const DType dtype = head_.type.dtype;
    if (!head_.reduces() && level == plan_.nest.size())
      return write(ir::stage_body(head_, plan_.step.point, reader()));
    Coordinates place;
    for (const Loop& loop : plan_.tile) place.push_back(loop.value());
    const Expr index = ir::flatten(place, dense_strides(extents_of(plan_.tile)));
    const Expr total = load(kTotals, dtype, index);
    if (level == plan_.nest.size())
      return store(kTotals, dtype, index, ir::stage_update(head_, total, plan_.step.point, reader()));
    Stmt loop = around(plan_.nest[level], with_copies(level + 1));
    if (level != plan_.reduction_level) return loop;

    const auto over_tile = [&](Stmt body) {
      for (auto inner = plan_.tile.rbegin(); inner != plan_.tile.rend(); ++inner) body = around(*inner, body);
      return as_phase(level, body);
    };
    return allocate(kTotals, dtype, plan_.totals, te::Space::Private,
                    Block::make({over_tile(store(kTotals, dtype, index, ir::stage_identity(head_))), loop,
                                 over_tile(write(total))}));
  }

  /// Two CPU tasks may write the same value to one place. To a GPU's tools that is a race.
  Stmt write(const Expr& value) {
    const Coordinates at(plan_.step.point.begin(), plan_.step.point.begin() + head_.type.rank());
    const ir::Store element = memory_.finish(plan_.chain, at, value);
    destination_ = element.buffer;
    std::vector<Expr> tuple = {common_subexpression_elimination(element.value), element.address};
    tuple.insert(tuple.end(), element.guards.begin(), element.guards.end());
    if (on_device_) tuple.insert(tuple.end(), plan_.step.new_element.begin(), plan_.step.new_element.end());
    return Provide::make(kOutput, tuple, {}, const_true());
  }

  const KernelPlan& plan_;
  const te::Stage& head_;
  const Memory& memory_;
  bool on_device_;
  Scope<Interval> bounds_;
  /// Where the loop over threads starts, and where a repeated term of the reduction is skipped. No barrier
  /// may be inside either.
  size_t thread_level_ = 0, term_level_ = 0;
  int destination_ = 0;
};

}  // namespace

ir::Kernel build_kernel(const KernelPlan& plan, const Memory& memory, const Target& target) {
  return KernelBuilder(plan, memory, target).run();
}

}  // namespace tilewright::schedules::custom
