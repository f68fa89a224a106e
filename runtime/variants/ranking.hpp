// The order in which a session tries a package's variants.
#pragma once

#include "runtime/session.hpp"

namespace tilewright {

struct RankedVariant {
  const Package* variant = nullptr;
  /// The OpenCL device that would run it.
  std::optional<DeviceProfile> device;
  /// Why it cannot run at all, if that is known without a try.
  std::string obstacle;
  /// What to say if it runs, and if one that is listed after it is tried first.
  std::string merit, drawback;
  bool is_last_resort = false;
};

/// They keep the package's order, with two exceptions. Of those for the GPU's maker, the nearest family comes
/// first. Those for other devices come last, unless there is a GPU that would otherwise have none.
std::vector<RankedVariant> rank_variants(const std::vector<Package>& variants, const SessionOptions& options);

}  // namespace tilewright
