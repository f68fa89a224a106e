#include "relay_lite/convoys.hpp"

#include <algorithm>
#include <utility>

#include "relay_lite/pipeline.hpp"
#include "schedules/machine.hpp"
#include "targets/convoy.hpp"

namespace tilewright {
namespace {

/// All members get the same registers and local memory, so these bound what one can cost the others.
constexpr int kRegisters = 128;
constexpr int64_t kMostLocalBytes = 24 << 10;
/// Waiting groups keep those at work from spreading evenly, which slows a kernel that has much arithmetic.
/// These are about two microseconds of a compute unit's, and of its matrix unit's in a small kernel.
constexpr int64_t kMostFlops = 1'000'000, kMostMatrixFlops = 3'000'000;
/// A longer convoy takes long to build. The shortest repeat is long enough to be worth a launch.
constexpr size_t kMostKernels = 16, kShortestRepeat = 4;
/// A member may have this many times the groups that the device holds at once.
constexpr int kMostWaves = 2;

/// A kernel of the plan, with the short launches of all its variants.
struct ShortKernel {
  std::vector<Convoy::Member> members;
  std::vector<int> programs;
};

using Kernels = std::span<const ShortKernel>;

bool starts_with(Kernels kernels, Kernels start) {
  return kernels.size() >= start.size() && std::ranges::equal(kernels.first(start.size()), start, {},
                                                              &ShortKernel::programs, &ShortKernel::programs);
}

/// How many of the first kernels are repeated straight after them, or 0.
size_t period_of(Kernels kernels) {
  for (size_t period = kShortestRepeat; period <= std::min(kMostKernels, kernels.size() / 2); ++period) {
    if (starts_with(kernels.subspan(period), kernels.first(period))) return period;
  }
  return 0;
}

class ConvoyMaker {
 public:
  ConvoyMaker(Package& package, std::span<const targets::GeneratedKernel* const> codes, const Target& target)
      : package_(package), codes_(codes), target_(target), machine_(schedules::machine_of(target)) {}

  void join(size_t first_step, size_t end) {
    std::vector<ShortKernel> run;
    for (size_t step = first_step; step < end;) {
      ShortKernel kernel;
      do add_short_launches(step++, kernel);
      while (step < end && package_.steps[step].variant > 0);
      if (kernel.members.empty()) {
        cut(std::exchange(run, {}));
      } else {
        run.push_back(std::move(kernel));
      }
    }
    cut(run);
  }

 private:
  /// The groups that the device holds at once.
  int64_t capacity(int64_t threads, int64_t local_bytes) const {
    return target_.device.compute_units *
           machine_.groups_with(kRegisters, static_cast<int>(threads), local_bytes);
  }

  /// Short means that its groups all run at once, and mostly wait for their loads, at its smallest sizes.
  void add_short_launches(size_t index, ShortKernel& kernel) const {
    const Step& step = package_.steps[index];
    if (step.launches.empty() || step.target != to_string(target_.library)) return;
    const int64_t flops = step.samples.empty() ? step.flops : count_flops(graph_as_tried(workload_of(step)));
    const auto is_short = [&](const Launch& launch) {
      const targets::GeneratedKernel& code = *codes_[launch.program];
      const int64_t local_bytes = code.program.local_memory_bytes;
      const int64_t groups = launch.live_groups.is_live() ? launch.live_groups.least() : launch.groups[0];
      return local_bytes <= kMostLocalBytes && groups <= capacity(code.group_size, local_bytes) &&
             flops / target_.device.compute_units <=
                 (code.callable.uses_matrix_unit ? kMostMatrixFlops : kMostFlops);
    };
    if (!std::ranges::all_of(step.launches, is_short)) return;
    for (size_t launch = 0; launch < step.launches.size(); ++launch) {
      kernel.members.push_back({index, launch});
      kernel.programs.push_back(step.launches[launch].program);
    }
  }

  /// Each repeat of a model's layer is a convoy of its own, so that they all share one program.
  void cut(Kernels rest) {
    for (Kernels last; !rest.empty(); rest = rest.subspan(last.size())) {
      size_t length =
          last.size() >= kShortestRepeat && starts_with(rest, last) ? last.size() : period_of(rest);
      if (length == 0) {
        do ++length;
        while (length < std::min(kMostKernels, rest.size()) && period_of(rest.subspan(length)) == 0);
      }
      last = rest.first(length);
      add(last);
    }
  }

  void add(Kernels kernels) {
    Convoy convoy;
    std::vector<targets::ConvoyMember> members;
    std::vector<bool> is_constant;
    int64_t threads = 1;
    size_t numbers = 0;
    for (const ShortKernel& kernel : kernels) {
      for (const Convoy::Member& member : kernel.members) {
        const Launch& launch = package_.steps[member.step].launches[member.launch];
        convoy.members.push_back(member);
        members.push_back({codes_[launch.program]});
        for (const BufferId buffer : launch.arguments) {
          const auto position = std::ranges::find(convoy.arguments, buffer) - convoy.arguments.begin();
          members.back().arguments.push_back(static_cast<int>(position));
          if (position < std::ssize(convoy.arguments)) continue;
          convoy.arguments.push_back(buffer);
          is_constant.push_back(package_.buffers[buffer].constant.has_value());
        }
        threads = std::max(threads, launch.group_size[0]);
        numbers += 1 + launch.scalars.size();
      }
    }
    if (std::cmp_greater(8 * (convoy.arguments.size() + 1) + 4 * numbers,
                         target_.device.max_parameter_size)) {
      if (kernels.size() == 1) return;
      add(kernels.first(kernels.size() / 2));
      return add(kernels.subspan(kernels.size() / 2));
    }
    if (members.size() < 2 || (kernels.size() == 1 && convoy.members[0].step != convoy.members[1].step))
      return;
    Program program = targets::convoy_program(members, is_constant, kRegisters);
    convoy.most_groups = capacity(threads, program.local_memory_bytes) * kMostWaves;
    std::vector<Program>& programs = package_.programs;
    convoy.program =
        static_cast<int>(std::ranges::find(programs, program.entry, &Program::entry) - programs.begin());
    if (convoy.program == std::ssize(programs)) programs.push_back(std::move(program));
    package_.convoys.push_back(std::move(convoy));
  }

  Package& package_;
  std::span<const targets::GeneratedKernel* const> codes_;
  const Target& target_;
  const schedules::Machine& machine_;
};

}  // namespace

void add_convoys(Package& package, std::span<const targets::GeneratedKernel* const> codes,
                 const Target& target) {
  if (!target.has_convoys()) return;
  ConvoyMaker maker(package, codes, target);
  const std::vector<const Entry*> entries = entries_of(package);
  for (size_t position = 0; position < entries.size(); ++position)
    maker.join(entries[position]->first_step, end_of_entry(package, position));
}

}  // namespace tilewright
