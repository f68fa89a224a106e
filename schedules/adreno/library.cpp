// Qualcomm Adreno's library.
#include "schedules/common/generic.hpp"
#include "schedules/libraries.hpp"
#include "schedules/opencl/own_panel.hpp"

namespace tilewright::schedules {
namespace {

struct Texels : OwnPanel {
  static constexpr TemplateInfo kInfo = {"texels", 1, Library::Adreno, "register tiles fed from images",
                                         kInliningColumns};

  Refusal requirement() const { return target.uses_images() ? Refusal() : "the device has no images"; }

  bool winograd_pays(int tile) const {
    return tile == (c.half_storage ? 2 : std::min(4, target.winograd_tile)) &&
           std::min(n.depth, n.columns) >= 128 && n.rows >= 64;
  }
};

Schedule window(const Problem& problem) {
  if (!problem.target().uses_images()) return window_schedule(problem, 4);
  return window_schedule(problem, Library::Adreno,
                         "a texel of channels and a run of pixels an item, through the texture cache",
                         mobile_window_spread(ir::as_window(problem.probe()), problem.target()));
}

}  // namespace

ScheduleLibrary adreno_library() { return {{template_of<Texels>()}, window, mobile_window_kernel}; }

}  // namespace tilewright::schedules
