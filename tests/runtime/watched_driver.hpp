// A fixture for tests that run beneath the fault layer, as all of this program's do.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#include "runtime/device.hpp"
#include "runtime/fault_layer.hpp"

namespace tilewright {

inline const bool kRunsFullSweeps = std::getenv("TILEWRIGHT_FULL") != nullptr;
/// The loader reads this at the first call, which is after static initialisation.
inline const int kLayerIsNamed = setenv("OPENCL_LAYERS", TEST_FAULT_LAYER, 1);

class WatchedDriver : public testing::Test {
 protected:
  void SetUp() override {
    if (list_devices().empty()) GTEST_SKIP() << "no OpenCL driver";
    if (!layer.is_installed) GTEST_SKIP() << "this OpenCL loader takes no layers";
    inject({});
  }

  void TearDown() override {
    inject({});
    EXPECT_EQ(references(), 0) << "OpenCL objects were leaked";
    EXPECT_EQ(layer.stale_uses, 0) << "OpenCL objects were used after their release";
  }

  /// Uses are counted from here.
  void inject(Faults faults) {
    layer.faults = std::move(faults);
    layer.uses.clear();
  }

  int references() const {
    int total = 0;
    for (const auto& [object, count] : layer.references) total += count;
    return total;
  }

  FaultLayer& layer = fault_layer();
};

}  // namespace tilewright
