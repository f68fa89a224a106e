// The schedules of an operator that runs stage by stage: by its user's directives, or by the generic
// template.
#include <sstream>

#include "core/error.hpp"
#include "ir/definitions.hpp"
#include "schedules/custom/kernel_plan.hpp"
#include "schedules/libraries.hpp"

namespace tilewright::schedules {
namespace {

using namespace custom;

/// Heavier steps gain nothing from a register tile.
constexpr int64_t kHeaviestTiledStep = 100;

/// Each item takes a vector of the innermost axis, and in a reduction a few rows, which share their loads.
te::LoopTree generic_loops(const Chain& chain, const Target& target, const Spread& spread) {
  using enum te::Action;
  const te::Stage& stage = *chain.head;
  te::LoopTree tree(stage);
  const auto first_reduced = tree.order.begin() + std::ssize(stage.axes);
  std::vector<int> outer(tree.order.begin(), first_reduced), inner(first_reduced, tree.order.end()),
      long_axes = outer;
  if (outer.empty()) return tree;
  std::erase_if(long_axes, [&](int axis) { return tree.loops[axis].extent == 1; });
  const auto take = [&](int axis, int64_t steps, te::Action mark) {
    outer[axis] = inner.emplace_back(tree.apply(Split, {axis}, steps)) - 1;
    tree.apply(mark, {inner.back()});
  };
  if (long_axes.size() > 1 && stage.reduces() && chain.weight <= kHeaviestTiledStep)
    take(long_axes.end()[-2], spread.run, Unroll);
  if (!long_axes.empty())
    take(long_axes.back(), fitting_lanes(spread.lanes, tree.loops[long_axes.back()].extent), Vectorize);
  inner.insert(inner.begin(), outer.begin(), outer.end());
  tree.apply(Reorder, inner);

  int items = outer[0];
  for (const int next : std::span(outer).subspan(1)) items = tree.apply(Fuse, {items, next});
  // A task's grain counts the steps of the reduction. Blocks of even size repeat the fewest items.
  const int64_t task =
      even_block(tree.loops[items].extent,
                 std::max(1, spread.grain / std::max(1, ir::points_of(stage.reduce_axes).typical())));
  const int item = tree.apply(Split, {items}, target.is_gpu() ? spread.grain : task);
  tree.apply(Block, {item - 1});
  if (target.is_gpu()) tree.apply(Thread, {item});
  return tree;
}

te::Operator definition_of(const Problem& problem) {
  return ir::definition_of(problem.workload().graph, *problem.probe().node);
}

/// An operator under one schedule, which has no directives if it is the generic one.
class ScheduledOperator {
 public:
  ScheduledOperator(const Problem& problem, const te::Schedule* own)
      : problem_(problem),
        op_(definition_of(problem)),
        directives_(own != nullptr ? own->directives() : std::vector<te::Directive>()),
        partition_(partition(op_, directives_)) {
    choose_generic_space();
  }

  /// The knobs of the stages that have no directives, and their defaults.
  Space<Spread> generic;
  Spread initial;

  /// Plans each kernel in turn, and hands it to `use`.
  template <typename Use>
  void plan(ir::Operands& operands, const Config& config, const Use& use) const {
    const Memory memory(operands, op_, partition_);
    const Target& target = problem_.target();
    for (const Chain& chain : partition_.chains) {
      const std::vector<te::Directive> own = directives_of(chain);
      try {
        te::LoopTree loops =
            own.empty() ? generic_loops(chain, target, generic.read(config)) : te::LoopTree(*chain.head);
        for (const te::Directive& each : own) loops.apply(each.action, each.loops, each.amount.value(config));
        use(plan_kernel({op_, target, memory, config}, chain, loops, own), memory);
      } catch (const InputError& error) {
        throw InputError("stage \"{}\": {}", chain.head->name, error.what());
      }
    }
  }

  std::string listing(const Config& config) const {
    ir::Operands operands(problem_.workload(), {});
    std::string text;
    plan(operands, config, [&](const KernelPlan& kernel, const Memory&) { text += describe(kernel); });
    return text;
  }

  Refusal refusal(const Config& config) const {
    try {
      listing(config);
      return {};
    } catch (const InputError& error) {
      return error.what();
    }
  }

  void choose_generic_space() {
    int64_t elements = 0, columns = 1, bytes = 4;
    bool reduces = false;
    for (const Chain& chain : partition_.chains) {
      if (!directives_of(chain).empty()) continue;
      const TensorType& type = chain.head->type;
      elements = std::max(elements, element_count(type.shape));
      for (const int64_t extent : type.shape) columns = std::max(columns, extent);
      bytes = std::max(bytes, size_of(type.dtype));
      reduces |= chain.head->reduces();
    }
    if (elements == 0) return;
    const Target& target = problem_.target();
    // No user's knob has a dot.
    generic = spread_space("generic.", target, static_cast<int>(bytes), static_cast<int>(columns))
                  .with({{"generic.rows", &Spread::run, up_to({1, 2, 4, 8}, reduces ? columns : 1)}});
    initial = default_spread(target, static_cast<int>(bytes), elements);
    // A small kernel needs its threads more than a register tile.
    if (target.opt_level >= 2 && (!target.is_gpu() || elements >= target.device.compute_units * 4096))
      initial.run = 4;
    initial = generic.nearest(initial);
  }

