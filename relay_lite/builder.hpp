// Builds graphs in C++. The importers are written with it too.
//
//   GraphBuilder builder;
//   Term x = builder.input("image", {DType::Float32, {1, 3, 224, 224}});
//   x = relu(conv(x, builder.constant(weights), builder.constant(bias), {.strides = {2, 2}}));
//   builder.output("scores", softmax(flatten(x, 1), -1));
//   Graph graph = builder.finish();
//
// Tensors are channels-first, axes may count from the end, and operands broadcast as in NumPy. What does not
// fit is an InputError at the call that made it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "relay_lite/builder/known_elements.hpp"
#include "relay_lite/passes/folding.hpp"

namespace tilewright::build {

class GraphBuilder;
using Integers = std::vector<int64_t>;

/// A value in a builder's graph, valid while the builder lives. A default one stands for an absent operand.
class Term {
 public:
  Term() = default;
  Term(GraphBuilder& builder, ValueId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }
  GraphBuilder& builder() const;
  ValueId id() const { return id_; }
  TensorType type() const;
  Shape shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  int64_t rank() const { return type().rank(); }
  /// `index` as a non-negative axis of this value.
  int64_t axis(int64_t index) const;
  /// The extent of an axis, which must be fixed.
  int64_t extent(int64_t index) const;
  /// The same for an axis that may have a range. It must not depend on the data.
  Size size(int64_t index) const;
  /// Those that depend on the data are unknown.
  Sizes sizes() const { return type().sizes(); }
  /// Its elements, if they are known already.
  std::optional<Tensor> constant() const;
  /// Whether it follows from constants. This evaluates nothing.
  bool is_constant() const;

 private:
  GraphBuilder* builder_ = nullptr;
  ValueId id_ = 0;
};

using Terms = std::vector<Term>;

/// A term, or a number that takes the dtype of the term beside it.
struct Operand {
  Operand(Term value) : term(value) {}
  Operand(double value) : number(value) {}
  Term term;
  std::optional<double> number;
};

/// real = (stored - zero_point) * scale, where both broadcast against the stored integers.
struct Quantization {
  Term scale, zero_point;
};

struct QuantizedTerm {
  Term stored;
  Quantization quantization;
};

/// Folds constants and shape arithmetic as the graph grows, and keeps channels-last stretches channels-first.
class GraphBuilder {
 public:
  GraphBuilder() = default;
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;
  ~GraphBuilder() = default;

  /// `example` is the value to build for, should this input turn out to decide a shape. See `fix`.
  Term input(std::string name, TensorType type, const std::optional<Tensor>& example = {});
  Term constant(Tensor tensor, std::string name = {});
  Term scalar(double value, DType dtype = DType::Float32);
  /// An int64 vector.
  Term integers(const Integers& values);
  /// The same for numbers that may be live, and one such number as a scalar.
  Term sizes(const Sizes& values);
  Term number(const Size& value, DType dtype = DType::Int64);
  void output(std::string name, Term term);
  /// Makes an output the value of an input in the next run.
  void keep_state(State state) { states_.push_back(std::move(state)); }
  /// `term`, whose extents depend on the data, with `shape`: numbers, new symbols, or what it has already.
  Term bound(Term term, const Sizes& shape, const std::string& name);
  /// The graph, without whatever the outputs do not need.
  Graph finish() const;

  /// Names the nodes that follow, in messages, profiles and `inspect`.
  void set_layer(Layer layer) { layer_ = std::move(layer); }
  const Layer& layer() const { return layer_; }
  /// Gives a value the name that it has in the user's model, unless it has one.
  void name(Term term, const std::string& name);

  /// Adds any primitive.
  Terms add_node(const Op& op, const Terms& inputs);
  Term add(const Op& op, const Terms& inputs) { return add_node(op, inputs).front(); }

  // For importers.

