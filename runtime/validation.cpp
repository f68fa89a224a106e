#include "runtime/validation.hpp"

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
  require(!buffer.constant || (buffer.memory != Memory::Dynamic && buffer.constant->dtype() == buffer.dtype &&
                               buffer.constant->size() == buffer.elements),
          "a constant does not fill its buffer");
}

const Buffer& buffer_at(const Package& package, BufferId id) {
  require(within(id, 0, std::ssize(package.buffers) - 1), "a buffer is missing");
  return package.buffers[id];
}

void validate_view(const Package& package, const View& view) {
  const Buffer& buffer = buffer_at(package, view.buffer);
  check_limits(view.type.shape);
  if (buffer.memory == Memory::Dynamic) return;
  require(within(view.layout.offset, 0, kMaxSize) &&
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
  for (const Launch& launch : step.launches) validate_launch(package, launch);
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
  }
}

void validate_index_checks(const Package& package, const View& indices) {
  validate_view(package, indices);
  int64_t count = 0;
  for (const IndexCheck& check : package.index_checks) {
    require(within(check.count, 0, kMaxTensorElements) && within(check.extent, 0, kMaxTensorElements),
            "a check of indices is out of range");
    count += check.count;
  }
  require(indices.type == TensorType{DType::Int64, {count}} &&
              package.buffers[indices.buffer].memory != Memory::Dynamic,
          "the checks of indices do not match their tensor");
}

}  // namespace

void validate(const Package& package) {
  for (const Buffer& buffer : package.buffers) validate_buffer(buffer);
  for (const Step& step : package.steps) validate_step(package, step);
  for (const NamedView& port : package.inputs) validate_view(package, port.view);
  for (const NamedView& port : package.outputs) validate_view(package, port.view);
  if (package.computed_indices) validate_index_checks(package, *package.computed_indices);
}

}  // namespace tilewright
