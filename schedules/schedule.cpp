#include "schedules/schedule.hpp"

#include "core/error.hpp"
#include "ir/definitions.hpp"
#include "ir/role.hpp"
#include "ir/winograd.hpp"
#include "schedules/common/attention.hpp"
#include "schedules/common/generic.hpp"
#include "schedules/common/procedures.hpp"
#include "schedules/cpu/expansion.hpp"
#include "schedules/libraries.hpp"

namespace tilewright::schedules {
namespace {

/// Below this many channels the transforms cost more than Winograd saves.
constexpr int kFewestWinogradChannels = 8;

/// What rules out every schedule of the target.
Refusal unmet_requirement(const Workload& workload, const Target& target) {
  const Graph& graph = workload.graph;
  for (const Node& node : graph.nodes()) {
    if (ir::role_of(graph, node) == ir::Role::Opaque)
      return fmt::format("it has no kernel for this {}", op_name(node.op));
  }
  const bool attends = ir::find_attention(graph).has_value();
  for (const Value& value : graph.values()) {
    if (target.is_gpu() && value.type.dtype == DType::Float64 && !target.device.has_extension("cl_khr_fp64"))
      return "the device lacks cl_khr_fp64";
    // Narrow weights are not stored as floats, nor are an attention's scores and all else that it works out
    // on its way.
    if (ir::narrow_constant(graph, static_cast<ValueId>(&value - graph.values().data()))) continue;
    if (attends && value.producer >= 0 && value.producer + 1 < std::ssize(graph.nodes())) continue;
    if (element_count(value.type.largest().shape) > kMostElements)
      return fmt::format("{} has over {} elements", to_string(value.type), kMostElements);
    if (target.is_gpu() && value.type.largest().bytes() > target.device.max_alloc) {
      return fmt::format("{} is larger than the device's largest buffer, {} bytes", to_string(value.type),
                         target.device.max_alloc);
    }
  }
  return {};
}

ScheduleLibrary library_of(Library library) {
  constexpr std::array kLibraries = {cpu_library,        cpu_library,  opencl_library,
                                     intel_gen9_library, mali_library, adreno_library};
  static_assert(kLibraries.size() == kLibraryNames.size());
  return kLibraries[static_cast<size_t>(library)]();
}

void add_contractions(const Problem& problem, Library library, Candidates& candidates) {
  const Target& target = problem.target();
  const bool has_bytes = ir::multiplies_bytes(problem.probe());
  const ir::Contraction contraction = has_bytes ? ir::in_bytes(problem.probe(), byte_step_of(target)).product
                                                : ir::as_contraction(problem.probe());
  const bool winograd =
      target.opt_level >= 3 && ir::suits_winograd(problem.probe()) &&
      std::min(contraction.depth.typical(), contraction.columns.typical()) >= kFewestWinogradChannels;
  // In half precision F(4,3) loses 1e-2 a layer.
  const int largest_tile =
      std::min(target.winograd_tile, uses_half(problem.workload().graph, target) ? 2 : 4);
  for (const ContractionTemplate& each : library_of(library).contractions) {
    if (const Refusal refusal = each.requirement({contraction, target})) {
      if (!refusal->empty())
        candidates.refusals.push_back(fmt::format("not {}, as {}", each.info.name, *refusal));
      continue;
    }
    if (has_bytes) {
      candidates.schedules.push_back(byte_schedule(problem, each));
      continue;
    }
    if (!contraction.lhs_rows &&
        (contraction.lhs_taps == 0 || contraction.columns.most() <= each.info.inlining_columns))
      candidates.schedules.push_back(direct_schedule(problem, each));
    if (contraction.lhs_taps > 0 || contraction.lhs_work > 0)
      candidates.schedules.push_back(apart_schedule(problem, each, library_of(library).default_window));
    if (std::optional<Schedule> held = held_schedule(problem, each))
      candidates.schedules.push_back(std::move(*held));
    for (int tile = 2; winograd && tile <= largest_tile; tile += 2)
      candidates.schedules.push_back(winograd_schedule(problem, each, tile));
  }
}

void withdraw_refused(const Workload& workload, const Target& target, Candidates& candidates) {
  if (target.refused_schedules.empty()) return;
  const auto refused = target.refused_schedules.find(workload_key(workload));
  if (refused == target.refused_schedules.end()) return;
  std::erase_if(candidates.schedules, [&](const Schedule& schedule) {
    if (!refused->second.contains(schedule.name)) return false;
    candidates.refusals.push_back(fmt::format("not {}, as the driver refused its kernel", schedule.name));
    return true;
  });
}

Candidates window_schedules(const Problem& problem, bool plain) {
  const Target& target = problem.target();
  const std::vector<Node>& nodes = problem.workload().graph.nodes();
  const auto pointwise = std::ranges::find_if(nodes, [&](const Node& node) {
    return &node != problem.probe().node && is_any_of<ops::Conv>(node.op);
  });
  if (pointwise == nodes.end())
    return {{plain ? window_schedule(problem, 1) : library_of(target.library).window(problem)}};
  if (target.is_gpu()) return {{}, {"it has no kernel for a 1x1 convolution with a depthwise one after it"}};
  return expansion_schedules(problem, *pointwise, cpu_library().contractions[0]);
}

Candidates candidates_for(const Workload& workload, const Target& target) {
  const Problem problem(workload, target);
  const auto [operands, anchor, form] = problem.probe();
  const bool plain = target.opt_level < 2;
  if (ir::role_of(workload.graph, workload.graph.nodes().back()) == ir::Role::Procedure)
    return {{procedure_schedule(problem)}};
  if (const std::optional<ir::AttentionNodes> nodes = ir::find_attention(workload.graph))
    return attention_schedules(problem, *nodes, library_of(target.library).contractions);
  if (anchor != nullptr && form == nullptr) return stage_schedules(problem);
  if (anchor == nullptr || form->kind == ir::FormKind::Map) return {{map_schedule(problem)}};
  if (form->kind == ir::FormKind::Rows) return {{row_schedule(problem)}};
  if (form->kind == ir::FormKind::Window) return window_schedules(problem, plain);
  if (plain) return {{plain_schedule(problem)}};
  Candidates candidates;
  add_contractions(problem, target.library, candidates);
  withdraw_refused(workload, target, candidates);
  if (candidates.schedules.empty() && target.is_gpu() && target.library != Library::OpenCl)
    add_contractions(problem, Library::OpenCl, candidates);
  return candidates;
}

}  // namespace

std::optional<ir::Form> library_form(const Graph& graph, const Node& node, const Target& target) {
  const te::Operator definition = ir::definition_of(graph, node);
  std::optional<ir::Form> form = ir::form_of(definition);
  return form && is_any_of<ops::Custom>(node.op) && !leaves_to_library(definition, form->kind, target)
             ? std::nullopt
             : form;
}

Sizes deciding_extents(const Workload& workload, const Target& target) {
  const Problem problem(workload, target);
  const auto [operands, anchor, form] = problem.probe();
  Sizes extents;
  if (ir::role_of(workload.graph, workload.graph.nodes().back()) == ir::Role::Procedure ||
      (anchor != nullptr && form == nullptr))
    return extents;
  if (const std::optional<ir::AttentionNodes> nodes = ir::find_attention(workload.graph)) {
    const ir::Attention a = ir::as_attention(*operands, *nodes);
    extents = {a.queries, a.keys, a.batches * a.queries};
  } else if (anchor == nullptr || form->kind == ir::FormKind::Map) {
    for (const ir::Map& map : ir::as_maps(problem.probe()))
      extents.insert(extents.end(), {map.columns, map.columns * map.rows});
  } else if (form->kind == ir::FormKind::Rows) {
    const ir::Rows rows = ir::as_rows(problem.probe());
    extents = {rows.length, rows.columns, rows.columns * rows.rows};
  } else if (form->kind == ir::FormKind::Window) {
    const ir::Window window = ir::as_window(problem.probe());
    extents = {window.channels, window.width, window.lines * window.width};
  } else {
    const ir::Contraction c = ir::as_contraction(problem.probe());
    extents = {c.rows, c.columns, c.depth, c.batches * c.rows};
  }
  std::erase_if(extents, std::mem_fn(&Size::is_fixed));
  return extents;
}

int most_joined_channels(const Target& target) {
  int most = 0;
  for (const ContractionTemplate& each : library_of(target.library).contractions)
    most = std::max(most, each.info.inlining_columns);
  return target.opt_level >= 3 ? most : 0;
}

Refusal local_memory_refusal(const Target& target, int64_t bytes) {
  // A driver may take a little for itself.
  constexpr int64_t kSlack = 64;
  if (bytes + kSlack <= target.device.local_mem_size) return {};
  return fmt::format("it needs {} bytes of local memory, and the device has {}", bytes + kSlack,
                     target.device.local_mem_size);
}

Candidates schedules_for(const Workload& workload, const Target& target) {
  if (const Refusal refusal = unmet_requirement(workload, target)) return {{}, {*refusal}};
  Candidates candidates = candidates_for(workload, target);
  withdraw_refused(workload, target, candidates);
  return candidates;
}

ir::Pipeline build(const Workload& workload, const Target& target, const Choice& choice) {
  const Candidates candidates = schedules_for(workload, target);
  if (const Schedule* schedule = candidates.find(choice.schedule)) return schedule->build(choice.config);
  throw InternalError("there is no schedule {}", choice.schedule);
}

}  // namespace tilewright::schedules
