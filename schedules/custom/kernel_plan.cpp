#include "schedules/custom/kernel_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "ops/limits.hpp"

namespace tilewright::schedules::custom {
namespace {

using namespace Halide::Internal;

/// These keep a kernel's compilation to seconds.
constexpr int64_t kMostUnrolledSteps = 1024;
constexpr int64_t kMostUnrolledOperations = 40'000;
/// The rest of a task's stack is for spilled registers.
constexpr int64_t kMostStackBytes = kNativeStackBytes - (32 << 10);
/// OpenCL on a CPU keeps a whole group's private memory on one stack.
constexpr int64_t kMostGroupBytes = 512 << 10;
constexpr int64_t kMostPrivateBytes = 2048;

/// The widest vector that divides `extent`. Local memory is aligned to 32 bytes, and 64-bit elements of any
/// stage may lie there.
int64_t lanes_within(const Context& context, int64_t extent, int64_t most) {
  const bool is_wide = std::ranges::any_of(
      context.op.stages(), [](const te::StageRef& stage) { return size_of(stage->type.dtype) == 8; });
  int64_t lanes = context.target.is_gpu() ? (is_wide ? 4 : 8) : 64;
  while (lanes > most || extent % lanes != 0) lanes /= 2;
  return lanes;
}

/// A box inside `limit` that holds all of `reads`, as the counters in `varying` run. An axis that is hard to
/// follow is taken whole.
Box footprint(const std::vector<ir::Coordinates>& reads, const Scope<Interval>& varying, const Shape& shape,
              Box box) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Interval all = Interval::nothing();
    for (const ir::Coordinates& read : reads) {
      // A box that is moved inside the tensor holds the clamped indices as well.
      Expr index = read[axis];
      if (const auto* clamp = index.as<Max>(); clamp != nullptr && is_const_zero(clamp->b))
        index = Expr(clamp->a);
      if (const auto* clamp = index.as<Min>(); clamp != nullptr && is_const(clamp->b, shape[axis] - 1))
        index = Expr(clamp->a);
      all.include(bounds_of_expr_in_scope(index, varying));
    }
    if (!all.is_bounded()) continue;
    const Expr gap =
        simplify(substitute_in_all_lets(bound_correlated_differences(simplify(all.max - all.min))));
    const std::optional<int64_t> width = as_const_int(find_constant_bound(gap, Direction::Upper));
    if (!width || *width + 1 >= box.extents[axis]) continue;
    const int room = static_cast<int>(box.extents[axis] - *width - 1);
    box.extents[axis] = *width + 1;
    box.first[axis] += Halide::clamp(substitute_in_all_lets(simplify(all.min)) - box.first[axis], 0, room);
  }
  return box;
}

class Planner {
 public:
  Planner(const Context& context, const Chain& chain, const te::LoopTree& loops)
      : context_(context), loops_(loops), plan_{chain, step_of(*chain.head, loops)} {}

  KernelPlan run(const std::vector<te::Directive>& directives) {
    sort_loops();
    for (const te::Space space : {te::Space::Local, te::Space::Private}) {
      for (const te::Directive& directive : directives) {
        if (directive.action == te::Action::Stage && directive.staging.space == space) add_copy(directive);
      }
    }
    if (!plan_.copies.empty()) size_copies();
    for (const te::Directive& directive : directives) {
      if (directive.action == te::Action::Prefetch) add_prefetch(directive);
    }
    check_unrolling();
    check_memory();
    return plan_;
  }

 private:
  int64_t steps_of(LoopKind kind) const {
    int64_t steps = 1;
    for (const Loop& loop : loops_.loops)
      steps = std::min(steps * (loop.kind == kind ? loop.extent : 1), kMaxTensorElements + 1);
    return steps;
  }

