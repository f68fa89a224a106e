#pragma once

#include <cmath>

#include "autotune/task.hpp"
#include "relay_lite/builder.hpp"

namespace tilewright {

/// One dense layer, and so one kernel with many configs.
inline Graph small_model(int64_t rows = 32) {
  std::vector<float> weights(size_t{64} * 48);
  for (size_t index = 0; index < weights.size(); ++index)
    weights[index] = std::sin(static_cast<float>(index));
  GraphBuilder builder;
  const Term x = builder.input("x", {DType::Float32, {rows, 64}});
  builder.output("y", relu(matmul(x, builder.constant(Tensor::from({64, 48}, weights)))));
  return builder.finish();
}

/// Compiles without any driver.
inline Target imaginary_gpu() {
  return {.library = Library::OpenCl,
          .device = {.device_name = "Imaginary",
                     .driver_version = "1",
                     .compute_units = 8,
                     .max_work_group_size = 256,
                     .max_work_item_sizes = {256, 256, 256}}};
}

inline const Step& kernel_of(const Package& package) {
  return *std::ranges::find(package.steps, StepKind::Kernel, &Step::kind);
}

inline Choice choice_of(const Package& package) {
  return {kernel_of(package).schedule, kernel_of(package).config};
}

}  // namespace tilewright
