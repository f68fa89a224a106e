#include "schedules/custom/library.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/error.hpp"
#include "schedules/common/generic.hpp"
#include "schedules/common/items.hpp"
#include "schedules/custom/listing.hpp"
#include "schedules/custom/statements.hpp"

namespace tilewright::schedules::custom {
namespace {

constexpr const char* kGenericName = "expression";
/// The generic template's knobs, with a dot that no user's knob has.
constexpr const char* kGenericPrefix = "generic.";
/// As for a workload's own tensors.
constexpr int64_t kMostElements = std::numeric_limits<int32_t>::max() / 4;
/// Heavier steps gain nothing from a register tile.
constexpr int64_t kHeaviestTiledStep = 100;

const te::Operator& operator_of(const Problem& problem) {
  return *std::get<ops::Custom>(problem.probe().anchor()->op).definition;
}

int64_t generic_knob(const Config& config, const char* name) {
  return config.at(std::string(kGenericPrefix) + name);
}

/// Each item takes a vector of the innermost axis, and in a reduction a few rows, which share their loads.
Loops generic_loops(const Chain& chain, const Target& target, const Config& config) {
  const te::Stage& stage = *chain.head;
  Loops loops(stage);
  std::vector<int> outer(stage.axes.size());
  std::iota(outer.begin(), outer.end(), 0);
  if (outer.empty()) return loops;
  std::vector<int> long_axes = outer;
  std::erase_if(long_axes, [&](int axis) { return loops[axis].extent == 1; });

  std::vector<int> inner(stage.reduce_axes.size());
  std::iota(inner.begin(), inner.end(), stage.axes.size());
  const auto take = [&](int axis, int64_t steps, LoopKind kind) {
    const auto [rest, taken] = loops.split(axis, steps);
    outer[axis] = rest;
    loops[taken].kind = kind;
    inner.push_back(taken);
  };
  if (long_axes.size() > 1 && stage.reduces() && chain.weight <= kHeaviestTiledStep)
    take(long_axes.end()[-2], generic_knob(config, "rows"), LoopKind::Unrolled);
  if (!long_axes.empty()) {
    const int lanes = static_cast<int>(generic_knob(config, "lanes"));
    take(long_axes.back(), fitting_lanes(lanes, loops[long_axes.back()].extent), LoopKind::Vector);
  }
  std::vector<int> order = outer;
  order.insert(order.end(), inner.begin(), inner.end());
  loops.reorder(order);

  const int items =
      std::accumulate(outer.begin() + 1, outer.end(), outer[0], std::bind_front(&Loops::fuse, &loops));
  int64_t grain = generic_knob(config, "grain");
  if (!target.uses_opencl()) {
    const double length = stage.points() / static_cast<double>(element_count(stage.type.shape));
    grain = std::max<int64_t>(1, grain / static_cast<int64_t>(length));
  }
  // Blocks of even size repeat the fewest items.
  const int extent = loops[items].extent;
  const auto [block, item] =
      loops.split(items, target.uses_opencl() ? grain : ir::ceil_div(extent, ir::ceil_div(extent, grain)));
  loops[block].kind = LoopKind::Block;
  if (target.uses_opencl()) loops[item].kind = LoopKind::Thread;
  return loops;
}

Loops own_loops(const te::Stage& stage, const std::vector<te::Directive>& directives, const Config& config) {
  Loops loops(stage);
  for (const auto& [action, position, source, on, amount, staging] : directives) {
    switch (action) {
      case te::Action::Split: loops.split(on[0], amount.value(config)); break;
      case te::Action::Fuse: loops.fuse(on[0], on[1]); break;
      case te::Action::Reorder: loops.reorder(on); break;
      case te::Action::Vectorize: loops[on[0]].kind = LoopKind::Vector; break;
      case te::Action::Unroll: loops[on[0]].kind = LoopKind::Unrolled; break;
      case te::Action::Block: loops[on[0]].kind = LoopKind::Block; break;
      case te::Action::Thread: loops[on[0]].kind = LoopKind::Thread; break;
      default: break;
    }
  }
  return loops;
}

/// An operator under one schedule, which has no directives if it is the generic one.
class Recipe {
 public:
  Recipe(const Problem& problem, const te::Schedule* own)
      : problem_(problem),
        op_(operator_of(problem)),
        directives_(own != nullptr ? own->directives() : std::span<const te::Directive>()),
        partition_(partition(op_, directives_)) {}

