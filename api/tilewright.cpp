#include "api/tilewright.hpp"

#include <utility>

#include "accuracy/inputs.hpp"
#include "accuracy/reproducer.hpp"
#include "api/compiler.hpp"
#include "relay_lite/pipeline.hpp"
#include "runtime/requirements.hpp"

namespace tilewright {
namespace {

SessionOptions session_options(const Compiler& compiler, const CheckOptions& options) {
  SessionOptions session = compiler.session_options();
  session.max_kernel_ms = options.max_kernel_ms;
  return session;
}

Purpose purpose_of(const CheckOptions& options) { return options.in_process ? Purpose::Run : Purpose::Check; }

Checker seeded_checker(const Graph& graph, const CheckOptions& options) {
  try {
    return {graph, seeded_inputs(graph, options.seed), options.expected};
  } catch (const InputError& error) {
    throw InputError("the model does not take seeded inputs, so give it real ones with --input: {}",
                     error.what());
  }
}

/// A reproducer that cannot be saved must not hide the wrong kernel.
void save_wrong_kernel(const Package& package, const Compiler& compiler, const std::filesystem::path& path,
                       CheckReport& report) {
  try {
    save_reproducer(make_reproducer(package, *report.wrong_kernel, compiler.targets()), path);
    report.wrong_kernel->reproducer = path;
  } catch (const InputError& error) {
    report.notes.push_back(fmt::format("no reproducer was saved: {}", error.what()));
  }
}

}  // namespace

Graph load(const std::filesystem::path& path, const LoadOptions& options) {
  if (has_signature(path, kPackageFormat))
    throw InputError("{} is a compiled package; expected the model that it was made from", path.string());
  if (has_signature(path, kReproducerFormat))
    throw InputError("{} is a reproducer, which only `check` takes; expected a model", path.string());
  return import_model(path, options);
}

Package compile(const Graph& graph, std::string_view target, const CompileOptions& options) {
  Compiler compiler(target, options, Purpose::Compile);
  return compiler.generate_for(graph, [&](const Package& package) {
    if (uses_opencl(package) && options.simulate.empty())
      compiler.runner().load(package, compiler.session_options());
  });
}

CheckReport check(const Graph& graph, std::string_view target, const CheckOptions& options) {
  return check_each(graph, {std::string(target)}, options).front();
}

std::vector<CheckReport> check_each(const Graph& graph, const std::vector<std::string>& targets,
                                    const CheckOptions& options) {
  if (options.inputs.empty() && !options.expected.empty() && !graph.inputs().empty())
    throw InputError("expected values need the inputs that they were computed from");

  CompileOptions compile_options = options.compile;
  if (compile_options.samples.empty() && !options.inputs.empty()) compile_options.samples = {options.inputs};
  // Every target is resolved first, so that a mistake in the last is not found after minutes.
  std::vector<Compiler> compilers;
  compilers.reserve(targets.size());
  for (const std::string& target : targets)
    compilers.emplace_back(target, compile_options, purpose_of(options));

  Checker checker = options.inputs.empty() ? seeded_checker(graph, options)
                                           : Checker(graph, options.inputs, options.expected);
  std::vector<CheckReport> reports;
  std::filesystem::path reproducer = options.reproducer;
  for (Compiler& compiler : compilers) {
    CheckReport& report = reports.emplace_back();
    const Package package = compiler.generate_for(graph, [&](const Package& candidate) {
      report = checker.check(candidate, compiler.precision(), compiler.runner(),
                             session_options(compiler, options));
    });
    compiler.runner().channel().reset();
    if (report.wrong_kernel && !reproducer.empty())
      save_wrong_kernel(package, compiler, std::exchange(reproducer, {}), report);
  }
  return reports;
}

CheckReport check_reproducer(const std::filesystem::path& path, const CheckOptions& options) {
  const Reproducer reproducer = load_reproducer(path);
  CompileOptions compile_options = options.compile;
  compile_options.opt_level = reproducer.opt_level;
  compile_options.precision =
      reproducer.precision == Precision::Fp16 ? PrecisionChoice::Fp16 : PrecisionChoice::Fp32;
  if (compile_options.threads == 0) compile_options.threads = reproducer.threads;
  const bool was_simulated = reproducer.device && reproducer.device->simulated;
  Compiler compiler(reproducer.target, compile_options, purpose_of(options),
                    was_simulated ? reproducer.device : std::nullopt);
  const Target& target = compiler.targets().front();
  if (reproducer.device && reproducer.device->device_name != target.device.device_name) {
    compile_options.reporter.note(fmt::format("the kernel went wrong on {}, and now runs on {}",
                                              reproducer.device->device_name, target.device.device_name));
  }
  return Checker(reproducer.workload.graph, reproducer.inputs)
      .check(build_workload(reproducer.workload, target, reproducer.choice), reproducer.precision,
             compiler.runner(), session_options(compiler, options));
}

}  // namespace tilewright
