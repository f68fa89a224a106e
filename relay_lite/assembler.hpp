// Collects a package's buffers and steps, and then generates the code of all its kernels at once.
#pragma once

#include <span>

#include "core/progress.hpp"
#include "runtime/package.hpp"
#include "targets/selection.hpp"

namespace tilewright {

inline Memory memory_of(const Target& target) { return target.uses_opencl() ? Memory::Device : Memory::Host; }

class Assembler {
 public:
  explicit Assembler(std::span<const Target> targets);

  /// A view of a new buffer. A type whose shape is not static gets a dynamic one.
  View add_tensor(const TensorType& type, const Layout& layout, Memory memory);
  View add_constant(const Tensor& tensor);
  Memory memory(const View& view) const { return package.buffers[view.buffer].memory; }

  /// The target must outlive the assembler.
  void add_kernel(Graph graph, std::vector<View> inputs, const View& output, const Target& target,
                  const Selection& selection);
  void add_reference(Graph graph, std::vector<View> inputs, std::vector<View> outputs, std::string reason);
  /// Copies the view's buffer, and returns the same view of the copy.
  View add_transfer(const View& view, Memory memory);

  /// Generates each distinct kernel once, on all cores, and plans the memory.
  Package finish(const Reporter& reporter);

  Package package;

 private:
  struct Job {
    size_t step;
    const Target* target;
  };

  std::vector<Job> jobs_;
};

}  // namespace tilewright
