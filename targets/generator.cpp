#include "targets/generator.hpp"

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"
#include "ir/half_words.hpp"
#include "schedules/schedule.hpp"
#include "targets/native/passes.hpp"
#include "targets/opencl/passes.hpp"

namespace tilewright::targets {

namespace {

void read_each_once(ir::Kernel& kernel, const Repeats& repeats) {
  using Halide::Internal::Load;
  for (const auto& [position, earlier] : repeats) {
    const std::string own = ir::buffer_name(position), other = ir::buffer_name(earlier);
    kernel.body = rewrite<Load>(kernel.body, [&](const Load& load) -> Expr {
      if (load.name == ir::words_name(own)) return ir::word_of(other, load.index);
      return load.name == own ? ir::load_buffer(earlier, load.type, load.index) : &load;
    });
  }
}

}  // namespace

std::string code_key(const Workload& workload, const Target& target, const Choice& choice,
                     const Repeats& repeats) {
  std::string key = fmt::format("{} {} {} {}", workload_key(workload), to_string(target.library),
                                uses_half(workload.graph, target), choice.schedule);
  for (const auto& [name, value] : choice.config) key += fmt::format(" {}={}", name, value);
  for (const auto& [position, earlier] : repeats) key += fmt::format(" {}:{}", position, earlier);
  return key;
}

Generated generate(const Workload& workload, const Target& target, const Choice& choice, Linker* linker,
                   const Repeats& repeats) {
  const auto failure = [&](const char* cause) {
    return InternalError("the schedule {} failed on {}: {}", choice.schedule, describe(workload), cause);
  };
  try {
    ir::Pipeline pipeline = schedules::build(workload, target, choice);
    Generated generated{pipeline.buffers};
    if (linker == nullptr) return generated;
    const std::string stem = "kernel_" + hash_of(bytes_of(code_key(workload, target, choice))).substr(0, 16);
    for (ir::Kernel& kernel : pipeline.kernels) {
      read_each_once(kernel, repeats);
      const std::string entry = fmt::format("{}_{}", stem, generated.kernels.size());
      generated.kernels.push_back(target.is_gpu()
                                      ? generate_opencl(pipeline, kernel)
                                      : generate_native(pipeline, kernel, target.cpu, entry, *linker));
    }
    return generated;
  } catch (const Halide::Error& error) {
    throw failure(error.what());
  } catch (const InternalError& error) {
    throw failure(error.what());
  }
}

}  // namespace tilewright::targets