  void sort_loops() {
    const int64_t blocks = steps_of(LoopKind::Block);
    const int64_t threads = steps_of(LoopKind::Thread);
    if (context_.target.is_gpu() && threads > largest_group(context_.target.device)) {
      throw InputError("its work-group has {} threads, and the device allows {}", threads,
                       largest_group(context_.target.device));
    }
    if (blocks * threads > kMaxTensorElements) throw InputError("it has over {} threads", kMaxTensorElements);
    plan_.thread_count = static_cast<int>(threads);
    for (const int index : loops_.order) {
      const Loop& loop = loops_.loops[index];
      (loop.kind == LoopKind::Block ? plan_.blocks
                                    : (loop.kind == LoopKind::Thread ? plan_.threads : plan_.nest))
          .push_back(loop);
      if (loop.kind == LoopKind::Vector)
        plan_.lanes = static_cast<int>(lanes_within(context_, loop.extent, loop.extent));
    }
    const auto outermost = std::ranges::find_if(plan_.nest, &Loop::reduces);
    plan_.reduction_level = outermost - plan_.nest.begin();
    std::remove_copy_if(outermost, plan_.nest.end(), std::back_inserter(plan_.tile),
                        std::mem_fn(&Loop::reduces));
    for (const Loop& loop : plan_.tile)
      plan_.totals = std::min(plan_.totals * loop.extent, kMaxTensorElements);
  }

  size_t level_inside(int loop) const {
    const auto end = std::ranges::find(loops_.order, loop) + 1;
    return std::count_if(loops_.order.begin(), end,
                         [&](int outer) { return loops_.loops[outer].kind < LoopKind::Block; });
  }

  void add_copy(const te::Directive& directive) {
    Copy copy{context_.op.stages()[directive.source].get(), directive.staging.space,
              level_inside(directive.loops[0])};
    copy.walk.resize(copy.source->type.rank());
    std::iota(copy.walk.begin(), copy.walk.end(), 0);
    if (const auto local = std::ranges::find(plan_.copies, copy.source, &Copy::source);
        local != plan_.copies.end()) {
      copy.parent = local - plan_.copies.begin();
      copy.walk = local->order;
    }
    copy.order = directive.staging.order.empty() ? copy.walk : directive.staging.order;
    plan_.copies.push_back(copy);
    stagings_.push_back(directive.staging);
  }

  /// Where the head's body reads the tensors that it stages.
  std::map<const te::Stage*, std::vector<ir::Coordinates>> find_reads() const {
    std::map<const te::Stage*, std::vector<ir::Coordinates>> reads;
    const ir::StageReader record = [&](const te::Stage& stage, const ir::Coordinates& at) {
      if (std::ranges::count(plan_.copies, &stage, &Copy::source) > 0) {
        reads[&stage].push_back(at);
      } else if (context_.memory.is_inlined(stage)) {
        return ir::stage_body(stage, at, record);
      }
      return context_.memory.read(stage, at);
    };
    ir::stage_body(*plan_.chain.head, plan_.step.point, record);
    return reads;
  }

  void size_copies() {
    const auto reads = find_reads();
    for (size_t index = 0; index < plan_.copies.size(); ++index) {
      Copy& copy = plan_.copies[index];
      if (!reads.contains(copy.source)) {
        throw InputError(
            "it reads \"{}\" only through a stage that is staged or not inlined, so it cannot stage it",
            copy.source->name);
      }
      Scope<Interval> varying;
      for (const Loop& loop : std::span(plan_.nest).subspan(copy.level))
        varying.push(loop.counter, {0, loop.extent - 1});
      for (const Loop& loop : plan_.threads) {
        if (copy.space == te::Space::Local) varying.push(loop.counter, {0, loop.extent - 1});
      }
      const Shape& shape = copy.source->type.shape;
      copy.box = footprint(
          reads.at(copy.source), varying, shape,
          copy.parent ? plan_.copies[*copy.parent].box : Box{ir::Coordinates(shape.size(), 0), shape});
      lay_out(copy, stagings_[index]);
    }
  }

