#include "relay_lite/generation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <map>
#include <mutex>
#include <unordered_map>

#include "core/files.hpp"
#include "core/parallel.hpp"
#include "relay_lite/convoys.hpp"
#include "runtime/descriptions.hpp"
#include "targets/generator.hpp"
#include "targets/target_string.hpp"

namespace tilewright {
namespace {

/// No config should take this long, so one that does is reported.
constexpr double kSlowKernelSeconds = 3;

/// The processor time of this thread, which other work on the machine does not change.
double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

/// Packed constants by their contents, so equal ones are one buffer however they came about.
class ConstantPool {
 public:
  struct Entry {
    Tensor contents;
    std::optional<Recipe> recipe;
    BufferId buffer = -1;
  };

  /// Any thread may call this. With `keeps_source`, the recipe starts from the weights as the model has them.
  Entry& add(const ir::Buffer& buffer, Memory memory, bool keeps_source) {
    Recipe recipe = keeps_source ? buffer.contents() : buffer.contents().packed();
    Entry entry{recipe.expand(buffer.dtype)};
    if (recipe.packing || recipe.mixing) {
      Tensor& source = recipe.source.values;
      if (size_of(source.dtype()) > size_of(buffer.dtype) &&
          is_float(source.dtype()) == is_float(buffer.dtype))
        source = source.cast(buffer.dtype);
      source = add({source}, 0, Memory::Dynamic).contents;
      entry.recipe = std::move(recipe);
    }
    return add(std::move(entry), buffer.image_width, memory);
  }

  /// Weights that are packed in just one way are stored so, and can then be used where they lie.
  void pack_single_uses() {
    std::map<const std::byte*, int> uses;
    const auto source_of = [](const Entry& entry) { return entry.recipe->source.values.bytes().data(); };
    for (const auto& [key, entry] : entries_) {
      if (entry.recipe) ++uses[source_of(entry)];
    }
    for (auto& [key, entry] : entries_) {
      if (entry.recipe && uses[source_of(entry)] == 1)
        entry.recipe = entry.recipe->mixing ? std::optional(entry.recipe->packed()) : std::nullopt;
    }
  }

 private:
  Entry& add(Entry fresh, int64_t image_width, Memory memory) {
    const Tensor& contents = fresh.contents;
    const std::string_view bytes = text_of(contents.bytes());
    // Hashing all of a large tensor would take as long as packing it.
    const std::string key = fmt::format("{} {} {} {}", std::hash<std::string_view>()(bytes.substr(0, 4096)),
                                        to_string(contents.type()), image_width, static_cast<int>(memory));
    const std::scoped_lock lock(mutex_);
    for (auto [entry, end] = entries_.equal_range(key); entry != end; ++entry) {
      if (text_of(entry->second.contents.bytes()) == bytes) return entry->second;
    }
    return entries_.emplace(key, std::move(fresh))->second;
  }

