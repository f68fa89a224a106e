// The driver's compiler refused kernels, which the compiler may then generate in another way.
#pragma once

#include <string_view>
#include <vector>

#include "core/error.hpp"

namespace tilewright {

class BuildError : public DeviceError {
 public:
  BuildError(std::string_view message, std::vector<size_t> steps)
      : DeviceError("{}", message), steps(std::move(steps)) {}

  /// Indices into Package::steps, of every step with a program that did not build. The message is the
  /// first's.
  std::vector<size_t> steps;
};

}  // namespace tilewright
