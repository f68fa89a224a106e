// A graph whose steps each have a target and a schedule, and whose tensors each have a place. It has no code
// yet.
#pragma once

#include <span>

#include "relay_lite/variants.hpp"
#include "runtime/package.hpp"
#include "targets/selection.hpp"

namespace tilewright {

inline Memory memory_of(const Target& target) { return target.is_gpu() ? Memory::Device : Memory::Host; }

struct PlacedGraph {
  struct Kernel {
    /// Its position in `steps`.
    size_t step;
    Workload workload;
    Choice choice;
    /// It must outlive the graph.
    const Target* target;
    /// The values of the symbols that stand for its offsets, where it shares a program.
    SizeValues offsets;
  };

  /// A view of a new buffer. A type that is not bounded gets a dynamic one.
  View add_tensor(const TensorType& type, const Layout& layout, Memory memory);
  View add_constant(const Tensor& tensor);
  Memory memory(const View& view) const { return buffers[view.buffer].memory; }

  /// A step for each variant.
  void add_kernel(const std::vector<Variant>& variants, const std::vector<View>& operands,
                  const std::vector<View>& results, const Target& target);
  void add_reference(Graph graph, std::vector<View> operands, std::vector<View> results, std::string reason);
  /// Copies the view's buffer, and returns the same view of the copy.
  View add_transfer(const View& view, Memory memory);

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Kernel> kernels;
  std::vector<StateBuffer> states;
  std::vector<Entry> entries;
};

}  // namespace tilewright
