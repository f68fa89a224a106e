// Small kernels that follow one another, and need nothing of one another, share a launch.
#pragma once

#include "relay_lite/placed_graph.hpp"

namespace tilewright {

/// Adds kernels to a placed graph. On a GPU at -O3, a map joins the step before it if that is a map too.
class Bundler {
 public:
  Bundler(PlacedGraph& placed, VariantChooser& chooser) : placed_(placed), chooser_(chooser) {}

  /// `variants` are those of `workload` by itself.
  void add_kernel(const Workload& workload, const std::vector<Variant>& variants,
                  const std::vector<View>& operands, const View& result, const Target& target);
  /// The next kernel starts a step of its own.
  void close() { open_.reset(); }

 private:
  struct Bundle {
    Workload workload;
    std::vector<View> operands, results;
    const Target* target;
    /// Its steps, which are its variants.
    size_t first_step = 0, end_step = 0;
  };

  bool has_room_for(const Bundle& next) const;
  void place(Bundle bundle, const std::vector<Variant>& variants);

  PlacedGraph& placed_;
  VariantChooser& chooser_;
  /// The last map, or bundle of maps.
  std::optional<Bundle> open_;
};

}  // namespace tilewright