  void lay_out(Copy& copy, const te::Staging& staging) const {
    if (copy.order.empty()) return;
    copy.strides.resize(copy.order.size());
    for (auto axis = copy.order.rbegin(); axis != copy.order.rend(); ++axis) {
      copy.strides[*axis] = copy.elements;
      copy.elements *= copy.box.extents[*axis];
      if (axis == copy.order.rbegin()) copy.elements += staging.padding.value(context_.config);
    }
    copy.lanes = static_cast<int>(
        lanes_within(context_, copy.box.extents[copy.walk.back()], staging.vector.value(context_.config)));
  }

  /// The pass that prefetches takes one serial loop that first fills all of the local memory, with unrolled
  /// stores, and then reads it.
  void add_prefetch(const te::Directive& directive) {
    const int64_t copies = directive.amount.value(context_.config);
    if (copies == 0) return;
    const Loop& loop = loops_.loops[directive.loops[0]];
    const size_t level = level_inside(directive.loops[0]);
    const auto refusal = [&](const std::string& why) {
      return InputError("the loop \"{}\" cannot prefetch, as {}", loop.name, why);
    };
    if (!loop.reduces || loop.kind != LoopKind::Serial)
      throw refusal("it is not a plain loop of a reduction");
    if (std::ranges::count(plan_.copies, te::Space::Local, &Copy::space) == 0)
      throw refusal("nothing is staged in local memory");
    for (const Loop& outer : std::span(plan_.nest).first(level - 1)) {
      if (outer.extent > 1) throw refusal(fmt::format("\"{}\" is outside it and not bound", outer.name));
    }
    for (const Copy& copy : plan_.copies) {
      if (copy.space == te::Space::Local ? copy.level != level : copy.level == level)
        throw refusal("all local copies, and no private one, must be made at it");
      if (copy.space == te::Space::Local &&
          copy.vectors() > int64_t{kLongestUnrolledCopy} * plan_.thread_count)
        throw refusal(fmt::format("each thread would hold over {} loads of \"{}\"", kLongestUnrolledCopy,
                                  copy.source->name));
    }
    if (plan_.thread_count > 1 && loop.extent > 1)
      plan_.prefetch = copies == 1 ? ir::Prefetch::Registers : ir::Prefetch::DoubleBuffer;
  }

  void check_unrolling() const {
    const int64_t steps = steps_of(LoopKind::Unrolled) * (steps_of(LoopKind::Vector) / plan_.lanes);
    if (steps > kMostUnrolledSteps)
      throw InputError("it unrolls {} steps, and the limit is {}", steps, kMostUnrolledSteps);
    int64_t operations = steps * plan_.chain.weight;
    for (const Copy& copy : plan_.copies) {
      int64_t stores = copy.vectors() / (copy.space == te::Space::Local ? plan_.thread_count : 1);
      if (stores > kLongestUnrolledCopy) stores = 1;
      for (const Loop& loop : std::span(plan_.nest).first(copy.level))
        stores *= loop.kind == LoopKind::Unrolled ? loop.extent : 1;
      operations += stores * (copy.source->body ? std::ssize(te::nodes_of(copy.source->body)) : 8);
    }
    if (steps > 1 && operations > kMostUnrolledOperations)
      throw InputError("it unrolls to {} operations, and the limit is {}", operations,
                       kMostUnrolledOperations);
  }

  void check_memory() const {
    int64_t own = plan_.totals * std::max<int64_t>(size_of(plan_.chain.head->type.dtype), 4);
    int64_t local = 0;
    for (const Copy& copy : plan_.copies) {
      const int64_t bytes = (copy.elements + 3) / 4 * 4 * size_of(te::computed_as(copy.source->type.dtype));
      if (copy.space == te::Space::Private) own += bytes;
      if (copy.space == te::Space::Local)
        local += (bytes * (plan_.prefetch == ir::Prefetch::DoubleBuffer ? 2 : 1) + 31) / 32 * 32;
    }
    const Target& target = context_.target;
    if (const Refusal refusal = local > 0 ? local_memory_refusal(target, local) : Refusal{})
      throw InputError("{}", *refusal);
    const int64_t limit =
        target.is_gpu() ? std::min(kMostPrivateBytes, kMostGroupBytes / plan_.thread_count) : kMostStackBytes;
    if (own > limit) {
      throw InputError("its totals and private copies take {} bytes a thread, and the limit is {}", own,
                       limit);
    }
  }

