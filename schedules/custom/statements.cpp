#include "core/error.hpp"
#include "ir/elementwise.hpp"
#include "schedules/custom/kernel_plan.hpp"

namespace tilewright::schedules::custom {
namespace {

using ir::Coordinates;
using Body = ir::LoopNest::Body;

Shape extents_of(const std::vector<Loop>& loops) {
  Shape extents(loops.size());
  std::ranges::transform(loops, extents.begin(), &Loop::extent);
  return extents;
}

LoopKind kind_of_copy(int64_t steps) {
  return steps <= kLongestUnrolledCopy ? LoopKind::Unrolled : LoopKind::Serial;
}

class KernelWriter {
 public:
  KernelWriter(const KernelPlan& plan, const Memory& memory, const Target& target)
      : plan_(plan),
        head_(*plan.chain.head),
        memory_(memory),
        target_(target),
        nest_(plan.thread_count),
        arrays_(plan.copies.size()) {
    for (const auto* loops : {&plan.blocks, &plan.threads, &plan.nest}) {
      for (const Loop& loop : *loops) bounds_.push(loop.counter, {0, loop.extent - 1});
    }
    for (const Copy& copy : plan.copies) {
      if (copy.space == te::Space::Local) term_level_ = thread_level_ = std::max(thread_level_, copy.level);
    }
    for (size_t level = term_level_; level < plan.nest.size(); ++level) {
      if (plan.nest[level].reduces) term_level_ = level + 1;
    }
  }

  ir::Kernel run() {
    nest_.loop(LoopKind::Block, element_count(extents_of(plan_.blocks)), [&](const Expr& group) {
      bind(plan_.blocks, group);
      with_copies(0);
    });
    return nest_.finish(plan_.prefetch);
  }

 private:
  /// Runs several loops as one.
  void bind(const std::vector<Loop>& loops, const Expr& index) {
    const Coordinates values = ir::unflatten(index, extents_of(loops));
    for (size_t loop = 0; loop < loops.size(); ++loop) nest_.let(loops[loop].counter, values[loop]);
  }

  void in_threads(bool starts, const Body& body) {
    if (!starts) return body();
    nest_.in_threads([&] {
      bind(plan_.threads, ir::thread());
      body();
    });
  }

  void around(std::span<const Loop> loops, const Body& body) {
    if (loops.empty()) return body();
    const Loop& loop = loops[0];
    if (loop.kind != LoopKind::Vector)
      return nest_.loop(loop.kind, loop.counter, loop.extent, [&] { around(loops.subspan(1), body); });
    nest_.for_each({{loop.extent / plan_.lanes}, plan_.lanes}, [&](const Coordinates& at) {
      nest_.let(loop.counter, at[0] * plan_.lanes + ir::lane());
      body();
    });
  }

  /// The outer loops cancel out of the index, and what is left is often constant.
  Expr read_copy(size_t index, Coordinates at) const {
    const Copy& copy = plan_.copies[index];
    for (size_t axis = 0; axis < at.size(); ++axis)
      at[axis] = simplify(at[axis] - copy.box.first[axis], true, bounds_);
    return arrays_[index][ir::flatten(at, copy.strides)];
  }

  /// As the head's body sees a stage: through its innermost copy, if it has one.
  ir::StageReader reader() const {
    return [this](const te::Stage& stage, const Coordinates& at) {
      for (size_t index = plan_.copies.size(); index-- > 0;) {
        if (plan_.copies[index].source == &stage) return read_copy(index, at);
      }
      return memory_.is_inlined(stage) ? ir::stage_body(stage, at, reader()) : memory_.read(stage, at);
    };
  }

  /// In local memory, neighbouring threads take neighbouring vectors.
  void fill(size_t index) {
    const Copy& copy = plan_.copies[index];
    Shape shape;
    for (const int axis : copy.walk)
      shape.push_back(copy.box.extents[axis] / (axis == copy.walk.back() ? copy.lanes : 1));
    const auto copy_vector = [&](Coordinates place) {
      if (copy.lanes > 1) place.back() = place.back() * copy.lanes + ir::lane();
      Coordinates inside(place.size()), at(place.size());
      for (size_t position = 0; position < place.size(); ++position) {
        const int axis = copy.walk[position];
        inside[axis] = place[position];
        at[axis] = simplify(copy.box.first[axis], true, bounds_) + place[position];
      }
      const Expr value = copy.parent ? read_copy(*copy.parent, at) : memory_.read(*copy.source, at);
      nest_.loop(LoopKind::Vector, "lane", copy.lanes,
                 [&] { nest_.assign(arrays_[index], ir::flatten(inside, copy.strides), value); });
    };
    if (copy.space == te::Space::Private)
      return nest_.loops(kind_of_copy(copy.vectors()), shape, copy_vector);
    const int rounds = ir::ceil_div(copy.vectors(), plan_.thread_count);
    nest_.loop(kind_of_copy(rounds), rounds, [&](const Expr& round) {
      const Expr position = round * plan_.thread_count + ir::thread();
      nest_.when(position < static_cast<int>(copy.vectors()),
                 [&] { copy_vector(ir::unflatten(position, shape)); });
    });
  }