  /// Plans each kernel in turn, and hands it to `use`.
  template <typename Use>
  void plan(ir::Operands& operands, const Config& config, const Use& use) const {
    const Memory memory(operands, op_, partition_);
    const Target& target = problem_.target();
    for (const Chain& chain : partition_.chains) {
      const std::vector<te::Directive> own = directives_of(chain);
      try {
        const Loops loops =
            own.empty() ? generic_loops(chain, target, config) : own_loops(*chain.head, own, config);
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

  /// Adds the knobs of the stages that have no directives.
  void add_generic_knobs(std::vector<Knob>& knobs, Config& defaults) const {
    int64_t elements = 0;
    int64_t columns = 1;
    int64_t bytes = 4;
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
    const Spread spread = default_spread(target, static_cast<int>(bytes), elements);
    std::vector<Knob> generic =
        spread_knobs(kGenericPrefix, target, static_cast<int>(bytes), static_cast<int>(columns));
    generic.push_back(knob_up_to(std::string(kGenericPrefix) + "rows", {1, 2, 4, 8}, reduces ? columns : 1));
    // A small kernel needs its threads more than a register tile.
    const bool tiles =
        target.opt_level >= 2 && (!target.uses_opencl() || elements >= target.device.compute_units * 4096);
    defaults.merge(nearest_config(generic, {spread.lanes, spread.grain, tiles ? 4 : 1}));
    knobs.insert(knobs.end(), generic.begin(), generic.end());
  }

  /// What rules out the target, whatever the config.
  Refusal unmet_requirement() const {
    const Target& target = problem_.target();
    for (const te::StageRef& stage : op_.stages()) {
      if (element_count(stage->type.shape) > kMostElements)
        return fmt::format("stage \"{}\" has over {} elements", stage->name, kMostElements);
      if (!target.uses_opencl() || !stage->body) continue;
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
  const te::Operator& op_;
  std::span<const te::Directive> directives_;
  Partition partition_;
};

/// The operator's schedules for the target's library, or else for OpenCL as a whole.
std::vector<const te::Schedule*> own_schedules(const te::Operator& op, const Target& target) {
  std::vector<const te::Schedule*> own;
  for (const Library library : {target.library, target.uses_opencl() ? Library::OpenCl : Library::Cpu}) {
    if (target.opt_level < 2 || !own.empty()) break;
    for (const te::Schedule& schedule : op.schedules()) {
      if (schedule.target() == to_string(library)) own.push_back(&schedule);
    }
  }
  return own;
}

/// The user's defaults may be for a larger device. Lowers the knobs in turn until the config fits, and gives
/// the defaults back if it never does.
Config fitted(const Recipe& recipe, const std::vector<Knob>& knobs, const Config& defaults) {
  Config config = defaults;
  if (!recipe.refusal(config)) return config;
  for (bool lowered = true; std::exchange(lowered, false);) {
    for (const Knob& knob : knobs) {
      const auto place = std::ranges::find(knob.values, config.at(knob.name));
      if (place == knob.values.begin()) continue;
      config[knob.name] = place[-1];
      if (!recipe.refusal(config)) return config;
      lowered = true;
    }
  }
  return defaults;
}

Schedule make_schedule(const Problem& problem, const std::shared_ptr<const Recipe>& recipe,
                       const te::Schedule* own) {
  const Target& target = problem.target();
  Schedule schedule{.name = kGenericName,
                    .library = target.uses_opencl() ? Library::OpenCl : Library::Cpu,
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
  recipe->add_generic_knobs(schedule.knobs, defaults);
  schedule.default_config = [config = fitted(*recipe, schedule.knobs, defaults)] { return config; };
  schedule.refusal = [recipe](const Config& config) { return recipe->refusal(config); };
  schedule.build = problem.builder([recipe, &target](ir::Operands& operands, const Config& config) {
    Kernels kernels;
    recipe->plan(operands, config, [&](const KernelPlan& plan, const Memory& memory) {
      kernels.push_back(build_kernel(plan, memory, target));
    });
    return kernels;
  });
  return schedule;
}

}  // namespace

Offers offers(const Problem& problem) {
  const te::Operator& op = operator_of(problem);
  std::vector<const te::Schedule*> own = own_schedules(op, problem.target());
  if (own.empty()) own = {nullptr};
  Offers result;
  for (const te::Schedule* source : own) {
    const auto recipe = std::make_shared<const Recipe>(problem, source);
    if (const Refusal refusal = recipe->unmet_requirement()) return {{}, {*refusal}};
    result.schedules.push_back(make_schedule(problem, recipe, source));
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
  const std::vector<const te::Schedule*> own = own_schedules(operator_of(problem), target);
  const auto chosen = std::ranges::find(own, choice.schedule, &te::Schedule::name);
  return Recipe(problem, chosen == own.end() ? nullptr : *chosen).listing(choice.config);
}

}  // namespace tilewright::schedules::custom
