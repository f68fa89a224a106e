// What the functions that offer schedules have in hand.
#pragma once

#include <memory>

#include "ir/operands.hpp"
#include "schedules/schedule.hpp"

namespace tilewright::schedules {

using Kernels = std::vector<ir::Kernel>;

/// A workload on a target. Copies are cheap, and refer to the same two.
class Problem {
 public:
  Problem(const Workload& workload, const Target& target)
      : target_(&target),
        probe_(std::make_shared<ir::Operands>(workload, storage_options(workload, target))) {}

  const Target& target() const { return *target_; }
  const Workload& workload() const { return probe_->workload(); }
  /// For reading an algorithm's sizes. No kernel is built from it.
  ir::Operands& probe() const { return *probe_; }

  /// A Schedule's `build`, which starts from fresh operands each time.
  std::function<ir::Plan(const Config&)> builder(
      std::function<Kernels(ir::Operands&, const Config&)> kernels) const {
    return [*this, kernels = std::move(kernels)](const Config& config) {
      ir::Operands operands(workload(), storage_options(workload(), target()));
      Kernels built = kernels(operands, config);
      return ir::Plan{operands.buffers(), std::move(built)};
    };
  }

 private:
  static ir::StorageOptions storage_options(const Workload& workload, const Target& target) {
    const bool half = uses_half(workload.graph, target);
    if (!target.uses_images()) return {half};
    return {half, target.device.image2d_max_width, target.device.image2d_max_height};
  }

  const Target* target_;
  std::shared_ptr<ir::Operands> probe_;
};

inline int knob(const Config& config, const char* name) { return static_cast<int>(config.at(name)); }

}  // namespace tilewright::schedules