  std::mutex mutex_;
  std::unordered_multimap<std::string, Entry> entries_;
};

/// What one kernel step adds to the package.
struct Product {
  /// The first step with the same code, which generates it.
  size_t original = 0;
  targets::Repeats repeats;
  targets::Generated generated;
  /// For each buffer; null if it is no constant.
  std::vector<ConstantPool::Entry*> constants;
  double seconds = 0;
};

targets::Repeats repeats_of(const Step& step, const Target& target) {
  targets::Repeats repeats;
  for (int position = 0; target.is_gpu() && position < std::ssize(step.inputs); ++position) {
    const View& input = step.inputs[position];
    const auto first =
        static_cast<int>(std::ranges::find(step.inputs, input.buffer, &View::buffer) - step.inputs.begin());
    if (first < position && input.layout.image_width == 0) repeats[position] = first;
  }
  return repeats;
}

Package empty_package(std::span<const Target> targets) {
  Package package{
      .target = target_string(targets), .opt_level = targets[0].opt_level, .threads = targets[0].cpu.threads};
  for (const Target& target : targets) {
    if (target.is_gpu()) package.device = target.device;
    if (target.library != Library::Cpu) continue;
    package.native_platform = target.cpu.platform;
    package.native_features = target.cpu.features;
  }
  return package;
}

/// The package's buffer for each of a step's own, which is added when a launch first takes it.
BufferId buffer_for(Package& package, const PlacedGraph::Kernel& kernel, const ir::Buffer& buffer,
                    ConstantPool::Entry* constant, BufferId& scratch) {
  const Step& step = package.steps[kernel.step];
  if (buffer.kind == ir::BufferKind::Input) return step.inputs[buffer.position].buffer;
  if (buffer.kind == ir::BufferKind::Output) return step.outputs[buffer.position].buffer;
  BufferId& id = constant != nullptr ? constant->buffer : scratch;
  if (id >= 0) return id;
  Buffer& added = package.buffers.emplace_back(
      Buffer{memory_of(*kernel.target), buffer.dtype, buffer.elements, buffer.image_width});
  if (constant != nullptr) {
    // Of several variants, most never run on the machine that compiles them.
    added.constant = constant->recipe && kernel.target->keeps_sources ? Tensor() : constant->contents;
    added.recipe = constant->recipe;
  }
  return id = static_cast<BufferId>(package.buffers.size()) - 1;
}

}  // namespace

Package generate_package(PlacedGraph placed, std::span<const Target> targets, const Reporter& reporter) {
  Package package = empty_package(targets);
  package.buffers = std::move(placed.buffers);
  package.steps = std::move(placed.steps);
  package.states = std::move(placed.states);
  static_cast<Entry&>(package) = std::move(placed.entries.front());
  package.other_entries.assign(placed.entries.begin() + 1, placed.entries.end());
  const std::vector<PlacedGraph::Kernel>& kernels = placed.kernels;
  std::vector<Product> products(kernels.size());
  std::unordered_map<std::string, size_t> originals;
  for (size_t index = 0; index < kernels.size(); ++index) {
    const auto& [step, workload, choice, target, offsets] = kernels[index];
    Product& product = products[index];
    product.repeats = repeats_of(package.steps[step], *target);
    product.original =
        originals.emplace(targets::code_key(workload, *target, choice, product.repeats), index).first->second;
  }

  targets::Linker linker;
  ConstantPool pool;
  const auto generate = [&](int64_t index) {
    const auto& [step, workload, choice, target, offsets] = kernels[index];
    Product& product = products[index];
    const double start = thread_seconds();
    product.generated = targets::generate(workload, *target, choice,
                                          product.original == index ? &linker : nullptr, product.repeats);
    product.seconds = thread_seconds() - start;
    for (const ir::Buffer& buffer : product.generated.buffers)
      product.constants.push_back(
          buffer.kind == ir::BufferKind::Constant
              ? &pool.add(buffer, memory_of(*target), target->keeps_sources || workload.shares_weights)
              : nullptr);
  };
  // Python hears of Ctrl-C only on the thread that called.
  parallel_for(std::ssize(kernels), generate,
               [&](int64_t done) { reporter.progress("Generating kernels", done, std::ssize(kernels)); });
  if (!targets[0].keeps_sources) pool.pack_single_uses();
  package.native_library = linker.link(package.native_platform);

  std::unordered_map<std::string, int> programs;
  std::vector<const targets::GeneratedKernel*> codes;
  for (size_t index = 0; index < kernels.size(); ++index) {
    const Product& product = products[index];
    if (product.seconds > kSlowKernelSeconds)
      reporter.note(fmt::format("{} took {:.1f} s to generate", describe_step(package, kernels[index].step),
                                product.seconds));
    std::vector<BufferId> scratch(product.generated.buffers.size(), -1);
    for (const targets::GeneratedKernel& code : products[product.original].generated.kernels) {
      const auto [program, is_new] =
          programs.emplace(code.program.entry, static_cast<int>(package.programs.size()));
      if (is_new) {
        package.programs.push_back(code.program);
        codes.push_back(&code);
      }
      Launch launch{program->second,
                    {},
                    {std::clamp<int64_t>(code.groups.most(), 0, INT32_MAX), 1, 1},
                    {code.group_size, 1, 1},
                    code.scalars.at(kernels[index].offsets),
                    code.groups.is_live() ? code.groups : 0};
      Sizes& conditions = package.steps[kernels[index].step].conditions;
      conditions.insert(conditions.end(), code.conditions.begin(), code.conditions.end());
      for (const int position : code.buffers)
        launch.arguments.push_back(buffer_for(package, kernels[index], product.generated.buffers[position],
                                              product.constants[position], scratch[position]));
      package.steps[kernels[index].step].launches.push_back(std::move(launch));
    }
  }
  if (const auto gpu = std::ranges::find_if(targets, &Target::is_gpu); gpu != targets.end())
    add_convoys(package, codes, *gpu);
  return package;
}

}  // namespace tilewright