  /// A constant that was worked out, and that no file holds. All of them together have a limit.
  Term table(Tensor tensor);
  /// Notes that `what`, such as `the attribute "mode"`, of the current layer is passed over. See
  /// Origin::notes.
  void note_ignored(const std::string& what);
  /// Counts layers of the user's model, which inlined functions and unrolled loops multiply, up to the limit.
  void count_layers(size_t count);
  /// The elements of a term that decides a shape. If they follow from small inputs that have examples, those
  /// inputs become fixed (Port::fixed). Empty if they depend on the data.
  std::optional<Tensor> fix(Term term);
  /// The elements of a short integer vector, as far as they are fixed.
  std::vector<std::optional<int64_t>> known_elements(Term term) const;
  /// As `fix`, for integers that may be live too. Those that depend on the data are unknown.
  Sizes sizes_in(Term term);
  /// What follows from extents alone of a tensor's elements. Empty unless it is short.
  std::optional<KnownTensor> known(Term term) const;
  /// A symbol with a name of its own.
  Size new_symbol(std::string_view purpose, int64_t least, int64_t most);
  /// int64 scalars that together differ in every run, in every trip of a loop, and from call to call.
  Terms random_keys();
  /// The trips of the loops whose bodies are being built, as int64 scalars.
  Terms open_loops;
  /// Hears of two symbols that a node needs to be equal, before the node is added.
  std::function<void(const Symbol&, const Symbol&)> on_equal_symbols;
  /// A parameter of a subgraph that the caller will `extract`. It is no input of the finished graph.
  Term parameter(TensorType type);
  /// What `term` was dequantised from, if it was.
  std::optional<QuantizedTerm> quantized_source(Term term) const;
  void set_quantized_source(Term term, const QuantizedTerm& source) { quantized_[term.id()] = source; }
  /// Integers that a file holds in 4 bits are int8 or uint8 here, and are marked.
  void mark_four_bits(Term term) { four_bits_.insert(term.id()); }
  bool has_four_bits(Term term) const { return four_bits_.contains(term.id()); }

  /// Everything added so far, needed or not. References into it last until the next addition.
  const Graph& graph() const { return graph_; }

 private:
  friend class Term;

  bool is_constant(Term term) const;
  std::optional<Tensor> value_of(Term term);
  Tensor evaluated(Term term) const;
  Terms append(const Op& op, const Terms& inputs);
  std::optional<Terms> fold(const Op& op, const Terms& inputs, const std::vector<TensorType>& results);
  std::optional<KnownTensor> follow(const Op& op, const Terms& inputs, const TensorType& result) const;
  /// A term that needs no operands, if enough is known for one.
  Term from_known(const KnownTensor& known);