  void make_copies(size_t level, te::Space space) {
    std::vector<size_t> made;
    for (size_t index = 0; index < plan_.copies.size(); ++index) {
      const Copy& copy = plan_.copies[index];
      if (copy.level == level && copy.space == space)
        arrays_[made.emplace_back(index)] =
            nest_.allocate(ir::compute_type(copy.source->type.dtype), copy.elements, space);
    }
    for (const size_t index : made)
      in_threads(space == te::Space::Local || level < thread_level_, [&] { fill(index); });
  }

  /// What is inside `level` loops of the nest. The loop over threads starts after the last local copy; each
  /// statement before that gets one of its own.
  void with_copies(size_t level) {
    const Body rest = [&] {
      make_copies(level, te::Space::Private);
      with_totals(level);
    };
    Expr is_new;
    for (const Expr& test : plan_.step.new_term) is_new = is_new.defined() ? is_new && test : test;
    make_copies(level, te::Space::Local);
    in_threads(level == thread_level_,
               [&] { level == term_level_&& is_new.defined() ? nest_.when(is_new, rest) : rest(); });
  }

  void with_totals(size_t level) {
    const bool is_innermost = level == plan_.nest.size();
    if (is_innermost && !head_.reduces()) return write(ir::stage_body(head_, plan_.step.point, reader()));
    Coordinates place;
    for (const Loop& loop : plan_.tile) place.push_back(value_of(loop));
    const Expr index = ir::flatten(place, dense_strides(extents_of(plan_.tile)));
    if (is_innermost)
      return nest_.assign(totals_, index,
                          ir::stage_update(head_, totals_[index], plan_.step.point, reader()));
    const auto over_tile = [&](const Body& body) {
      in_threads(level < thread_level_, [&] { around(plan_.tile, body); });
    };
    if (level == plan_.reduction_level) {
      totals_ = nest_.allocate(ir::compute_type(head_.type.dtype), plan_.totals);
      over_tile([&] { nest_.assign(totals_, index, ir::identity(head_.reduction, head_.type.dtype)); });
    }
    around({&plan_.nest[level], 1}, [&] { with_copies(level + 1); });
    if (level == plan_.reduction_level) over_tile([&] { write(totals_[index]); });
  }

  /// Two CPU tasks may write the same value to one place. To a GPU's tools that is a race.
  void write(const Expr& value) {
    ir::Store element = memory_.finish(
        plan_.chain, {plan_.step.point.begin(), plan_.step.point.begin() + head_.type.rank()}, value);
    if (target_.is_gpu()) element.guards = plan_.step.new_element;
    nest_.store(element);
  }

  const KernelPlan& plan_;
  const te::Stage& head_;
  const Memory& memory_;
  const Target& target_;
  ir::LoopNest nest_;
  /// One for each copy.
  std::vector<ir::Array> arrays_;
  ir::Array totals_;
  Halide::Internal::Scope<Halide::Internal::Interval> bounds_;
  /// Where the loop over threads starts, and where a repeated term of the reduction is skipped. No barrier
  /// may be inside either.
  size_t thread_level_ = 0, term_level_ = 0;
};

}  // namespace

Step step_of(const te::Stage& stage, const te::LoopTree& tree) {
  const std::vector<Loop>& loops = tree.loops;
  for (const Loop& loop : loops) {
    if (loop.extent > INT32_MAX / 2)
      throw InputError("the loop \"{}\" has too many steps, over {}", loop.name, INT32_MAX / 2);
  }
  Step step;
  Coordinates values(loops.size());
  // Fusing what was split doubles an index each time.
  std::vector<int> counters(loops.size(), 1);
  for (const int loop : tree.order) values[loop] = value_of(loops[loop]);
  for (auto relation = tree.relations.rbegin(); relation != tree.relations.rend(); ++relation) {
    const auto [is_split, whole, outer, inner] = *relation;
    const int width = loops[inner].extent, extent = loops[whole].extent;
    if (!is_split) {
      const Coordinates parts = ir::unflatten(values[whole], {loops[outer].extent, width});
      values[outer] = parts[0];
      values[inner] = parts[1];
      counters[outer] = counters[inner] = counters[whole];
      continue;
    }
    counters[whole] = counters[outer] + counters[inner];
    if (counters[whole] > te::kMaxIndexSize)
      throw InputError("the loop \"{}\" is split and fused too often", loops[whole].name);
    const Expr start = ir::affine(values[outer], width);
    values[whole] = (extent % width == 0 ? start : Halide::min(start, extent - width)) + values[inner];
    if (extent % width != 0)
      (loops[whole].reduces ? step.new_term : step.new_element).push_back(values[whole] >= start);
  }
  step.point.assign(values.begin(), values.begin() + std::ssize(stage.axes) + std::ssize(stage.reduce_axes));
  return step;
}

ir::Kernel build_kernel(const KernelPlan& plan, const Memory& memory, const Target& target) {
  return KernelWriter(plan, memory, target).run();
}

}  // namespace tilewright::schedules::custom
