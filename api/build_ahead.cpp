#include "api/build_ahead.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "rpc/runner.hpp"
#include "rpc/worker.hpp"
#include "runtime/unbuilt.hpp"

namespace tilewright {
namespace {

/// A worker takes about as long to start as to build this many.
constexpr size_t kFewestEach = 3;
constexpr double kTimeoutSeconds = 120;

/// It builds its programs as it loads, and is never run.
Package shell_of(const Package& package) {
  Package shell{.target = package.target, .opt_level = package.opt_level, .threads = 1};
  shell.device = package.device;
  shell.buffers = {{Memory::Device, DType::Float32, 1}};
  shell.steps = {Step()};
  return shell;
}

}  // namespace

void build_ahead(const Package& package, const SessionOptions& options, int most_workers) {
  if (most_workers < 2 || !has_local_worker()) return;
  std::vector<int> unbuilt = unbuilt_programs(package, options);
  std::vector<Package> shares(std::min<size_t>(most_workers, unbuilt.size() / kFewestEach),
                              shell_of(package));
  if (shares.size() < 2) return;
  std::ranges::stable_sort(unbuilt, std::greater{},
                           [&](int program) { return package.programs[program].source.size(); });
  for (size_t index = 0; index < unbuilt.size(); ++index) {
    Package& share = shares[index % shares.size()];
    share.steps[0].launches.push_back({static_cast<int>(share.programs.size()), {0}});
    share.programs.push_back(package.programs[unbuilt[index]]);
  }
  const auto build = [&](int64_t index) {
    try {
      Runner(open_worker(), kTimeoutSeconds).load(shares[index], options);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the package's own session names the kernel.
    }
  };
  parallel_for(std::ssize(shares), build, [&](int64_t done) {
    options.reporter.progress("building OpenCL programs", done, std::ssize(shares));
  });
}

}  // namespace tilewright
