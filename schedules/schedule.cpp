#include "schedules/schedule.hpp"

#include <fmt/core.h>

#include <limits>

#include "ir/role.hpp"
#include "ir/winograd.hpp"
#include "schedules/adreno/library.hpp"
#include "schedules/common/generic.hpp"
#include "schedules/cpu/gemm.hpp"
#include "schedules/custom/library.hpp"
#include "schedules/intel_gen9/library.hpp"
#include "schedules/mali/library.hpp"
#include "schedules/opencl/direct.hpp"
#include "schedules/opencl/staged.hpp"

namespace tilewright::schedules {
namespace {

/// Addresses are int32, and packing and Winograd's scratch are up to four times the tensors that they stand
/// for.
constexpr int64_t kMostElements = std::numeric_limits<int32_t>::max() / 4;
/// Below this many channels the transforms cost more than Winograd saves.
constexpr int kFewestWinogradChannels = 8;

/// What rules out every schedule of the target.
Refusal unmet_requirement(const Workload& workload, const Target& target) {
  const Graph& graph = workload.graph;
  for (const Node& node : graph.nodes()) {
    if (ir::role_of(graph, node) == ir::Role::Opaque)
      return fmt::format("it has no kernel for this {}", op_name(node.op));
  }
  for (const Value& value : graph.values()) {
    if (element_count(value.type.shape) > kMostElements)
      return fmt::format("{} has over {} elements", to_string(value.type), kMostElements);
    if (!target.uses_opencl()) continue;
    if (value.type.dtype == DType::Float64 && !target.device.has_extension("cl_khr_fp64"))
      return "the device lacks cl_khr_fp64";
    if (value.type.bytes() > target.device.max_alloc) {
      return fmt::format("{} is larger than the device's largest buffer, {} bytes", to_string(value.type),
                         target.device.max_alloc);
    }
  }
  return {};
}

ScheduleLibrary library_of(Library library) {
  switch (library) {
    case Library::Cpu:
      return {{cpu::gemm_scheme()}, [](const Problem& problem) { return window_schedule(problem, 8); }};
    case Library::IntelGen9: return intel_gen9::library();
    case Library::Mali: return mali::library();
    case Library::Adreno: return adreno::library();
    default:
      return {{opencl::staged_scheme(), opencl::direct_scheme()},
              [](const Problem& problem) { return window_schedule(problem, 4); }};
  }
}

void offer_contractions(const Problem& problem, Library library, Offers& offers) {
  const Target& target = problem.target();
  const ir::Contraction contraction = ir::as_contraction(problem.probe());
  const bool winograd = target.opt_level >= 3 && ir::suits_winograd(problem.probe()) &&
                        std::min(contraction.depth, contraction.columns) >= kFewestWinogradChannels;
  // In half precision F(4,3) loses 1e-2 a layer.
  const int largest_tile =
      std::min(target.winograd_tile, uses_half(problem.workload().graph, target) ? 2 : 4);
  for (const Scheme& scheme : library_of(library).schemes) {
    if (const Refusal refusal = scheme.requirement ? scheme.requirement(contraction, target) : Refusal{}) {
      offers.refusals.push_back(fmt::format("not {}, as {}", scheme.name, *refusal));
      continue;
    }
    if (contraction.lhs_taps == 0 || scheme.inlines_lhs)
      offers.schedules.push_back(direct_schedule(problem, scheme));
    if (contraction.lhs_taps > 0) offers.schedules.push_back(apart_schedule(problem, scheme));
    for (int tile = 2; winograd && tile <= largest_tile; tile += 2)
      offers.schedules.push_back(winograd_schedule(problem, scheme, tile));
  }
}

void withdraw_refused(const Workload& workload, const Target& target, Offers& offers) {
  if (target.refused_schedules.empty()) return;
  const auto refused = target.refused_schedules.find(workload_key(workload));
  if (refused == target.refused_schedules.end()) return;
  std::erase_if(offers.schedules, [&](const Schedule& schedule) {
    if (!refused->second.contains(schedule.name)) return false;
    offers.refusals.push_back(fmt::format("not {}, as the driver refused its kernel", schedule.name));
    return true;
  });
}

Offers offer_schedules(const Workload& workload, const Target& target) {
  const Problem problem(workload, target);
  const Node* anchor = problem.probe().anchor();
  const bool plain = target.opt_level < 2;
  if (anchor == nullptr) return {{map_schedule(problem)}};
  const ir::Role role = ir::role_of(workload.graph, *anchor);
  if (role == ir::Role::Custom) return custom::offers(problem);
  if (role == ir::Role::Rows) return {{row_schedule(problem)}};
  if (role == ir::Role::Window)
    return {{plain ? window_schedule(problem, 1) : library_of(target.library).window(problem)}};
  if (plain) return {{plain_schedule(problem)}};
  Offers offers;
  offer_contractions(problem, target.library, offers);
  withdraw_refused(workload, target, offers);
  if (offers.schedules.empty() && target.library != Library::OpenCl)
    offer_contractions(problem, Library::OpenCl, offers);
  return offers;
}

}  // namespace

Refusal local_memory_refusal(const Target& target, int64_t bytes) {
  // A driver may take a little for itself.
  constexpr int64_t kSlack = 64;
  if (bytes + kSlack <= target.device.local_mem_size) return {};
  return fmt::format("it needs {} bytes of local memory, and the device has {}", bytes + kSlack,
                     target.device.local_mem_size);
}

Offers schedules_for(const Workload& workload, const Target& target) {
  if (const Refusal refusal = unmet_requirement(workload, target)) return {{}, {*refusal}};
  Offers offers = offer_schedules(workload, target);
  withdraw_refused(workload, target, offers);
  return offers;
}

}  // namespace tilewright::schedules
