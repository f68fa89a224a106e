#include "api/compiler.hpp"

#include <algorithm>

#include "autotune/record_source.hpp"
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
    if (target.uses_opencl() && machine.devices.empty())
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
  if (!options_.simulate.empty()) profile_ = find_profile(options_.simulate);
  if (profile_ && !profile_->assumed.empty())
    options_.reporter.note("the profile assumes cautious values for " + join(profile_->assumed));

  TargetOptions wanted{options_.opt_level,
                       options_.precision == PrecisionChoice::Fp32 ? Precision::Fp32 : Precision::Fp16,
                       options_.threads, options_.device, profile_};
  const auto machine = options_.remote ? std::optional(runner_.describe()) : std::nullopt;
  targets_ = machine ? resolve_for_agent(target, wanted, *machine, options_.reporter)
                     : resolve_targets(target, wanted, options_.reporter);
  for (Target& each : targets_) each.winograd_tile = options_.winograd_tile;
  if (!uses_opencl() && options_.precision != PrecisionChoice::Fp32) {
    options_.reporter.note("half precision is for OpenCL targets, so this one runs in fp32");
    for (Target& each : targets_) each.precision = Precision::Fp32;
  }
  if (profile_ && uses_opencl() &&
      (purpose != Purpose::Compile || options_.precision == PrecisionChoice::Auto))
    choose_stand_in(machine ? machine->devices : list_devices());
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
  for (Target& target : targets_) {
    if (target.uses_opencl()) target.device = *profile_;
  }
  options_.reporter.note(
      fmt::format("{} stands in for {}, and its times say nothing of that device{}",
                  devices[chosen].device_name, profile_->device_name,
                  removed.empty() ? "" : "; it lacks, so these kernels do without: " + join(removed)));
}

SessionOptions Compiler::session_options() const {
  return {.threads = options_.threads,
          .device = options_.device,
          .simulate = profile_,
          .reporter = options_.reporter};
}

Precision Compiler::precision() const {
  return uses_opencl() && options_.precision != PrecisionChoice::Fp32 ? Precision::Fp16 : Precision::Fp32;
}

bool Compiler::uses_opencl() const {
  return std::any_of(targets_.begin(), targets_.end(), std::mem_fn(&Target::uses_opencl));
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
  const MixedPrecision chosen = choose_precision(
      graph, options_.samples, options_.tolerance,
      [&](const LayerNames& fp32_layers) { return build(graph, fp32_layers); }, runner_, session_options());
  const LayerNames& kept = chosen.fp32_layers;
  options_.reporter.note(fmt::format(
      "the error on the samples is {:.2g}, within {:.2g}, with {}", chosen.error, options_.tolerance,
      kept.empty() ? "every layer in fp16"
                   : "these layers kept in fp32: " + join({kept.begin(), kept.end()})));
  return build(graph, kept);
}

bool Compiler::lower_group_limit(const LimitError& error) {
  if (error.limit.name != "CL_KERNEL_WORK_GROUP_SIZE" || error.limit.available < 1) return false;
  bool lowered = false;
  for (Target& target : targets_) {
    if (!target.uses_opencl() || error.limit.available >= target.device.max_work_group_size) continue;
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
      if (target.uses_opencl()) is_news |= target.refused_schedules[key].insert(step.schedule).second;
    }
  }
  return is_news;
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
