// Packages put together by hand, so that the runtime is tested without the compiler.
#pragma once

#include <numeric>

#include "core/files.hpp"
#include "runtime/host.hpp"
#include "runtime/requirements.hpp"

namespace tilewright {

inline Tensor ramp(int64_t count, float start = 0) {
  Tensor tensor({DType::Float32, {count}});
  std::iota(tensor.values<float>().begin(), tensor.values<float>().end(), start);
  return tensor;
}

inline View whole(const Package& package, BufferId buffer) {
  const TensorType type{DType::Float32, {package.buffers[buffer].elements}};
  return {buffer, type, Layout::dense(type)};
}

/// y = (x + ramp) + x, in two steps. Buffers: x, the ramp, the first sum, y.
inline Package two_additions(Memory memory, int64_t count = 64) {
  Package package;
  package.threads = 2;
  package.buffers = {{.memory = memory, .elements = count, .pool = 0},
                     {.memory = memory, .elements = count, .constant = ramp(count)},
                     {.memory = memory, .elements = count, .pool = 1},
                     {.memory = memory, .elements = count, .pool = 2}};
  package.programs = {{.runs_on = memory, .entry = "add"}};
  if (memory == Memory::Host) {
    const std::string library = read_file(TEST_KERNELS);
    package.native_library.assign(bytes_of(library).begin(), bytes_of(library).end());
    package.native_platform = host_platform();
  } else {
    package.programs[0].source = R"(
      kernel void add(global const float* left, global const float* right, global float* sum) {
        sum[get_global_id(0)] = left[get_global_id(0)] + right[get_global_id(0)];
      })";
  }
  for (const std::vector<BufferId>& buffers : {std::vector{0, 1, 2}, std::vector{2, 0, 3}}) {
    package.steps.push_back({.layers = {{"sum" + std::to_string(package.steps.size()), "Add"}},
                             .target = memory == Memory::Host ? "cpu" : "opencl",
                             .schedule = "by_hand",
                             .inputs = {whole(package, buffers[0]), whole(package, buffers[1])},
                             .outputs = {whole(package, buffers[2])},
                             .launches = {{.arguments = buffers, .groups = {count, 1, 1}}}});
  }
  package.inputs = {{"x", whole(package, 0)}};
  package.outputs = {{"y", whole(package, 3)}};
  return package;
}

/// What two_additions gives for ramp(count, start).
inline std::vector<double> two_additions_result(int64_t count, float start) {
  std::vector<double> result(count);
  for (int64_t index = 0; index < count; ++index) result[index] = 3.0 * index + 2 * start;
  return result;
}

/// y = 2 x for 24 elements, from an image of halves to one of floats.
inline Package doubling_image() {
  Package package;
  package.buffers = {{.dtype = DType::Float16, .elements = 24, .pool = 0},
                     {Memory::Device, DType::Float16, 24, 3, std::nullopt, 1},
                     {Memory::Device, DType::Float32, 24, 2, std::nullopt, 2}};
  package.programs = {{Memory::Device, "twice", R"(
    kernel void twice(read_only image2d_t from, write_only image2d_t to) {
      const sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
      const int texel = get_global_id(0);
      write_imagef(to, (int2)(texel % 2, texel / 2), 2 * read_imagef(from, nearest, (int2)(texel % 3, texel / 3)));
    })"}};
  const TensorType type{DType::Float32, {24}};
  const View x{0, type, {{1}, 0, DType::Float16}}, image{1, type, {{1}, 0, DType::Float16, 3}};
  package.steps = {{.kind = StepKind::Transfer, .inputs = {x}, .outputs = {image}},
                   {.layers = {{"twice", "Mul"}}, .launches = {{.arguments = {1, 2}, .groups = {6, 1, 1}}}}};
  package.inputs = {{"x", x}};
  package.outputs = {{"y", {2, type, {{1}, 0, DType::Float32, 2}}}};
  return package;
}

}  // namespace tilewright
