#include "schedules/adreno/library.hpp"

#include <algorithm>

#include "schedules/common/generic.hpp"
#include "schedules/opencl/own_panel.hpp"

namespace tilewright::schedules::adreno {
namespace {

using ir::Contraction;
namespace own_panel = opencl::own_panel;

/// The 5xx series runs waves of 32 threads, and later ones of 64. The model may be in the version alone.
int wave_size(const DeviceProfile& device) {
  const std::string words = device.device_name + " " + device.device_version;
  return words.find("Adreno(TM) 5") != std::string::npos || words.find("Adreno (TM) 5") != std::string::npos
             ? 32
             : 64;
}

Refusal requirement(const Contraction& /*c*/, const Target& target) {
  if (target.uses_images()) return {};
  return "the device has no images";
}

std::vector<Knob> knobs(const Contraction& c, const Target& /*target*/) { return own_panel::knobs(c, 8); }

Config default_config(const Contraction& c, const Target& target) {
  // A dense layer has few outputs, so four threads share each reduction.
  if (c.rows == 1) return own_panel::fit(knobs(c, target), {1, 1, 1, 32, 4, 1}, c, target);
  // The tile grows only once each unit has waves enough to hide the texture unit's latency.
  const double waves = own_panel::threads_per_unit(c, target, 1, 1) / wave_size(target.device);
  const int64_t rows = waves <= 6 ? 1 : waves <= 24 ? 2 : 4;
  return own_panel::fit(knobs(c, target), {rows, waves <= 12 ? 1 : 2, wave_size(target.device) / 4, 4, 1, 1},
                        c, target);
}

bool winograd_pays(const Contraction& product, const Target& target, int tile) {
  const int largest = product.half_storage ? 2 : std::min(4, target.winograd_tile);
  return tile == largest && std::min(product.depth, product.columns) >= 128 && product.rows >= 64;
}

Schedule window(const Problem& problem) {
  if (!problem.target().uses_images()) return window_schedule(problem, 4);
  return window_schedule(
      problem, {Library::Adreno, "a texel of channels and a run of pixels an item, through the texture cache",
                4, wave_size(problem.target().device), 4});
}

}  // namespace

ScheduleLibrary library() {
  return {{{"texels", Library::Adreno, "register tiles fed from images", requirement, knobs, default_config,
            own_panel::refusal, own_panel::estimate, own_panel::build, winograd_pays}},
          window};
}

}  // namespace tilewright::schedules::adreno
