// Draws configs for a model's workloads, times them on the GPU, and prints each with its traits as a line of
// JSON.
//
// Each line of the standard input is a Job, whose results end with an empty line. Several of these programs
// can run at once: they take turns to time, by locking the file that is their argument.
#include <fmt/core.h>
#include <sys/file.h>

#include <cmath>
#include <iostream>
#include <random>
#include <regex>
#include <set>

#include "core/error.hpp"
#include "core/timing.hpp"
#include "relay_lite/import/import.hpp"
#include "relay_lite/placement.hpp"
#include "runtime/gpu.hpp"
#include "runtime/json.hpp"
#include "schedules/schedule.hpp"
#include "targets/generator.hpp"
#include "targets/target_string.hpp"

namespace tilewright {
namespace {

using schedules::Schedule;

/// One workload at each batch, the largest first.
using Family = std::vector<const Workload*>;

/// The likeliest of a few that fit, some near the default and some anywhere. How many compete is drawn too,
/// so that there are good configs and bad ones.
Config draw_config(const Schedule& schedule, const Config& usual, std::mt19937& random) {
  const int rivals = 1 << (random() % 7);
  const double change = std::uniform_real_distribution(0.25, 1.0)(random);
  Config best = usual;
  double least = INFINITY;
  for (int attempt = 0, found = 0; attempt < 100 * rivals && found < rivals; ++attempt) {
    Config config = usual;
    for (const Knob& knob : schedule.knobs) {
      if (!knob.name.starts_with("transform_") && std::bernoulli_distribution(change)(random))
        config[knob.name] = knob.values[random() % knob.values.size()];
    }
    if (config == usual || schedule.refusal(config)) continue;
    ++found;
    if (const double cycles = schedule.estimate(config); cycles < least)
      std::tie(least, best) = std::pair(cycles, config);
  }
  return best;
}

struct Job {
  std::string model, input;
  /// The input at several batches, the largest first. A kernel for that one does the work of another if fewer
  /// of its groups are launched, which spares the building.
  std::vector<Shape> shapes;
  bool half = false, shares_weights = false;
  /// A regular expression for the schedules' names. Each gets this many configs, of which the first is its
  /// default.
  std::string schedules;
  int configs = 1, seed = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, model, input, shapes, half, shares_weights, schedules, configs, seed)

/// Times launches one behind another, as a model has them: with their inputs in the cache, and their weights
/// not.
class Timer {
 public:
  explicit Timer(const std::string& lock) : lock_(std::fopen(lock.c_str(), "w"), std::fclose) {
    if (!lock_) throw InputError("cannot write {}", lock);
  }

  const DeviceProfile& device() const { return gpu_->profile(); }

  void load(const targets::Generated& generated) {
    package_.programs.clear();
    package_.steps = {Step()};
    for (const targets::GeneratedKernel& kernel : generated.kernels) {
      package_.steps[0].launches.push_back(
          {static_cast<int>(package_.programs.size()), kernel.buffers, {1, 1, 1}, {kernel.group_size, 1, 1}});
      package_.programs.push_back(kernel.program);
    }
    gpu_->build(package_, {.cache_folder = ""});
    windows_.clear();
    size_t end = 0;
    for (size_t run = 0; run < kRuns; ++run) {
      memories_[run].resize(generated.buffers.size());
      for (size_t index = 0; index < generated.buffers.size(); ++index) {
        const ir::Buffer& buffer = generated.buffers[index];
        if (run == 0 || buffer.kind == ir::BufferKind::Constant) {
          const size_t bytes = (buffer.elements * size_of(buffer.dtype) / 4096 + 1) * 4096;
          memories_[run][index] =
              windows_.emplace_back(gpu_->part_of(arena_.get(), std::exchange(end, end + bytes), bytes))
                  .get();
        } else {
          memories_[run][index] = memories_[0][index];
        }
      }
    }
  }

  /// The median microseconds of each launch, with these numbers of groups.
  std::vector<double> time(const std::vector<int64_t>& groups) {
    flock(fileno(lock_.get()), LOCK_EX);
    const std::shared_ptr<void> unlock(nullptr, [&](void*) { flock(fileno(lock_.get()), LOCK_UN); });
    gpu_->start_timing();
    // This empties the cache, and lasts until all the launches are queued. As halves and as floats, it is
    // small numbers.
    gpu_->fill(arena_.get(), kArenaBytes, 0x2E66B266);
    for (const std::vector<void*>& memory : memories_) {
      gpu_->set_arguments(memory);
      for (size_t launch = 0; launch < groups.size(); ++launch)
        gpu_->launch(0, launch, {0, 0, 0}, {groups[launch], 1, 1});
    }
    const std::vector<double> all = gpu_->stop_timing();
    std::vector<double> medians;
    for (size_t launch = 0; launch < groups.size(); ++launch) {
      std::vector<double> own;
      for (size_t run = 1; run < kRuns; ++run) own.push_back(1e3 * all.at(run * groups.size() + launch));
      medians.push_back(median(own));
    }
    return medians;
  }

