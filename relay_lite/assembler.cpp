#include "relay_lite/assembler.hpp"

#include <algorithm>
#include <mutex>
#include <set>
#include <unordered_map>

#include "core/parallel.hpp"
#include "relay_lite/passes/memory_plan.hpp"
#include "relay_lite/pipeline.hpp"
#include "targets/generator.hpp"
#include "targets/target_string.hpp"

namespace tilewright {
namespace {

std::vector<Layer> layers_of(const Graph& graph) {
  std::vector<Layer> layers;
  std::set<std::pair<std::string, std::string>> seen;
  for (const Node& node : graph.nodes()) {
    for (const Layer& layer :
         node.layers.empty() ? std::vector<Layer>{{"", op_name(node.op)}} : node.layers) {
      if (seen.emplace(layer.name, layer.type).second) layers.push_back(layer);
    }
  }
  return layers;
}

/// What one kernel step adds to the package.
struct Product {
  /// The job that generates this step's code.
  size_t original = 0;
  targets::Generated generated;
  std::vector<std::optional<Tensor>> constants;
};

}  // namespace

Assembler::Assembler(std::span<const Target> targets) {
  package.target = target_string(targets);
  package.opt_level = targets[0].opt_level;
  package.threads = targets[0].cpu.threads;
  for (const Target& target : targets) {
    if (target.uses_opencl()) package.device = target.device;
    if (target.library == Library::Cpu) {
      package.native_platform = target.cpu.platform;
      package.native_features = target.cpu.features;
    }
  }
}

View Assembler::add_tensor(const TensorType& type, const Layout& layout, Memory memory) {
  if (!is_static(type.shape)) {
    package.buffers.push_back({Memory::Dynamic, type.dtype});
    return {static_cast<BufferId>(package.buffers.size()) - 1,
            type,
            {std::vector<int64_t>(type.shape.size(), 0), 0, type.dtype}};
  }
  // An image has whole rows.
  const int64_t row = std::max<int64_t>(4 * layout.image_width, 1);
  package.buffers.push_back(
      {memory, layout.storage, (span_of(type.shape, layout) + row - 1) / row * row, layout.image_width});
  return {static_cast<BufferId>(package.buffers.size()) - 1, type, layout};
}

View Assembler::add_constant(const Tensor& tensor) {
  View view = add_tensor(tensor.type(), Layout::dense(tensor.type()), Memory::Host);
  package.buffers.back().constant = tensor.reshaped({tensor.size()});
  return view;
}

void Assembler::add_kernel(Graph graph, std::vector<View> inputs, const View& output, const Target& target,
                           const Selection& selection) {
  jobs_.push_back({package.steps.size(), &target});
  package.steps.push_back({StepKind::Kernel,
                           layers_of(graph),
                           std::string(to_string(selection.library)),
                           selection.choice->schedule,
                           selection.choice->config,
                           selection.tuned,
                           selection.reason,
                           count_flops(graph),
                           std::move(graph),
                           std::move(inputs),
                           {output}});
}

void Assembler::add_reference(Graph graph, std::vector<View> inputs, std::vector<View> outputs,
                              std::string reason) {
  package.steps.push_back({StepKind::Reference,
                           layers_of(graph),
                           "reference",
                           "reference",
                           {},
                           false,
                           std::move(reason),
                           count_flops(graph),
                           std::move(graph),
                           std::move(inputs),
                           std::move(outputs)});
}

View Assembler::add_transfer(const View& view, Memory memory) {
  const Buffer source = package.buffers[view.buffer];
  package.buffers.push_back(
      {memory, source.dtype, source.elements, memory == Memory::Device ? source.image_width : 0});
  View copy = view;
  copy.buffer = static_cast<BufferId>(package.buffers.size()) - 1;
  copy.layout.image_width = package.buffers.back().image_width;
  package.steps.push_back(
      {.kind = StepKind::Transfer,
       .schedule = "transfer",
       .reason = memory == Memory::Device ? "from the host to the device" : "from the device to the host",
       .inputs = {view},
       .outputs = {copy}});
  return copy;
}

Package Assembler::finish(const Reporter& reporter) {
  const auto choice_of = [](const Step& step) { return Choice{step.schedule, step.config}; };
  std::vector<Product> products(jobs_.size());
  std::unordered_map<std::string, size_t> originals;
  for (size_t job = 0; job < jobs_.size(); ++job) {
    const Step& step = package.steps[jobs_[job].step];
    products[job].original =
        originals.emplace(targets::code_key(workload_of(step), *jobs_[job].target, choice_of(step)), job)
            .first->second;
  }

  targets::Linker linker;
  std::mutex reporting;
  int64_t done = 0;
  parallel_for(static_cast<int64_t>(jobs_.size()), [&](int64_t job) {
    const Step& step = package.steps[jobs_[job].step];
    const Workload workload = workload_of(step);
    Product& product = products[job];
    if (product.original == job) {
      product.generated = targets::generate(workload, *jobs_[job].target, choice_of(step), linker);
    } else {
      product.generated.buffers = targets::plan_buffers(workload, *jobs_[job].target, choice_of(step));
    }
    for (const ir::Buffer& buffer : product.generated.buffers) {
      product.constants.push_back(buffer.contents ? std::optional(buffer.contents()) : std::nullopt);
    }
    const std::scoped_lock lock(reporting);
    reporter.progress("Generating kernels", ++done, static_cast<int64_t>(jobs_.size()));
  });
  package.native_library = linker.link();

  std::unordered_map<std::string, int> programs;
  for (size_t job = 0; job < jobs_.size(); ++job) {
    Step& step = package.steps[jobs_[job].step];
    const Product& product = products[job];
    std::vector<BufferId> ids(product.generated.buffers.size(), -1);
    const auto id_of = [&](int position) {
      const ir::Buffer& buffer = product.generated.buffers[position];
      if (buffer.kind == ir::BufferKind::Input) return step.inputs[buffer.input].buffer;
      if (buffer.kind == ir::BufferKind::Output) return step.outputs[0].buffer;
      if (ids[position] < 0) {
        ids[position] = static_cast<BufferId>(package.buffers.size());
        package.buffers.push_back({memory_of(*jobs_[job].target), buffer.dtype, buffer.elements,
                                   buffer.image_width, product.constants[position]});
      }
      return ids[position];
    };
    for (const targets::GeneratedKernel& kernel : products[product.original].generated.kernels) {
      const auto [program, is_new] =
          programs.emplace(kernel.program.entry, static_cast<int>(package.programs.size()));
      if (is_new) package.programs.push_back(kernel.program);
      Launch launch{program->second, {}, {kernel.groups, 1, 1}, {kernel.group_size, 1, 1}};
      std::ranges::transform(kernel.buffers, std::back_inserter(launch.arguments), id_of);
      step.launches.push_back(std::move(launch));
    }
  }
  passes::plan_memory(package);
  return std::move(package);
}

}  // namespace tilewright
