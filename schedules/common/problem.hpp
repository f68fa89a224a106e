// What the functions that offer schedules have in hand.
#pragma once

#include <memory>

#include "ir/definitions.hpp"
#include "ir/instance.hpp"
#include "schedules/schedule.hpp"
#include "schedules/space.hpp"

namespace tilewright::schedules {

using Halide::Expr;
using ir::ceil_div;
using ir::Coordinates;
using ir::lane;
using ir::LoopKind;
using ir::LoopNest;
using ir::thread;
using ir::Tile;
using Kernels = std::vector<ir::Kernel>;

/// How much more than `extent` whole blocks cover, as a factor.
inline double padding(int extent, int block) { return 1.0 * ir::round_up(extent, block) / extent; }

/// A workload on a target. Copies are cheap, and refer to the same two.
class Problem {
 public:
  Problem(const Workload& workload, const Target& target)
      : Problem({workload,
                 {.half = uses_half(workload.graph, target),
                  .half_arithmetic = computes_half(workload.graph, target),
                  .branches_on_padding = target.is_mobile(),
                  .image_width = target.uses_images() ? target.device.image2d_max_width : 0,
                  .image_height = target.device.image2d_max_height,
                  .shared_panel = workload.shares_weights ? shared_panel(target) : 0,
                  // Variants share the weights as the model has them.
                  .narrows_weights = !target.is_gpu() && !target.keeps_sources &&
                                     (target.cpu.has("f16c") || target.cpu.has("arm_fp16"))}},
                target) {}

  /// Of the stage that the operands have turned to.
  Problem(const ir::Operands& operands, const Target& target)
      : target_(&target), shared_(std::make_shared<Shared>(Shared{operands, operands})) {
    const Node* anchor = operands.anchor();
    if (anchor == nullptr) return;
    shared_->form = operands.is_composed() ? ir::form_of(ir::definition_of(operands.graph(), *anchor))
                                           : library_form(operands.graph(), *anchor, target);
  }

  const Target& target() const { return *target_; }
  const Workload& workload() const { return shared_->probe.workload(); }
  /// For reading an algorithm's sizes. No kernel is built from it.
  ir::Instance probe() const { return instance(shared_->probe); }

  /// A Schedule's `build`, which starts from fresh operands each time.
  std::function<ir::Pipeline(const Config&)> builder(
      std::function<Kernels(const ir::Instance&, const Config&)> kernels) const {
    return [*this, kernels = std::move(kernels)](const Config& config) {
      ir::Operands operands = shared_->fresh;
      Kernels built = kernels(instance(operands), config);
      return ir::Pipeline{operands.buffers(), std::move(built), operands.options().half_arithmetic,
                          target_->is_mobile(), target_->has_ptx()};
    };
  }

 private:
  struct Shared {
    ir::Operands fresh, probe;
    std::optional<ir::Form> form;
  };

  ir::Instance instance(ir::Operands& operands) const {
    return {&operands, operands.anchor(), shared_->form ? &*shared_->form : nullptr};
  }

  const Target* target_;
  std::shared_ptr<Shared> shared_;
};

}  // namespace tilewright::schedules