 private:
  static constexpr size_t kArenaBytes = size_t{2} << 30, kRuns = 6;
  std::unique_ptr<FILE, int (*)(FILE*)> lock_;
  Package package_;
  std::unique_ptr<Gpu> gpu_ = open_gpu(package_, {});
  GpuMemory arena_ = gpu_->allocate(kArenaBytes);
  std::vector<GpuMemory> windows_;
  std::array<std::vector<void*>, kRuns> memories_;
};

void measure(const Family& family, const std::vector<schedules::Candidates>& offers, const Target& target,
             const Choice& choice, Timer& timer) {
  if (find_violation(*family[0], target, choice)) return;
  targets::Linker unused;
  timer.load(targets::generate(*family[0], target, choice, &unused));
  for (size_t index = 0; index < family.size(); ++index) {
    if (find_violation(*family[index], target, choice)) continue;
    const Schedule& schedule = *offers[index].find(choice.schedule);
    std::vector<int64_t> groups;
    for (const ir::Kernel& kernel : schedule.build(choice.config).kernels)
      groups.push_back(kernel.blocks.fixed());
    const Json line = {{"workload", describe(*family[index])},
                       {"schedule", choice.schedule},
                       {"config", choice.config},
                       {"estimate", schedule.estimate(choice.config)},
                       {"traits", schedule.traits ? schedule.traits(choice.config) : schedules::Traits()},
                       {"microseconds", timer.time(groups)}};
    fmt::print("{}\n", line.dump());
  }
  std::fflush(stdout);
}

void sample(const Family& family, const Target& target, const Job& job, std::mt19937& random, Timer& timer) {
  std::vector<schedules::Candidates> offers;
  for (const Workload* workload : family) offers.push_back(schedules::schedules_for(*workload, target));
  for (const Schedule& offered : offers[0].schedules) {
    if (!std::regex_match(offered.name, std::regex(job.schedules))) continue;
    std::set<Config> seen;
    for (int index = 0; index < job.configs; ++index) {
      const Schedule* schedule = offers[random() % offers.size()].find(offered.name);
      if (schedule == nullptr) continue;
      const Config usual = schedule->default_config(),
                   config = index == 0 ? usual : draw_config(*schedule, usual, random);
      try {
        if (seen.insert(config).second) measure(family, offers, target, {offered.name, config}, timer);
      } catch (const Error& error) {
        fmt::print(stderr, "{} on {}: {}\n", offered.name, describe(*family[0]), error.what());
      }
    }
  }
}

/// Indices would have to be valid, and the measurements pass noise.
bool takes_only_floats(const Graph& graph) {
  return std::ranges::all_of(graph.inputs(),
                             [&](const Port& input) { return is_float(graph.type(input.value).dtype); });
}

void run(const Job& job, Timer& timer) {
  std::vector<Target> targets = resolve_targets(
      "opencl", {.precision = job.half ? Precision::Fp16 : Precision::Fp32, .profile = timer.device()});
  std::mt19937 random(job.seed);
  std::vector<PlacedGraph> models;
  for (const Shape& shape : job.shapes) {
    const Graph graph = import_model(std::filesystem::path(job.model), {.shapes = {{job.input, shape}}});
    for (PlacedGraph::Kernel& kernel : models.emplace_back(place_graph(graph, targets, nullptr)).kernels)
      kernel.workload.shares_weights = job.shares_weights;
  }
  std::set<std::string> seen;
  for (size_t index = 0; index < models[0].kernels.size(); ++index) {
    const Workload& largest = models[0].kernels[index].workload;
    if (!takes_only_floats(largest.graph) || !seen.insert(workload_key(largest)).second) continue;
    Family family;
    for (const PlacedGraph& model : models) {
      // A smaller batch may be fused in another way.
      if (model.kernels.size() == models[0].kernels.size() &&
          model.kernels[index].workload.graph.nodes().size() == largest.graph.nodes().size())
        family.push_back(&model.kernels[index].workload);
    }
    sample(family, targets[0], job, random, timer);
  }
}

}  // namespace
}  // namespace tilewright

int main(int count, char** words) try {
  if (count != 2) throw tilewright::InputError("usage: tilewright-costs LOCK-FILE");
  tilewright::Timer timer(words[1]);
  for (std::string line; std::getline(std::cin, line); std::fflush(stdout)) {
    tilewright::run(tilewright::Json::parse(line), timer);
    fmt::print("\n");
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
