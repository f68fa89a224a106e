// A library's way to multiply matrices. Direct convolution, transposed convolution, matmul and Winograd are
// all scheduled through it.
#pragma once

#include "ir/contraction.hpp"
#include "schedules/common/problem.hpp"

namespace tilewright::schedules {

struct Scheme {
  template <typename Result, typename... Extra>
  using Function = Result (*)(const ir::Contraction&, const Target&, Extra...);

  const char* name;
  Library library;
  const char* summary;
  /// What it needs of the device and of the contraction, whatever the config.
  Function<Refusal> requirement;
  Function<std::vector<Knob>> knobs;
  Function<Config> default_config;
  Function<Refusal, const Config&> refusal;
  /// In cycles.
  Function<double, const Config&> estimate;
  Function<Kernels, const Config&, ir::Operands&> build;
  /// Given Winograd's products and tile, whether it is the default. Without this rule, the estimates decide.
  Function<bool, int> winograd_pays = nullptr;
  /// Whether it reads each element of the lhs so seldom that it can compute it on the spot.
  bool inlines_lhs = false;
};

/// What a library has for each kind of anchor. Whatever it lacks or refuses, generic OpenCL takes.
struct ScheduleLibrary {
  std::vector<Scheme> schemes;
  Schedule (*window)(const Problem&);
};

/// The config of `grid` that a scheme expects to be fastest.
Config cheapest(const std::vector<Knob>& grid, const ir::Contraction& contraction, const Target& target,
                Scheme::Function<Refusal, const Config&> refusal,
                Scheme::Function<double, const Config&> estimate);

/// `kernel`, preceded by the one that packs its rhs if that is not constant.
Kernels after_packing(const ir::PackedRhs& rhs, const Target& target, ir::Kernel kernel);

Schedule direct_schedule(const Problem& problem, const Scheme& scheme);

/// For a lhs that is a depthwise convolution: that goes to scratch first, in a kernel of its own.
Schedule apart_schedule(const Problem& problem, const Scheme& scheme);

/// Winograd with output tiles of `tile` x `tile`, whose products run on `scheme`.
Schedule winograd_schedule(const Problem& problem, const Scheme& scheme, int tile);

/// What one more kernel costs before it does any work, in cycles.
double launch_cycles(const Target& target);

/// The cycles of a kernel that only streams `bytes` through the caches.
double streaming_cycles(const Target& target, double bytes);

}  // namespace tilewright::schedules