  Graph graph_;
  Layer layer_;
  std::vector<Port> inputs_, outputs_;
  std::vector<State> states_;
  std::map<ValueId, KnownTensor> known_;
  std::map<ValueId, QuantizedTerm> quantized_;
  std::set<ValueId> four_bits_;
  /// Examples by position in `inputs_`, and the examples from which each value follows.
  std::map<size_t, Tensor> examples_;
  std::map<ValueId, std::vector<size_t>> follows_from_;
  passes::ConstantFolder folder_;
  /// The values that follow from constants and are not folded yet, with the work that each would take.
  std::map<ValueId, int64_t> deferred_;
  int64_t table_bytes_ = 0;
  size_t layer_count_ = 0;
  int symbol_count_ = 0, draw_count_ = 0;
  /// The names of the layers, by their type and by what was passed over in them.
  std::map<std::pair<std::string, std::string>, std::set<std::string>> ignored_;
};

// Elementwise.

Term unary(ops::UnaryKind kind, Term x);
Term binary(ops::BinaryKind kind, const Operand& a, const Operand& b);
Term operator+(const Operand& a, const Operand& b);
Term operator-(const Operand& a, const Operand& b);
Term operator*(const Operand& a, const Operand& b);
Term operator/(const Operand& a, const Operand& b);
Term operator&(Term a, Term b);
Term operator|(Term a, Term b);
Term operator-(Term x);
Term operator~(Term x);
Term minimum(const Operand& a, const Operand& b);
Term maximum(const Operand& a, const Operand& b);
Term equal(const Operand& a, const Operand& b);
Term less(const Operand& a, const Operand& b);
Term less_equal(const Operand& a, const Operand& b);
Term power(Term base, const Operand& exponent);
Term select(Term condition, const Operand& if_true, const Operand& if_false);
Term cast(Term x, DType dtype);
Term abs(Term x);
Term floor(Term x);
Term sqrt(Term x);
Term exp(Term x);
Term log(Term x);
Term tanh(Term x);
Term atan2(Term y, Term x);
Term sigmoid(Term x);
Term relu(Term x);
Term leaky_relu(Term x, const Operand& slope);
Term clip(Term x, const Operand& lowest, const Operand& highest);
Term elu(Term x, double alpha = 1);
Term gelu(Term x, bool tanh_approximation = false);
Term silu(Term x);
Term hard_sigmoid(Term x, double slope = 1.0 / 6, double offset = 0.5);
Term hard_swish(Term x);

// Shapes and data movement. The overloads that take terms for extents or bounds accept run-time values.

/// `index` as a non-negative axis below `rank`.
int64_t normalize_axis(int64_t index, int64_t rank);
/// first, first + 1, ..., last - 1.
Integers axis_range(int64_t first, int64_t last);
/// An int64 vector, and one of its elements as a scalar.
Term shape_of(Term x);
Term extent_of(Term x, int64_t axis);
Term range(Term start, Term limit, Term step);
/// 0, 1, ..., count - 1.
Term iota(GraphBuilder& builder, const Size& count, DType dtype = DType::Int32);
/// The positions along one axis of `x`, placed so that they broadcast against it.
Term positions_along(Term x, int64_t axis, DType dtype = DType::Int64);
/// One extent may be -1.
Term reshape(Term x, const Sizes& shape);
Term reshape_as(Term x, Term extents);
/// Replaces the axes from `first` up to `last` with `extents`, and keeps the others.
Term reshape_axes(Term x, int64_t first, int64_t last, const Sizes& extents);
/// A matrix whose rows run over the axes before `axis`.
Term flatten(Term x, int64_t axis);
Term squeeze(Term x, const Integers& axes);
/// Drops every axis that is known to have an extent of 1. One that depends on the data stays.
Term squeeze(Term x);
/// `axes` are positions in the result.
Term unsqueeze(Term x, const Integers& axes);
/// Adds axes of extent 1 around those of `x`, so that they start at `axis` of a tensor of `rank`.
Term align(Term x, int64_t axis, int64_t rank);
Term transpose(Term x, const Integers& permutation);
Term move_axis(Term x, int64_t from, int64_t to);
/// `x` and the extents broadcast against each other.
Term broadcast(Term x, const Sizes& shape);
Term broadcast_as(Term x, Term extents);
Term tile(Term x, int64_t axis, Term repeats);
/// An `end` that is past any axis; its negation is before any.
inline constexpr int64_t kEnd = INT64_MAX;
/// Negative bounds count from the end, and bounds are clamped.
Term slice(Term x, int64_t axis, const Size& start, const Size& end, int64_t step = 1);
/// `count` positions from `start`, which must lie within the axis.
Term part_of(Term x, int64_t axis, const Size& start, const Size& count);
Term slice_between(Term x, int64_t axis, Term start, Term end, Term step);
/// One position of an axis, without that axis.
Term pick(Term x, int64_t axis, const Size& index);
Term reverse(Term x, int64_t axis);
Terms split(Term x, int64_t axis, const Sizes& extents);
Terms split_evenly(Term x, int64_t axis, int64_t parts);
Term concat(const Terms& parts, int64_t axis);
Term stack(const Terms& parts, int64_t axis);
/// One entry per axis. A negative pad crops.
Term pad(Term x, const Sizes& begin, const Sizes& end, ops::PadMode mode = ops::PadMode::Constant,
         const Operand& fill = 0.0);
/// The same for int64 vectors, which may depend on the data.
Term pad_by(Term x, Term begin, Term end, ops::PadMode mode = ops::PadMode::Constant,
            const Operand& fill = 0.0);
Term pad_axis(Term x, int64_t axis, const Size& begin, const Size& end, const Operand& fill = 0.0);
Term gather(Term data, Term indices, int64_t axis);
Term gather_elements(Term data, Term indices, int64_t axis);
Term scatter_nd(Term data, Term indices, Term updates, ops::ScatterKind kind = ops::ScatterKind::Replace);
/// The channels run over (row, column, channel), or with `channel_major` (channel, row, column) as in
/// PyTorch.
Term depth_to_space(Term x, int64_t block, bool channel_major = false);
Term space_to_depth(Term x, int64_t block);

// Layers.

/// The Same paddings give ceil(extent / stride) outputs, with an odd pad's spare element last or first.
enum class Padding { Explicit, SameUpper, SameLower };

/// One entry per spatial axis, or none for strides and dilations of 1 and pads of 0.
struct Window {
  Integers strides, dilations;
  /// All the beginnings, then all the ends.
  Sizes pads;
  Padding padding = Padding::Explicit;
  int64_t groups = 1;
  /// For pools: keeps a last partial window, if it starts before the input ends.
  bool ceil = false;
};

/// The window with its defaults filled in and its padding worked out, for `x` and a window of `extents`.
ops::Sliding resolve(const Window& window, Term x, const Integers& extents);

/// Weights are [M, C / groups, window...] and the bias is [M]. Dequantised 8-bit operands make it an integer
/// convolution; the same holds for `conv_transpose` and `matmul`.
Term conv(Term x, Term weights, Term bias = {}, const Window& window = {});
/// Weights are [C, M / groups, window...]. Pads crop the output, and must be explicit.
Term conv_transpose(Term x, Term weights, Term bias = {}, const Window& window = {});
/// NumPy's matmul, plus a bias that broadcasts against the result.
Term matmul(Term a, Term b, Term bias = {});
Term pool(ops::PoolKind kind, Term x, const Integers& extents, const Window& window = {});
Term max_pool(Term x, const Integers& extents, const Window& window = {});
Term average_pool(Term x, const Integers& extents, const Window& window = {});
Term global_average_pool(Term x);
Term reduce(ops::ReduceKind kind, Term x, const Integers& axes, bool keep_axes = true);
Term sum(Term x, const Integers& axes, bool keep_axes = true);
Term mean(Term x, const Integers& axes, bool keep_axes = true);
struct Cumulation {
  bool product = false;
  /// Leaves each element out of its own sum.
  bool exclusive = false;
  bool reverse = false;
};
/// Running sums or products.
Term cumulate(Term x, int64_t axis, const Cumulation& how = {});
Term softmax(Term x, int64_t axis = -1);
Term log_softmax(Term x, int64_t axis = -1);
/// See ops::Normalize.
Term normalize(Term x, const Integers& axes, double epsilon, bool centered = true);
/// Over the last axis.
Term layer_norm(Term x, Term scale, Term bias, double epsilon = 1e-5);
/// The statistics are vectors over axis 1.
Term batch_norm(Term x, Term scale, Term bias, Term average, Term variance, double epsilon = 1e-5);
/// x / (bias + alpha * sum of x^2 over the channels from `before` earlier to `after` later) ^ beta.
Term local_response_norm(Term x, int64_t before, int64_t after, double bias, double alpha, double beta);
/// Gives (values, indices). `count` is an integer scalar.
Terms top_k(Term x, Term count, int64_t axis = -1, bool largest = true);

// Resizing.

enum class Interpolation { Nearest, Linear, Cubic };
/// How an output position maps to an input position. These are ONNX's coordinate transformation modes.
enum class Coordinates {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  TfHalfPixel,
  Crop
};
enum class Rounding { HalfDown, HalfUp, Floor, Ceil };

struct Resizing {
  Interpolation interpolation = Interpolation::Linear;
  Coordinates coordinates = Coordinates::HalfPixel;
  Rounding rounding = Rounding::HalfDown;
  double cubic_coefficient = -0.75;
  bool exclude_outside = false;
  bool antialias = false;
  /// With Crop, the value of positions outside the input.
  double outside = 0;
};

struct ResizedAxis {
  int64_t axis = 0;
  Size extent = 0;
  /// Output over input; 0 means the ratio of the extents.
  double scale = 0;
  /// With Crop, the part of the axis to take, as fractions.
  double start = 0, end = 1;
};

Term resize(Term x, const std::vector<ResizedAxis>& axes, const Resizing& how = {});

// Random numbers. Each run, and each trip of a loop, draws new ones. A `seed` picks another stream.

/// From 0 to 1, both left out.
Term random_uniform(GraphBuilder& builder, Term extents, double seed = 0);
Term random_normal(GraphBuilder& builder, Term extents, double seed = 0);
/// For logits [batch, classes], the int64 classes [batch, count].
Term random_classes(Term logits, const Size& count, double seed = 0);

// Quantisation.

/// The result has the scale's dtype.
Term dequantize(Term stored, const Quantization& quantization);
/// The scale, and the zero point unless it is a scalar, have one element for each `block` of neighbours along
/// `axis`. The last block may be short.
Term dequantize_blocks(Term stored, const Quantization& quantization, int64_t axis, int64_t block);
/// Rounds to even and saturates. The result has the zero point's dtype.
Term quantize(Term x, const Quantization& quantization);
/// 8-bit values less their zero point, as the int16 that integer convolutions and products take.
Term centered_integers(Term stored, Term zero_point);

}  // namespace tilewright::build

namespace tilewright {
using build::GraphBuilder;
using build::Term;
}  // namespace tilewright
