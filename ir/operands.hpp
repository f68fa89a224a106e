// A workload's values as Halide expressions over flat buffers.
#pragma once

#include <map>

#include <memory>
#include "ir/loops.hpp"
#include "ir/translation.hpp"
#include "ir/workload.hpp"

namespace tilewright::ir {

/// The most terms that are added up in float16. The error of such a sum is about four times that of one
/// rounding.
inline constexpr int kLongestHalfSum = 32;

/// How a workload's values are kept and read.
struct StorageOptions {
  /// Packed weights and scratch are float16 where they would be float32, and so are products.
  bool half = false, half_arithmetic = false;
  /// A load in the padding is skipped. Otherwise the nearest element is loaded and dropped, which needs no
  /// branch.
  bool branches_on_padding = false;
  /// Weights go into RGBA images of at most this many texels a side; 0 for none.
  int64_t image_width = 0, image_height = 0;
  /// If not 0, a constant rhs is packed in panels of this many columns whatever the config, so that several
  /// kernels share it.
  int shared_panel = 0;
  /// Whether weights that `holds_only_halves` may be stored as float16, at any precision.
  bool narrows_weights = false;
};

/// Keeps the list of buffers that a workload's kernels use, and inlines the nodes around its anchor.
class Operands {
 public:
  Operands(const Workload& workload, const StorageOptions& storage);

  const Workload& workload() const { return workload_; }
  const StorageOptions& options() const { return storage_; }
  const Graph& graph() const { return workload_.graph; }
  /// Null if the workload only maps. Reductions with arithmetic round them are composed into one node, which
  /// the graph does not have.
  const Node* anchor() const { return anchor_; }
  bool is_composed() const { return composed_ != nullptr; }
  const TensorType& output_type() const { return graph().type(result_); }
  Layout output_layout() const { return layouts_.at(result_); }

  /// For a workload that runs in stages. From now on `anchor` leads and `result` is the output. Unless that
  /// is the workload's own, it goes to scratch, where the later stages find it as an input.
  void turn_to(const Node& anchor, ValueId result, const Layout& layout);
  /// For a bundle. From now on the output is the one at this position.
  void turn_to_output(size_t position);
  /// The graph's nodes, or in a bundle those that make the present output.
  std::span<const Node> nodes() const { return nodes_; }
  /// Takes over the buffers of a pipeline that was built from a copy of these operands.
  void continue_from(const Pipeline& pipeline) { buffers_ = pipeline.buffers; }
  /// The layout of a value that is an input of the workload, or of the input that it is computed from
  /// element by element.
  Layout layout_of(ValueId value) const;
  bool is_input(ValueId value) const;
  /// The depthwise convolution that is inlined before the anchor, or null, and its taps, or 0.
  const Node* inlined() const;
  int inlined_taps() const;

  /// An element of any value that does not depend on the anchor.
  Expr at(ValueId value, const Coordinates& coordinates);
  /// The same for a value that follows from `node` element by element, given that node's result there.
  Expr after(const Node& node, const Expr& result, ValueId value, const Coordinates& coordinates);
  /// `at` where `inside` holds, and otherwise `fill`, whatever the coordinates.
  Expr at_or(ValueId value, const Coordinates& coordinates, const Expr& inside, const Expr& fill);
  /// Whether an input of bytes lies in whole int32 words along `axis`. Then the word that holds an element
  /// with a coordinate there of `first + 4 * word`, where `first` is that of `coordinates`.
  bool lies_in_words(ValueId input, size_t axis) const;
  Expr word_at(ValueId input, Coordinates coordinates, size_t axis, const Expr& word) const;

  /// Reads the placeholders of a node's definition.
  StageReader reader(const Node& node, std::span<const te::StageRef> placeholders);
  /// Writes an element of the output, given the anchor's result at the same coordinates.
  Store finish(const Coordinates& coordinates, const Expr& anchor_result = {});

  // For a procedure, which may read what it has written.
  Store write_output(const Coordinates& coordinates, const Expr& value) const;
  Expr read_output(const Coordinates& coordinates) const;

  /// An image is written in whole texels, so its kernel has up to three channels more than it. Their values
  /// are of no use, and nothing reads them.
  int spare_channels() const;
  /// The coordinate to use for such a channel: in buffers the last real one, and in images its own.
  Expr existing(const Expr& channel);

  /// The dtype in which weights and scratch of this dtype are stored.
  DType stored_as(DType dtype) const {
    return storage_.half && dtype == DType::Float32 ? DType::Float16 : dtype;
  }
  /// Packed weights, as `rows` runs of `row_length` elements. In an image, each run is a row.
  int add_weights(DType dtype, int64_t rows, int64_t row_length, std::function<Recipe()> contents);
  /// Both add a plain buffer of just this dtype.
  int add_packed(DType dtype, int64_t elements, std::function<Recipe()> contents);
  int add_constant(DType dtype, int64_t elements, std::function<Tensor()> contents);
  /// The buffer that `add` returned when this constant was first packed.
  int packed_once(ValueId constant, const std::function<int()>& add);
  int add_scratch(DType dtype, const Size& elements);
  /// An element in its compute type.
  Expr load(int buffer, const Expr& address) const;
  /// Four bytes as one int32. `address` counts such words.
  Expr load_word(int buffer, const Expr& address) const;
  /// An element of weights, which may be in an image.
  Expr load_row(int buffer, const Expr& row, const Size& row_length, const Expr& column) const;
  Store store(int buffer, const Expr& address, const Expr& value) const;
  const std::vector<Buffer>& buffers() const { return buffers_; }

 private:
  class Inliner;

  Expr load_value(ValueId value, const Coordinates& coordinates);
  /// Reads of an image that are not `inside` go to its border.
  Expr address(int buffer, const TensorType& type, const Layout& layout, Coordinates coordinates,
               const Expr& inside = Halide::Internal::const_true()) const;

  const Workload& workload_;
  StorageOptions storage_;
  const Node* anchor_;
  std::shared_ptr<const Node> composed_;
  ValueId result_;
  std::span<const Node> nodes_;
  /// Of the inputs and of the results so far.
  std::map<ValueId, Layout> layouts_;
  std::vector<Buffer> buffers_;
  std::map<ValueId, int> buffer_of_, packed_buffer_of_;
  std::map<ValueId, const Node*> producer_of_;
  int output_buffer_ = 0;
  /// What `existing` has returned, and what it was given.
  std::vector<std::pair<Expr, Expr>> clamped_channels_;
};

}  // namespace tilewright::ir
