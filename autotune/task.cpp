#include "autotune/task.hpp"

#include <algorithm>
#include <chrono>

#include "relay_lite/pipeline.hpp"

namespace tilewright {
namespace {

constexpr size_t kChallengers = 3;

/// A kernel that is timed alone finds its weights cached, which favours configs that wait for every load. So
/// as many bytes pass through the cache between its runs as the model has of weights, up to what empties it:
/// the largest GPUs have under half a megabyte for each compute unit, and few cores see more than 48 MB.
int64_t bytes_to_evict(const Package& package, const Target& target) {
  if (target.is_gpu() && target.device.kind != DeviceKind::Gpu) return 0;
  int64_t weights = 0;
  for (const Buffer& buffer : package.buffers) weights += buffer.constant ? buffer.bytes() : 0;
  return std::min(weights, target.is_gpu() ? target.device.compute_units << 19 : int64_t{48} << 20);
}

bool is_large(const Graph& graph) {
  constexpr int64_t kLargeBytes = int64_t{16} << 20;
  int64_t bytes = graph.type(graph.outputs().at(0).value).bytes();
  for (const Port& input : graph.inputs()) bytes += graph.type(input.value).bytes();
  return bytes > kLargeBytes;
}

}  // namespace

void Task::admit(Candidate candidate) {
  if (candidate.choice == incumbent.choice) {
    incumbent = std::move(candidate);
    incumbent_measured = true;
    return;
  }
  if (std::ranges::count(challengers, candidate.choice, &Candidate::choice) > 0) return;
  const auto place =
      std::ranges::upper_bound(challengers, candidate.milliseconds, {}, &Candidate::milliseconds);
  challengers.insert(place, std::move(candidate));
  if (challengers.size() > kChallengers) challengers.pop_back();
}

void Task::disqualify(const Choice& choice) {
  incumbent_failed |= choice == incumbent.choice;
  std::erase_if(challengers, [&](const Candidate& candidate) { return candidate.choice == choice; });
}

double Task::best_milliseconds() const {
  if (challengers.empty()) return incumbent.milliseconds;
  const double challenger = challengers.front().milliseconds;
  return incumbent_measured && !incumbent_failed ? std::min(challenger, incumbent.milliseconds) : challenger;
}

Record Task::make_record(const Choice& choice, TrialStatus status, double milliseconds,
                         std::string detail) const {
  // A driver's build log can run to megabytes.
  constexpr size_t kMaxDetailBytes = 2000;
  Record record = blank;
  record.choice = choice;
  const auto space = std::ranges::find(spaces, choice.schedule, &SearchSpace::schedule);
  record.schedule_version = space == spaces.end() ? 0 : space->version;
  record.status = status;
  record.milliseconds = status == TrialStatus::Ok ? milliseconds : 0;
  detail.resize(std::min(detail.size(), kMaxDetailBytes));
  record.detail = std::move(detail);
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  record.recorded_at = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
  return record;
}

ChoiceSource::Answer TaskFinder::find(const Workload& workload, const Target& target) {
  // Targets are asked in order of preference, so the last one asked is the one that took the workload.
  targets_.insert_or_assign(workload_hash(workload), target);
  return source_.find(workload, target);
}

std::vector<Task> TaskFinder::tasks_of(const Package& package) const {
  std::vector<Task> tasks;
  std::map<std::string, size_t> positions;
  for (size_t index = 0; index < package.steps.size(); ++index) {
    const Step& step = package.steps[index];
    if (step.kind != StepKind::Kernel) continue;
    Workload workload = workload_of(step);
    // A variant is timed in the middle of the sizes that it serves.
    if (!workload.samples.empty()) workload.samples = {step.samples[step.samples.size() / 2]};
    const auto asked = targets_.find(workload_hash(workload));
    if (asked == targets_.end()) continue;
    const auto& [hash, target] = *asked;
    const auto [position, is_new] = positions.try_emplace(hash, tasks.size());
    if (is_new) {
      tasks.push_back({.workload = workload,
                       .target = target,
                       .spaces = search_spaces(workload, target),
                       .evict_bytes = bytes_to_evict(package, target),
                       .is_large = is_large(graph_as_tried(workload)),
                       .incumbent = {.choice = {step.schedule, step.config}},
                       .blank = blank_record(workload, target)});
    }
    tasks[position->second].steps.push_back(index);
  }
  return tasks;
}

ChoiceSource::Answer WinnerSource::find(const Workload& workload, const Target& target) {
  const std::string hash = workload_hash(workload);
  for (const Task& task : tasks_) {
    if (task.blank.workload != hash || task.blank.setting != setting_of(target)) continue;
    // The database would now offer this run's unconfirmed trials in the incumbent's place.
    return {task.winner.value_or(task.incumbent).choice};
  }
  return source_.find(workload, target);
}

}  // namespace tilewright
