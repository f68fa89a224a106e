// The schedules of an attention: one kernel that never writes the scores out, or three that do.
#pragma once

#include <memory>

#include "ir/attention.hpp"
#include "ir/intrinsics.hpp"
#include "schedules/common/contractions.hpp"

namespace tilewright::schedules {

/// ir::weight_of, by the device's own instruction where its error is known.
inline Expr weight_on(const Target& target, const Expr& score, const Expr& top) {
  return target.has_ptx() ? ir::call(ir::kDecayCall, Halide::Float(32), {ir::subtract(score, top)})
                          : ir::weight_of(score, top);
}

/// For the CPU: register tiles with vectors along the keys, over blocks of keys and values on the stack.
Schedule blocked_attention(const Problem& problem, const ir::AttentionNodes& nodes);

/// For GPUs, and for few queries on the CPU: vectors along the depth, and threads that share a query's keys.
Schedule shared_attention(const Problem& problem, const ir::AttentionNodes& nodes);

/// The same with the keys in parts, for a few queries and many keys in generic OpenCL. Otherwise nothing.
std::optional<Schedule> split_attention(const Problem& problem, const ir::AttentionNodes& nodes);

/// For halves on a device with matrix units. Nothing if it has none, or the heads do not fill them.
std::optional<Schedule> matrix_attention(const Problem& problem, const ir::AttentionNodes& nodes);

/// All that suit the target. Each template also offers the two products and the softmax as kernels apart.
Candidates attention_schedules(const Problem& problem, const ir::AttentionNodes& nodes,
                               const std::vector<ContractionTemplate>& templates);

/// `Template` is made of an Attention and a target, and has the methods of a contraction's template.
template <typename Template>
Schedule attention_schedule(const Problem& problem, const ir::AttentionNodes& nodes, const char* name,
                            const char* summary) {
  const Target& target = problem.target();
  const auto self =
      std::make_shared<const Template>(Template{ir::as_attention(*problem.probe().operands, nodes), target});
  Schedule schedule =
      bind_settings(self, {name, 1, target.is_gpu() ? Library::OpenCl : Library::Cpu, summary});
  schedule.build = problem.builder([=, &target](const ir::Instance& instance, const Config& config) {
    return Kernels{
        Template{ir::as_attention(*instance.operands, nodes), target}.build(self->space().read(config))};
  });
  return schedule;
}

}  // namespace tilewright::schedules
