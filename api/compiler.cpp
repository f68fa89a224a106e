#include "api/compiler.hpp"

#include <algorithm>

#include "api/build_ahead.hpp"
#include "api/quantize.hpp"
#include "autotune/record_source.hpp"
#include "core/parallel.hpp"
#include "relay_lite/passes/half_range.hpp"
#include "relay_lite/pipeline.hpp"
#include "rpc/worker.hpp"
#include "runtime/build_error.hpp"
#include "runtime/profiles.hpp"

namespace tilewright {
namespace {

std::string join(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return text;
}

std::vector<Target> resolve_for_agent(std::string_view text, TargetOptions options,
                                      const MachineInfo& machine, const Reporter& reporter) {
  if (!options.profile) {
    // Always a profile, so that this machine's devices are never looked at.
    options.profile = machine.devices.empty()
                          ? DeviceProfile{.kind = DeviceKind::Cpu}
                          : machine.devices[select_device(machine.devices, options.device)];
    if (text == "auto" && options.device.empty() && options.profile->kind != DeviceKind::Gpu) {
      reporter.note("the agent has no GPU, so auto uses its CPU");
      text = "cpu";
    }
  }
  std::vector<Target> targets = resolve_targets(text, options, reporter);
  for (Target& target : targets) {
    if (target.is_gpu() && machine.devices.empty())
      throw DeviceError("the agent has no OpenCL device: use the target cpu");
    target.cpu = {.name = machine.processor,
                  .platform = machine.platform,
                  .features = machine.features,
                  .threads = options.threads > 0 ? options.threads : machine.cores};
    set_vector_unit(target.cpu);
  }
  return targets;
}

Runner open_runner(const CompileOptions& options, Purpose purpose) {
  if (options.remote || purpose != Purpose::Check) return Runner::open(options.remote, options.reporter);
  if (has_local_worker()) return Runner(open_worker(), std::numeric_limits<double>::infinity());
  options.reporter.note("there is no tilewright-agent beside this program, so kernels run in this process");
  return Runner::open({}, options.reporter);
}

bool launches_on_device(const Package& package) {
  return std::ranges::count(package.programs, Memory::Device, &Program::runs_on) > 0;
}

}  // namespace

Compiler::Compiler(std::string_view target, CompileOptions options, Purpose purpose,
                   std::optional<DeviceProfile> profile)
    : options_(std::move(options)), runner_(open_runner(options_, purpose)), profile_(std::move(profile)) {
  if (options_.winograd_tile != 0 && options_.winograd_tile != 2 && options_.winograd_tile != 4)
    throw InputError("expected a Winograd tile of 0, 2 or 4, got {}", options_.winograd_tile);
  if (purpose != Purpose::Compile && (!options_.variants.empty() || options_.self_test))
    throw InputError("variants and a self-test are for `compile` alone; name one target or profile here");
  if (!options_.simulate.empty()) profile_ = find_profile(options_.simulate);
  if (profile_ && !profile_->assumed.empty())
    options_.reporter.note(fmt::format("the profile of {} assumes cautious values for {}",
                                       profile_->device_name, join(profile_->assumed)));

  TargetOptions wanted{options_.opt_level,
                       options_.precision == PrecisionChoice::Fp32 ? Precision::Fp32 : Precision::Fp16,
                       options_.threads, options_.device, profile_};
  const auto machine = options_.remote ? std::optional(runner_.describe()) : std::nullopt;
  targets_ = machine ? resolve_for_agent(target, wanted, *machine, options_.reporter)
                     : resolve_targets(target, wanted, options_.reporter);
  for (Target& each : targets_) each.winograd_tile = options_.winograd_tile;
  if (precision() == Precision::Fp32 && options_.precision != PrecisionChoice::Fp32) {
    options_.reporter.note(
        "half precision is for OpenCL targets and for Arm cores with fp16, so this one runs in fp32");
    for (Target& each : targets_) each.precision = Precision::Fp32;
  }
  if (profile_ && uses_gpu() &&
      (purpose != Purpose::Compile || options_.precision == PrecisionChoice::Auto)) {
    if (purpose == Purpose::Compile) shipped_to_ = profile_;
    choose_stand_in(machine ? machine->devices : list_devices());
  }
}

void Compiler::set_device(const DeviceProfile& device) {
  for (Target& target : targets_) {
    if (target.is_gpu()) target.device = device;
  }
}

void Compiler::forbid_winograd() {
  for (Target& target : targets_) target.winograd_tile = 0;
}

void Compiler::keep_sources() {
  for (Target& target : targets_) target.keeps_sources = true;
}

/// Takes the device that can play most of the profile, and leaves out of the kernels what it cannot.
void Compiler::choose_stand_in(const std::vector<DeviceProfile>& devices) {
  const auto shortfall = [&](size_t index) {
    std::vector<std::string> removed;
    limited_to(*profile_, devices[index], removed);
    return std::count_if(removed.begin(), removed.end(),
                         [](const auto& cut) { return cut.starts_with("cl_"); });
  };
  size_t chosen = select_device(devices, options_.device);
  for (size_t index = 0; index < devices.size() && options_.device.empty(); ++index) {
    if (shortfall(index) < shortfall(chosen)) chosen = index;
  }
  options_.device = std::to_string(chosen);

  std::vector<std::string> removed;
  profile_ = limited_to(*profile_, devices[chosen], removed);
  set_device(*profile_);
  const char* const effect =
      shipped_to_ ? "so the precision is chosen without" : "so these kernels do without";
  options_.reporter.note(
      fmt::format("{} stands in for {}, and its times say nothing of that device{}",
                  devices[chosen].device_name, profile_->device_name,
                  removed.empty() ? "" : fmt::format("; it lacks, {}: {}", effect, join(removed))));
}

SessionOptions Compiler::session_options() const {
  return {.threads = options_.threads,
          .device = options_.device,
          .simulate = profile_,
          .reporter = options_.reporter};
}

Precision Compiler::precision() const {
  const bool gains = uses_gpu() || (targets_[0].library == Library::Cpu && targets_[0].has_half_arithmetic());
  return gains && options_.precision != PrecisionChoice::Fp32 ? Precision::Fp16 : Precision::Fp32;
}

bool Compiler::uses_gpu() const {
  return std::any_of(targets_.begin(), targets_.end(), std::mem_fn(&Target::is_gpu));
}

Package Compiler::build(const Graph& graph, const LayerNames& fp32_layers) {
  for (Target& target : targets_) target.fp32_layers = fp32_layers;
  if (options_.opt_level < 2) return latest_ = build_package(graph, targets_, nullptr, options_.reporter);
  const RecordDatabase database(options_.database ? *options_.database : default_database_path(),
                                RecordDatabase::Access::Read);
  RecordSource records(database, options_.use_shipped_records ? shipped_records() : std::vector<Record>());
  return latest_ = build_package(graph, targets_, &records, options_.reporter);
}

Package Compiler::generate(const Graph& graph) {
  if (options_.precision != PrecisionChoice::Auto || precision() == Precision::Fp32) return build(graph, {});
  if (shipped_to_) set_device(*profile_);
  const auto with_wide = [wide = passes::find_wide_values(graph).layers](LayerNames layers) {
    layers.insert(wide.begin(), wide.end());
    return layers;
  };
  const MixedPrecision chosen = choose_precision(
      graph, options_.samples, tolerance_of(options_),
      [&](const LayerNames& fp32_layers) { return build(graph, with_wide(fp32_layers)); }, runner_,
      session_options());
  const LayerNames kept = with_wide(chosen.fp32_layers);
  options_.reporter.note(fmt::format(
      "the error on the samples is {:.2g}, within {:.2g}, with {}", chosen.error, tolerance_of(options_),
      kept.empty() ? "every layer in fp16"
                   : "these layers kept in fp32: " + join({kept.begin(), kept.end()})));
  if (shipped_to_) set_device(*shipped_to_);
  return build(graph, kept);
}

bool Compiler::lower_group_limit(const LimitError& error) {
  if (error.limit.name != "CL_KERNEL_WORK_GROUP_SIZE" || error.limit.available < 1) return false;
  bool lowered = false;
  for (Target& target : targets_) {
    if (!target.is_gpu() || error.limit.available >= target.device.max_work_group_size) continue;
    target.device.max_work_group_size = error.limit.available;
    lowered = true;
  }
  return lowered;
}

bool Compiler::refuse_schedules(const std::vector<size_t>& steps) {
  bool is_news = false;
  for (const size_t index : steps) {
    if (index >= latest_.steps.size() || latest_.steps[index].kind != StepKind::Kernel) continue;
    const Step& step = latest_.steps[index];
    const std::string key = workload_key(workload_of(step));
    for (Target& target : targets_) {
      if (target.is_gpu()) is_news |= target.refused_schedules[key].insert(step.schedule).second;
    }
  }
  return is_news;
}

bool Compiler::asks_the_driver() const {
  return options_.opt_level >= 2 && std::ranges::any_of(targets_, [](const Target& target) {
           return target.is_gpu() && target.device.kind == DeviceKind::Gpu && !target.device.simulated;
         });
}

void Compiler::build_in_workers(const Package& package) const {
  // Each takes some hundreds of megabytes of the device.
  constexpr int kMostBuilders = 8;
  if (!options_.remote && package.device && package.device->compute_capability > 0)
    build_ahead(package, session_options(), std::min(available_cores(), kMostBuilders));
}

bool Compiler::avoid_private_memory(const Package& package) {
  constexpr int kMostHalvings = 3;
  const std::vector<int64_t> bytes = runner_.load(package, session_options());
  std::set<std::string> spilling;
  int64_t kernels = 0, reporting = 0;
  for (size_t index = 0; index < package.steps.size(); ++index) {
    const Step& step = package.steps[index];
    if (step.launches.empty() || package.programs[step.launches[0].program].runs_on != Memory::Device)
      continue;
    ++kernels;
    if (bytes.at(index) == 0) continue;
    ++reporting;
    if (!step.tuned) spilling.insert(workload_key(workload_of(step)));
  }
  // Some drivers count a kernel's registers as private memory. Building a whole model again would gain
  // nothing.
  if (reporting == kernels && kernels > kMostHalvings) return false;
  std::erase_if(spilling, [&](const std::string& key) { return always_private_.contains(key); });
  for (const std::string& key : spilling) {
    for (Target& target : targets_) {
      if (++target.halvings[key] <= kMostHalvings) continue;
      target.halvings.erase(key);
      always_private_.insert(key);
    }
  }
  return !spilling.empty();
}

Package Compiler::generate_for(const Graph& graph, const std::function<void(const Package&)>& use) {
  std::exception_ptr first_refusal;
  const auto fall_back = [&](const DeviceError& error, const std::vector<size_t>& steps) {
    if (!refuse_schedules(steps)) return false;
    if (!first_refusal) first_refusal = std::current_exception();
    options_.reporter.note(fmt::format("{}; compiling again without that schedule", error.what()));
    return true;
  };
  for (;;) {
    try {
      Package package = generate(graph);
      // A driver that takes no kernel at all is broken, and running everything elsewhere would hide that.
      if (first_refusal && !launches_on_device(package)) break;
      if (asks_the_driver() && launches_on_device(package)) {
        build_in_workers(package);
        if (avoid_private_memory(package)) continue;
      }
      use(package);
      latest_ = {};
      return package;
    } catch (const BuildError& error) {
      if (!fall_back(error, error.steps)) throw;
    } catch (const LimitError& error) {
      if (lower_group_limit(error)) {
        options_.reporter.note(fmt::format("{}; compiling again within that limit", error.what()));
      } else if (!error.step || !fall_back(error, {*error.step})) {
        throw;
      }
    }
  }
  std::rethrow_exception(first_refusal);
}

}  // namespace tilewright
