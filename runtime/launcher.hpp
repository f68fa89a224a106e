// Hands a package's device launches to the GPU: each by itself, in slices, or several as a convoy.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/slices.hpp"

namespace tilewright {

/// Its DeviceErrors name the kernel.
class Launcher {
 public:
  /// One of a step's launches at a run's sizes.
  struct Request {
    size_t step = 0, launch = 0;
    int64_t groups = 0;
    std::span<const int32_t> scalars;
  };

  /// With a limit on their milliseconds, launches go in slices and never in convoys.
  Launcher(const Package& package, Gpu& gpu, double max_kernel_ms);

  /// Finds the slices that keep to the limit. It runs the kernel on whatever its buffers hold.
  void fit(const Request& request);
  /// Queues it by itself, after what is held. Returns the number of its slices.
  int64_t start(const Request& request);
  /// The same, but a member of a convoy is held until the next request that cannot go with it, or `flush`.
  void hold(const Request& request);
  void flush();
  /// Forgets what is held.
  void drop() { held_.clear(); }

 private:
  struct Place {
    size_t convoy = 0, member = 0;
    /// Where its end and its scalars lie among the convoy's numbers.
    size_t first_number = 0;
  };

  struct Prepared {
    SlicedLaunch sliced;
    /// The scalars that its own kernel was last given.
    std::vector<std::optional<int32_t>> given;
    std::optional<Place> place;
  };

  /// Gives the launch's own kernel its sizes.
  SlicedLaunch& prepare(const Request& request);
  int64_t enqueue(const Request& request);
  bool goes_with_held(const Request& request, const Place& place) const;
  void enqueue_convoy(std::span<const Request> requests);
  const Place& place_of(const Request& request) const {
    return *launches_[request.step][request.launch].place;
  }
  int64_t threads_of(const Request& request) const;

  const Package& package_;
  Gpu& gpu_;
  double max_kernel_ms_;
  /// By step, then by launch.
  std::vector<std::vector<Prepared>> launches_;
  /// For each convoy, the struct that its kernel takes.
  std::vector<std::vector<int32_t>> numbers_;
  /// Members of one convoy, in its order. Their scalars lie in its numbers.
  std::vector<Request> held_;
};

}  // namespace tilewright
