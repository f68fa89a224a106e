#include "runtime/launcher.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "runtime/descriptions.hpp"

namespace tilewright {
namespace {

template <typename Function>
auto on_behalf_of(const Package& package, size_t step, Function function) {
  try {
    return function();
  } catch (const DeviceError& error) {
    throw DeviceError("{}: {}", describe_step(package, step), error.what());
  }
}

}  // namespace

Launcher::Launcher(const Package& package, Gpu& gpu, double max_kernel_ms)
    : package_(package), gpu_(gpu), max_kernel_ms_(max_kernel_ms), numbers_(package.convoys.size()) {
  for (size_t step = 0; step < package.steps.size(); ++step) {
    std::vector<Prepared>& prepared = launches_.emplace_back();
    for (const Launch& launch : package.steps[step].launches) {
      prepared.push_back({{step, prepared.size(), launch.groups}});
      prepared.back().given.resize(launch.scalars.size());
    }
  }
  for (size_t convoy = 0; convoy < package.convoys.size() && max_kernel_ms <= 0; ++convoy) {
    if (!gpu.runs_convoy(convoy)) continue;
    size_t members = 0, numbers = 0;
    for (const auto& [step, launch] : package.convoys[convoy].members) {
      launches_[step][launch].place = Place{convoy, members++, numbers};
      numbers += 1 + launches_[step][launch].given.size();
    }
    numbers_[convoy].resize(numbers);
  }
}

SlicedLaunch& Launcher::prepare(const Request& request) {
  Prepared& prepared = launches_[request.step][request.launch];
  for (size_t position = 0; position < request.scalars.size(); ++position) {
    if (prepared.given[position] == request.scalars[position]) continue;
    gpu_.set_scalar(request.step, request.launch, position, request.scalars[position]);
    prepared.given[position] = request.scalars[position];
  }
  prepared.sliced.groups[0] = request.groups;
  return prepared.sliced;
}

void Launcher::fit(const Request& request) {
  on_behalf_of(package_, request.step, [&] { prepare(request).fit(gpu_, max_kernel_ms_); });
}

int64_t Launcher::enqueue(const Request& request) {
  return on_behalf_of(package_, request.step, [&] { return prepare(request).enqueue(gpu_); });
}

int64_t Launcher::start(const Request& request) {
  flush();
  return enqueue(request);
}

int64_t Launcher::threads_of(const Request& request) const {
  return package_.steps[request.step].launches[request.launch].group_size[0];
}

// Only on NVIDIA's GPUs may the threads that a member does not need leave before its barriers.
bool Launcher::goes_with_held(const Request& request, const Place& place) const {
  const Place& last = place_of(held_.back());
  return last.convoy == place.convoy && last.member < place.member &&
         (gpu_.profile().compute_capability > 0 || threads_of(request) == threads_of(held_.back()));
}

void Launcher::hold(const Request& request) {
  const std::optional<Place>& place = launches_[request.step][request.launch].place;
  if (!place || request.groups > package_.convoys[place->convoy].most_groups) {
    start(request);
    return;
  }
  if (!held_.empty() && !goes_with_held(request, *place)) flush();
  const auto scalars =
      std::span(numbers_[place->convoy]).subspan(place->first_number + 1, request.scalars.size());
  std::ranges::copy(request.scalars, scalars.begin());
  held_.push_back({request.step, request.launch, request.groups, scalars});
}

void Launcher::flush() {
  const std::vector<Request> requests = std::exchange(held_, {});
  if (requests.size() == 1) enqueue(requests[0]);
  if (requests.size() > 1) on_behalf_of(package_, requests[0].step, [&] { enqueue_convoy(requests); });
}

void Launcher::enqueue_convoy(std::span<const Request> requests) {
  const size_t convoy = place_of(requests[0]).convoy;
  int64_t groups = 0, threads = 0;
  for (const auto& [step, launch] : package_.convoys[convoy].members) {
    if (!requests.empty() && requests[0].step == step && requests[0].launch == launch) {
      groups += requests[0].groups;
      threads = std::max(threads, threads_of(requests[0]));
      requests = requests.subspan(1);
    }
    numbers_[convoy][place_of({step, launch}).first_number] = static_cast<int32_t>(groups);
  }
  gpu_.launch_convoy(convoy, numbers_[convoy], groups, threads);
}

}  // namespace tilewright
