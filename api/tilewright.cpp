#include "api/tilewright.hpp"

#include <algorithm>
#include <utility>

#include "accuracy/reproducer.hpp"
#include "accuracy/self_test.hpp"
#include "api/compiler.hpp"
#include "api/quantize.hpp"
#include "api/variants.hpp"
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

bool may_blame_winograd(const Package& package, const CheckReport& report) {
  const auto uses_winograd = [](const Step& step) { return step.schedule.starts_with("winograd"); };
  if (report.wrong_kernel) return uses_winograd(report.wrong_kernel->step);
  return !report.passed() && std::ranges::any_of(package.steps, uses_winograd);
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
  std::vector<Compiler> compilers = compilers_for(target, options);
  const QuantizedModel model = quantize_for(graph, options);
  std::optional<SelfTestMaker> self_test;
  if (options.self_test) self_test.emplace(model.graph, *options.self_test);
  std::vector<Package> variants;
  for (Compiler& compiler : compilers) {
    Package& variant = variants.emplace_back(compiler.generate_for(model.graph, [&](const Package& package) {
      if (uses_opencl(package) && !compiler.simulates() && !compiler.asks_the_driver())
        compiler.runner().load(package, compiler.session_options());
    }));
    compiler.runner().channel().reset();
    variant.quantization = model.report;
    if (self_test) variant.self_test = self_test->for_precision(compiler.precision());
  }
  return join_variants(std::move(variants), options);
}

CheckReport check(const Graph& graph, std::string_view target, const CheckOptions& options) {
  return check_each(graph, {std::string(target)}, options).front();
}

std::vector<CheckReport> check_each(const Graph& graph, const std::vector<std::string>& targets,
                                    const CheckOptions& options) {
  if (options.inputs.empty() && !options.expected.empty() && !graph.given_inputs().empty())
    throw InputError("expected values need the inputs that they were computed from");

  CompileOptions compile_options = options.compile;
  if (compile_options.samples.empty() && !options.inputs.empty() &&
      &find_entry(graph, options.entry) == &graph)
    compile_options.samples = {options.inputs};
  // Every target is resolved first, so that a mistake in the last is not found after minutes.
  std::vector<Compiler> compilers;
  compilers.reserve(targets.size());
  for (const std::string& target : targets)
    compilers.emplace_back(target, compile_options, purpose_of(options));

  const QuantizedModel model = quantize_for(graph, compile_options);
  const Graph& judged = model.graph;
  Checker checker = options.inputs.empty() ? Checker::seeded(judged, options.seed, options.expected)
                                           : Checker(judged, options.inputs, options.expected, options.entry);
  checker.follow(options.steps, options.seed);
  checker.widen(options.seed);
  std::vector<CheckReport> reports;
  std::filesystem::path reproducer = options.reproducer;
  for (Compiler& compiler : compilers) {
    Package package;
    const auto compile_and_check = [&] {
      CheckReport result;
      package = compiler.generate_for(judged, [&](const Package& candidate) {
        result = checker.check(candidate, compiler.precision(), compiler.runner(),
                               session_options(compiler, options));
      });
      compiler.runner().channel().reset();
      return result;
    };
    CheckReport& report = reports.emplace_back(compile_and_check());
    report.quantization = model.report;
    if (report.wrong_kernel && !reproducer.empty())
      save_wrong_kernel(package, compiler, std::exchange(reproducer, {}), report);
    if (!may_blame_winograd(package, report)) continue;
    compiler.forbid_winograd();
    if (compile_and_check().passed()) {
      report.problems.emplace_back(
          "Winograd is the cause, and the check passes with --winograd 0: it spreads the rounding error of a "
          "large value over its neighbours");
    }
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
  return Checker(fixed_at(reproducer.workload, reproducer.sizes()).graph, reproducer.inputs)
      .check(build_workload(reproducer.workload, target, reproducer.choice), reproducer.precision,
             compiler.runner(), session_options(compiler, options));
}

}  // namespace tilewright