  /// What rules out the target, whatever the config.
  Refusal unmet_requirement() const {
    const Target& target = problem_.target();
    for (const te::StageRef& stage : op_.stages()) {
      if (element_count(stage->type.shape) > kMostElements)
        return fmt::format("stage \"{}\" has over {} elements", stage->name, kMostElements);
      if (!target.is_gpu() || !stage->body) continue;
      if (!partition_.inlined.contains(stage.get()) && stage->type.bytes() > target.device.max_alloc)
        return fmt::format("stage \"{}\" is larger than the device's largest buffer", stage->name);
      if (!target.device.has_extension("cl_khr_fp64") &&
          std::ranges::count(te::nodes_of(stage->body), DType::Float64, &te::Node::dtype) > 0) {
        return "the device lacks cl_khr_fp64";
      }
    }
    return {};
  }

 private:
  std::vector<te::Directive> directives_of(const Chain& chain) const {
    std::vector<te::Directive> own;
    std::ranges::copy_if(directives_, std::back_inserter(own), [&](const te::Directive& directive) {
      return op_.stages()[directive.stage].get() == chain.head && !directive.loops.empty();
    });
    return own;
  }

  Problem problem_;
  te::Operator op_;
  std::vector<te::Directive> directives_;
  Partition partition_;
};

/// The operator's schedules for the target's library, or else for OpenCL as a whole.
std::vector<const te::Schedule*> own_schedules(const te::Operator& op, const Target& target) {
  std::vector<const te::Schedule*> own;
  for (const Library library : {target.library, target.is_gpu() ? Library::OpenCl : Library::Cpu}) {
    if (target.opt_level < 2 || !own.empty()) break;
    for (const te::Schedule& schedule : op.schedules()) {
      if (schedule.target() == to_string(library)) own.push_back(&schedule);
    }
  }
  return own;
}

/// The user's defaults may be for a larger device. Lowers the knobs in turn until the config fits, and gives
/// the defaults back if it never does.
Config fitted(const ScheduledOperator& scheduled, const std::vector<Knob>& knobs, const Config& defaults) {
  Config config = defaults;
  if (!scheduled.refusal(config)) return config;
  for (bool lowered = true; std::exchange(lowered, false);) {
    for (const Knob& knob : knobs) {
      const auto place = std::ranges::find(knob.values, config.at(knob.name));
      if (place == knob.values.begin()) continue;
      config[knob.name] = place[-1];
      if (!scheduled.refusal(config)) return config;
      lowered = true;
    }
  }
  return defaults;
}

Schedule make_schedule(const Problem& problem, const std::shared_ptr<const ScheduledOperator>& scheduled,
                       const te::Schedule* own) {
  const Target& target = problem.target();
  Schedule schedule{.name = "expression",
                    .library = target.is_gpu() ? Library::OpenCl : Library::Cpu,
                    .summary = "the generic template for a user's operator"};
  Config defaults;
  if (own != nullptr) {
    schedule.name = own->name();
    schedule.summary = "the operator's own schedule";
    if (own->target() == to_string(target.library)) schedule.library = target.library;
    for (const te::Knob& knob : own->knobs()) {
      schedule.knobs.push_back({knob.name, knob.values});
      defaults[knob.name] = knob.initial;
    }
  }
  scheduled->generic.append_to(schedule.knobs);
  defaults.merge(scheduled->generic.write(scheduled->initial));
  schedule.default_config = [config = fitted(*scheduled, schedule.knobs, defaults)] { return config; };
  schedule.refusal = [scheduled](const Config& config) { return scheduled->refusal(config); };
  schedule.build = problem.builder([scheduled, &target](const ir::Instance& instance, const Config& config) {
    Kernels kernels;
    scheduled->plan(*instance.operands, config, [&](const KernelPlan& plan, const Memory& memory) {
      kernels.push_back(build_kernel(plan, memory, target));
    });
    return kernels;
  });
  return schedule;
}

}  // namespace

bool leaves_to_library(const te::Operator& op, ir::FormKind form, const Target& target) {
  return target.opt_level >= 2 && own_schedules(op, target).empty() &&
         (form == ir::FormKind::Rows || partition(op, {}).chains.size() == 1);
}

Candidates stage_schedules(const Problem& problem) {
  const te::Operator op = definition_of(problem);
  std::vector<const te::Schedule*> own = own_schedules(op, problem.target());
  if (own.empty()) own = {nullptr};
  Candidates result;
  for (const te::Schedule* source : own) {
    const auto scheduled = std::make_shared<const ScheduledOperator>(problem, source);
    if (const Refusal refusal = scheduled->unmet_requirement()) return {{}, {*refusal}};
    result.schedules.push_back(make_schedule(problem, scheduled, source));
  }
  const auto refusal = [](const Schedule& schedule) { return schedule.refusal(schedule.default_config()); };
  if (own[0] != nullptr && std::ranges::all_of(result.schedules, [&](const Schedule& schedule) {
        return refusal(schedule).has_value();
      })) {
    throw InputError("operator \"{}\", schedule \"{}\" for {}: {}", op.name(), own[0]->name(),
                     own[0]->target(), refusal(result.schedules[0]).value_or(""));
  }
  return result;
}

std::string list_loops(const Workload& workload, const Target& target, const Choice& choice) {
  const Problem problem(workload, target);
  const te::Operator op = definition_of(problem);
  if (problem.probe().form != nullptr) {
    std::ostringstream text;
    for (const ir::Kernel& kernel : build(workload, target, choice).kernels)
      text << "kernel " << op.output()->name << ", by the schedule " << choice.schedule << ":\n"
           << simplify(kernel.body);
    return text.str();
  }
  const std::vector<const te::Schedule*> own = own_schedules(op, target);
  const auto chosen = std::ranges::find(own, choice.schedule, &te::Schedule::name);
  return ScheduledOperator(problem, chosen == own.end() ? nullptr : *chosen).listing(choice.config);
}

}  // namespace tilewright::schedules
