#include "runtime/validation.hpp"

#include <set>

#include "core/error.hpp"
#include "ops/limits.hpp"

namespace tilewright {
namespace {

/// Far above any real size, and low enough that no sum or product of sizes overflows.
constexpr int64_t kMaxSize = int64_t{1} << 38;
constexpr int64_t kMaxGroupSize = int64_t{1} << 20;

void require(bool holds, std::string_view what) {
  if (!holds) throw InputError("the package is damaged: {}", what);
}

bool within(int64_t value, int64_t low, int64_t high) { return value >= low && value <= high; }

void validate_buffer(const Buffer& buffer) {
  require(within(buffer.elements, 0, kMaxSize) && within(buffer.image_width, 0, kMaxSize),
          "a buffer's size is out of range");
  require(within(buffer.pool_offset, 0, buffer.memory == Memory::Host ? kMaxSize : 0) &&
              buffer.pool_offset % Tensor::kAlignment == 0,
          "a buffer's place in its pool is out of range");
  require(buffer.image_width == 0 ||
              (buffer.memory == Memory::Device && buffer.elements % (4 * buffer.image_width) == 0 &&
               (buffer.dtype == DType::Float16 || buffer.dtype == DType::Float32)),
          "an image is not whole rows of floats on the device");
  if (!buffer.constant) return;
  require(buffer.memory != Memory::Dynamic &&
              (buffer.awaits_recipe()
                   ? buffer.recipe->size() == buffer.elements
                   : buffer.constant->dtype() == buffer.dtype && buffer.constant->size() == buffer.elements),
          "a constant does not fill its buffer");
}

const Buffer& buffer_at(const Package& package, BufferId id) {
  require(within(id, 0, std::ssize(package.buffers) - 1), "a buffer is missing");
  return package.buffers[id];
}

void validate_view(const Package& package, const View& view) {
  const Buffer& buffer = buffer_at(package, view.buffer);
  check_limits(view.type);
  if (buffer.memory == Memory::Dynamic) return;
  require(view.type.is_bounded() && view.layout.strides.size() == view.type.shape.size(),
          "a tensor has no place in its buffer");
  // The host checks a live one each time that it reads or writes it.
  if (!view.type.live.empty() || !view.layout.is_fixed()) return;
  require(within(view.layout.offset.fixed(), 0, kMaxSize) &&
              span_of(view.type.shape, view.layout) <= buffer.bytes() / size_of(view.layout.storage),
          "a tensor reaches past its buffer");
}

void validate_launch(const Package& package, const Launch& launch) {
  require(within(launch.program, 0, std::ssize(package.programs) - 1), "a program is missing");
  const Memory place = package.programs[launch.program].runs_on;
  require(place != Memory::Dynamic && !launch.arguments.empty(), "a launch has nothing to run on");
  for (const BufferId argument : launch.arguments)
    require(buffer_at(package, argument).memory == place, "a kernel's argument lies in the wrong memory");
  for (size_t axis = 0; axis < launch.groups.size(); ++axis) {
    require(within(launch.groups[axis], 0, INT32_MAX) && within(launch.group_size[axis], 1, kMaxGroupSize),
            "a launch's size is out of range");
  }
}

void validate_step(const Package& package, const Step& step) {
  for (const View& view : step.inputs) validate_view(package, view);
  for (const View& view : step.outputs) validate_view(package, view);
  for (const Launch& launch : step.launches) {
    validate_launch(package, launch);
    require(package.programs[launch.program].runs_on == package.programs[step.launches[0].program].runs_on,
            "a kernel runs on both the host and the device");
  }
  if (step.kind == StepKind::Reference) {
    require(step.inputs.size() == step.graph.inputs().size() &&
                step.outputs.size() == step.graph.outputs().size(),
            "a step's tensors do not match its graph");
  } else if (step.kind == StepKind::Transfer) {
    require(step.inputs.size() == 1 && step.outputs.size() == 1, "a copy needs two tensors");
    const Buffer& from = package.buffers[step.inputs[0].buffer];
    const Buffer& to = package.buffers[step.outputs[0].buffer];
    require(from.bytes() == to.bytes() && from.memory != to.memory && from.memory != Memory::Dynamic &&
                to.memory != Memory::Dynamic,
            "a copy is not between equal buffers on the host and the device");
  } else if (step.kind == StepKind::Check) {
    Size count;
    for (const IndexCheck& check : step.checks) {
      require(within(check.count.least(), 0, kMaxTensorElements) &&
                  within(check.extent.most(), 0, kMaxTensorElements),
              "a check of indices is out of range");
      count += check.count;
    }
    require(step.inputs.size() == 1 && step.inputs[0].type == TensorType::of(DType::Int64, Sizes{count}) &&
                package.buffers[step.inputs[0].buffer].memory != Memory::Dynamic,
            "the checks of indices do not match their tensor");
  } else if (step.kind == StepKind::Loop) {
    const Repeat& repeat = step.repeat;
    require(repeat.counter.symbol() != nullptr &&
                (step.inputs.empty() ||
                 (repeat.trips.symbol() != nullptr && step.inputs[0].type == TensorType{DType::Bool, {}})),
            "a loop has no counter or no condition");
  }
}

/// `taken` has the launches of the convoys before it.
void validate_convoy(const Package& package, const Convoy& convoy,
                     std::set<std::pair<size_t, size_t>>& taken) {
  validate_launch(package, {convoy.program, convoy.arguments});
  require(package.programs[convoy.program].runs_on == Memory::Device && !convoy.members.empty() &&
              within(convoy.most_groups, 1, INT32_MAX / std::ssize(convoy.members)),
          "a convoy's size is out of range");
  for (const auto& [step, launch] : convoy.members) {
    require(step < package.steps.size() && launch < package.steps[step].launches.size() &&
                package.programs[package.steps[step].launches[launch].program].runs_on == Memory::Device,
            "a convoy's launch is missing");
    require(taken.emplace(step, launch).second, "a launch is in a convoy twice");
  }
}

void validate_entry(const Package& package, const Entry& entry, size_t end) {
  require(
      end <= package.steps.size() && entry.first_step <= end && entry.commit_steps <= end - entry.first_step,
      "an entry point's steps are missing");
  for (const NamedView& port : entry.inputs) validate_view(package, port.view);
  for (const NamedView& port : entry.outputs) validate_view(package, port.view);
  for (const StateUse& use : entry.state_uses) {
    require(use.state < package.states.size() && use.before.is_bounded() && use.after.is_bounded(),
            "a state is missing");
  }
  std::vector<size_t> ends = {end - entry.commit_steps};
  for (size_t step = entry.first_step; step < end; ++step) {
    while (ends.size() > 1 && ends.back() == step) ends.pop_back();
    if (package.steps[step].kind != StepKind::Loop) continue;
    require(step < ends.back() && package.steps[step].repeat.steps < ends.back() - step,
            "a loop's steps are missing");
    ends.push_back(step + 1 + package.steps[step].repeat.steps);
  }
}

}  // namespace

void validate(const Package& package) {
  for (const Buffer& buffer : package.buffers) validate_buffer(buffer);
  for (const Step& step : package.steps) validate_step(package, step);
  std::set<std::pair<size_t, size_t>> taken;
  for (const Convoy& convoy : package.convoys) validate_convoy(package, convoy, taken);
  for (const StateBuffer& state : package.states) validate_view(package, state.view);
  const std::vector<const Entry*> entries = entries_of(package);
  for (size_t position = 0; position < entries.size(); ++position)
    validate_entry(package, *entries[position], end_of_entry(package, position));
}

}  // namespace tilewright
