// A workload's values as Halide expressions over flat buffers.
#pragma once

#include <map>

#include "ir/indexing.hpp"
#include "ir/kernel.hpp"
#include "ir/workload.hpp"

namespace tilewright::ir {

/// A tensor, as the expression for its element at some coordinates.
using Element = std::function<Expr(const Coordinates&)>;

/// How a workload's packed weights and scratch are kept.
struct StorageOptions {
  /// As float16, where they are float32.
  bool half = false;
  /// Weights go into RGBA images of at most this many texels a side; 0 for none.
  int64_t image_width = 0, image_height = 0;
};

/// Keeps the list of buffers that a workload's kernels use, and inlines the nodes around its anchor.
class Operands {
 public:
  Operands(const Workload& workload, const StorageOptions& storage);

  const Workload& workload() const { return workload_; }
  const Graph& graph() const { return workload_.graph; }
  /// The node that loops over a reduction, or null.
  const Node* anchor() const { return anchor_; }
  const TensorType& output_type() const { return graph().type(graph().outputs()[0].value); }
  /// The layout of a value that is an input of the workload, or of the input that it is computed from
  /// element by element.
  Layout layout_of(ValueId value) const;
  bool is_input(ValueId value) const;
  /// The taps of the depthwise convolution that is inlined before the anchor, or 0 if there is none.
  int inlined_taps() const;

  /// An element of any value that does not depend on the anchor.
  Expr at(ValueId value, const Coordinates& coordinates);
  /// The same where `inside` holds, and otherwise zero, whatever the coordinates.
  Expr at_or_zero(ValueId value, const Coordinates& coordinates, const Expr& inside);
  /// Writes an element of the output, given the anchor's result at the same coordinates.
  Store finish(const Coordinates& coordinates, const Expr& anchor_result = {});

  /// The dtype in which weights and scratch of this dtype are stored.
  DType stored_as(DType dtype) const {
    return storage_.half && dtype == DType::Float32 ? DType::Float16 : dtype;
  }
  /// Packed weights, as `rows` runs of `row_length` elements. In an image, each run is a row.
  int add_weights(DType dtype, int64_t rows, int64_t row_length, std::function<Tensor()> contents);
  /// The buffer that `add` returned when this constant was first packed.
  int packed_once(ValueId constant, const std::function<int()>& add);
  int add_scratch(DType dtype, int64_t elements);
  /// An element in its compute type.
  Expr load(int buffer, const Expr& address) const;
  /// The same for weights, which may be in an image.
  Expr load_row(int buffer, const Expr& row, int64_t row_length, const Expr& column) const;
  Store store(int buffer, const Expr& address, const Expr& value) const;
  const std::vector<Buffer>& buffers() const { return buffers_; }

 private:
  class Inliner;

  Expr load_value(ValueId value, const Coordinates& coordinates);
  /// `inside`, if defined, sends an image's other reads to its border.
  Expr address(int buffer, const Shape& shape, const Layout& layout, const Coordinates& coordinates,
               const Expr& inside = {}) const;

  const Workload& workload_;
  StorageOptions storage_;
  const Node* anchor_;
  std::vector<Buffer> buffers_;
  std::map<ValueId, int> buffer_of_, packed_buffer_of_;
  std::map<ValueId, const Node*> producer_of_;
  int output_buffer_ = 0;
};

}  // namespace tilewright::ir