  const Context& context_;
  const te::LoopTree& loops_;
  KernelPlan plan_;
  std::vector<te::Staging> stagings_;
};

Expr dense_address(const te::Stage& stage, const ir::Coordinates& at) {
  return ir::flatten(at, dense_strides(stage.type.shape));
}

}  // namespace

Memory::Memory(ir::Operands& operands, const te::Operator& op, const Partition& partition)
    : operands_(operands),
      partition_(partition),
      read_input_(operands.reader(*operands.anchor(), op.inputs())) {
  for (const Chain& chain : partition.chains) {
    const te::Stage& stage = chain.stored();
    if (&stage != op.output().get())
      scratch_[&stage] = operands.add_scratch(stage.type.dtype, element_count(stage.type.shape));
  }
}

Expr Memory::read(const te::Stage& stage, const ir::Coordinates& at) const {
  if (!stage.body) return read_input_(stage, at);
  if (is_inlined(stage)) return ir::stage_body(stage, at, std::bind_front(&Memory::read, this));
  return operands_.load(scratch_.at(&stage), dense_address(stage, at));
}

ir::Store Memory::finish(const Chain& chain, const ir::Coordinates& at, Expr value) const {
  const te::Stage* last = chain.head;
  for (const te::Stage* next : chain.epilogue) {
    value = ir::stage_body(*next, at, [&](const te::Stage& stage, const ir::Coordinates& place) {
      return &stage == last ? value : read(stage, place);
    });
    last = next;
  }
  if (!scratch_.contains(last)) return operands_.finish(at, value);
  return operands_.store(scratch_.at(last), dense_address(*last, at), value);
}

KernelPlan plan_kernel(const Context& context, const Chain& chain, const te::LoopTree& loops,
                       const std::vector<te::Directive>& directives) {
  return Planner(context, chain, loops).run(directives);
}

std::string describe(const KernelPlan& plan) {
  const te::Stage& head = *plan.chain.head;
  std::string text = fmt::format("kernel {}:\n", plan.chain.stored().name);
  size_t depth = 1;
  const auto line = [&](const std::string& words) { text += std::string(2 * depth, ' ') + words + '\n'; };
  const auto open = [&](const Loop& loop) {
    constexpr std::array kWords = {"for", "unrolled", "vector", "block", "thread"};
    line(fmt::format("{} {} in {}:", kWords[static_cast<size_t>(loop.kind)], loop.name, loop.extent));
    ++depth;
  };
  std::ranges::for_each(plan.blocks, open);
  std::ranges::for_each(plan.threads, open);
  for (size_t level = 0;; ++level) {
    for (const Copy& copy : plan.copies) {
      if (copy.level != level) continue;
      const bool is_local = copy.space == te::Space::Local;
      line(fmt::format("{} copy of {}: {}{}", is_local ? "local" : "private", copy.source->name,
                       to_string(copy.box.extents),
                       is_local && plan.prefetch != ir::Prefetch::None ? ", prefetched" : ""));
    }
    if (level == plan.nest.size()) break;
    if (level == plan.reduction_level) line(fmt::format("private totals of {}: {}", head.name, plan.totals));
    open(plan.nest[level]);
  }
  line(fmt::format("{} {}", head.reduces() ? "update" : "compute", head.name));
  depth -= plan.nest.size() - plan.reduction_level;
  for (const te::Stage* stage : plan.chain.epilogue) line("compute " + stage->name);
  line("store " + plan.chain.stored().name);
  return text;
}

}  // namespace tilewright::schedules::custom
