// The primitives and their attributes. Importers compose every other operator from these.
//
// Axes are non-negative and count from the outermost. Nothing converts types implicitly. Ranks are always
// known, but any input may have kDynamic extents. Where those are live, the shape rule gives live extents
// too, and states as SizeRules what it cannot prove. Where the data decides them, the reference checks as it
// runs.
#pragma once

#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "core/shape.hpp"

namespace tilewright {
class Graph;
namespace te {
class Operator;
}
}  // namespace tilewright

namespace tilewright::ops {

/// Round goes to even. Not is logical on bool and bitwise on integers. IsNan and IsInf give bool.
/// Integers take Neg, Abs, Sign and Not alone.
enum class UnaryKind {
  Neg,
  Abs,
  Sign,
  Not,
  Floor,
  Ceil,
  Round,
  Sqrt,
  Exp,
  Log,
  Sigmoid,
  Softplus,
  Erf,
  Tanh,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,
  IsNan,
  IsInf,
};
struct Unary {
  UnaryKind kind = UnaryKind::Neg;
};

/// Integer arithmetic wraps, and Div truncates; by zero, Div, Mod and Fmod give 0. Mod takes the sign of the
/// divisor and Fmod that of the dividend. Min and Max pass NaN on. Pow takes floats alone. And, Or and Xor
/// are logical on bool and bitwise on integers. A shift by the width or more gives 0. Comparisons give bool.
enum class BinaryKind {
  Add,
  Sub,
  Mul,
  Div,
  Mod,
  Fmod,
  Pow,
  Min,
  Max,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Equal,
  Less,
  LessEqual,
};
/// Two inputs of one dtype, broadcast as in NumPy.
struct Binary {
  BinaryKind kind = BinaryKind::Add;
  /// For Mul and Div: the result is rounded as IEEE 754 says, even where a device would fuse or approximate.
  bool exact = false;
};

/// (condition, if true, if false), broadcast as in NumPy.
struct Select {};

/// Floats become integers by truncation, saturating, with NaN as 0. Integers wrap. Non-zero becomes true.
struct Cast {
  DType to = DType::Float32;
};

// Quantisation. The operands broadcast as in NumPy. passes::lower_quantization spells these out for kernels.

/// (integers, float scale, zero point of their dtype) gives (integers - zero point) * scale, in the scale's
/// dtype. The sums of an integer convolution or product have no zero point. An extent of the scale and the
/// zero point may also divide that of the integers: each element then serves one block of neighbours.
struct Dequantize {
  /// As for Binary.
  bool exact = false;
};

/// (floats, scale of their dtype, integer zero point) gives floats / scale, rounded to even, plus the zero
/// point, saturated to its dtype.
struct Quantize {};

/// (int32 sums, float multiplier, integer zero point): as Quantize, of sums * multiplier.
struct Requantize {};

/// How a window slides over the spatial axes; one entry per axis.
struct Sliding {
  std::vector<int64_t> strides, dilations;
  Sizes pads_begin, pads_end;
};

/// (input [N, C, spatial...], weights [M, C / groups, window...]), padded with zeros; a bias is a separate
/// Add. Both have one dtype. Floats give that dtype; int16 (quantised values less their zero point) gives
/// int32.
struct Conv {
  Sliding sliding;
  int64_t groups = 1;
  /// The products are those of the definition, so sums that a float can hold are exact. Winograd's are not.
  bool exact = false;
};

/// (input [N, C, spatial...], weights [C, M / groups, window...]), typed as Conv. Pads crop the full output
/// of (input - 1) * stride + (window - 1) * dilation + 1 elements; a negative pad extends it with zeros.
struct ConvTranspose {
  Sliding sliding;
  int64_t groups = 1;
};

/// ([batch..., M, K], [batch..., K, N]) of equal rank; batch extents of 1 broadcast. Both have one dtype,
/// which the result keeps, except that int16 gives int32.
struct MatMul {
  /// A kernel may first round the lhs to 8 bits, with a scale for each kCoarseBlock neighbours. The reference
  /// does not.
  bool coarse = false;
};
inline constexpr int kCoarseBlock = 32;

/// Max passes NaN on; over padding alone it gives the dtype's lowest value (-infinity for floats). Average
/// divides by the number of taps inside the input, AverageWithPadding by those inside the padded input. Both
/// take floats alone.
enum class PoolKind { Max, Average, AverageWithPadding };
/// Input [N, C, spatial...].
struct Pool {
  PoolKind kind = PoolKind::Max;
  std::vector<int64_t> window;
  Sliding sliding;
  /// Per spatial axis, how far windows may reach past `pads_end` (ceil mode). These taps never count.
  Sizes overhang;
};

/// Min and Max pass NaN on, and are All and Any on bool. Mean takes floats alone. No elements give the
/// identity.
enum class ReduceKind { Sum, Mean, Product, Min, Max };
/// Reduced axes, in ascending order, stay with an extent of 1.
struct Reduce {
  ReduceKind kind = ReduceKind::Sum;
  std::vector<int64_t> axes;
};

/// The int64 index of the extreme along `axis`, which stays with an extent of 1. NaN counts as the extreme.
struct ArgReduce {
  int64_t axis = 0;
  bool largest = true;
  /// Among equals, the last index and not the first.
  bool last = false;
};

struct Softmax {
  int64_t axis = 0;
  bool logarithm = false;
};

/// (x - mean) / sqrt(variance + epsilon) over ascending `axes`; uncentred, x / sqrt(mean(x^2) + epsilon).
struct Normalize {
  std::vector<int64_t> axes;
  double epsilon = 0;
  bool centered = true;
};

/// Resizes one axis: (input, int32 indices [out, taps], weights [out, taps] of the input's float dtype), with
/// output[.., i, ..] = sum over t of weights[i, t] * input[.., indices[i, t], ..]. Indices are in range.
/// Every interpolation and coordinate mode is a pair of such tables; nearest-neighbour is a Gather.
struct Resample {
  int64_t axis = 0;
};

/// Reflect mirrors without repeating the edge, as often as the pad needs.
enum class PadMode { Constant, Edge, Reflect, Wrap };
/// (input, scalar fill value, which Constant alone reads). One non-negative entry per axis.
struct Pad {
  PadMode mode = PadMode::Constant;
  Sizes begin, end;
};

/// output[i...] = input[starts + i * steps], in range. One entry per axis; steps may be negative.
/// An extent of kDynamic keeps the whole axis.
struct Slice {
  Sizes starts;
  std::vector<int64_t> steps;
  Sizes shape;
};

struct Concat {
  int64_t axis = 0;
};

/// Output axis i is input axis permutation[i].
struct Transpose {
  std::vector<int64_t> permutation;
};

/// One extent may be kDynamic, and then takes what the others leave.
struct Reshape {
  Sizes shape;
};

/// Broadcasts its input to `shape`, as in NumPy.
struct Broadcast {
  Sizes shape;
};

// The gathers take (data, int32 or int64 indices) with ONNX's meaning. Negative indices count from the end.
// With `in_range` they are known to be valid, and no run checks them.
struct Gather {
  int64_t axis = 0;
  bool in_range = false;
};
struct GatherElements {
  int64_t axis = 0;
  bool in_range = false;
};
struct GatherND {
  int64_t batch_axes = 0;
};

/// How a scattered update meets the element that is there. With Replace, the last update wins.
enum class ScatterKind { Replace, Add, Mul, Min, Max };
// The scatters take (data, int32 or int64 indices, updates) with ONNX's meaning, and give the updated data.
struct ScatterElements {
  int64_t axis = 0;
  ScatterKind kind = ScatterKind::Replace;
};
struct ScatterND {
  ScatterKind kind = ScatterKind::Replace;
};

/// Running sums or products along `axis`, each including its own element.
struct Cumulate {
  int64_t axis = 0;
  bool product = false;
};

/// Gives (values, int64 indices) of the `count` extremes along `axis`, best first and lowest index first
/// among equals. NaN is the largest. If `count` is kDynamic, a second input holds it as an int64 scalar.
struct TopK {
  int64_t axis = 0;
  Size count = 1;
  bool largest = true;
  /// Gives the indices alone.
  bool indices_only = false;
};

/// (boxes [N, B, 4] as opposite corners, scores [N, classes, B], then the scalars int64 boxes per class,
/// overlap limit and score threshold). Gives int64 [?, 3] rows of (batch, class, box), best first within each
/// class. A box needs a score above the threshold, and is dropped if its overlap with a kept box is above the
/// limit.
struct NonMaxSuppression {
  /// If not 0, only this many of each class's best boxes take part.
  int64_t candidates = 0;
  /// The corners are the first and the last pixel of a box, which is therefore one wider and one higher.
  bool in_pixels = false;
};

/// The int64 [rank, ?] coordinates of the non-zero elements, in row-major order.
struct NonZero {};

/// The input's extents, as an int64 vector.
struct ShapeOf {};

/// Scalars (start, limit, step) of one dtype give start, start + step, ... short of limit.
struct Range {};

/// (input, int64 extents, of which one may be -1). `shape` is what is known of the result beforehand.
struct DynamicReshape {
  Shape shape;
};

/// (input, int64 extents), each broadcast against the other. `shape` is as for DynamicReshape.
struct DynamicBroadcast {
  Shape shape;
};

/// (input, int64 scalars start, end and step) slices one axis. Negative bounds count from the end, and bounds
/// are clamped.
struct DynamicSlice {
  int64_t axis = 0;
};

/// (bool scalar, arguments...) gives the outputs of the chosen branch. Both branches take all the arguments.
struct If {
  std::shared_ptr<const Graph> then_branch, else_branch;
};

/// (int64 scalar trip limit, bool scalar, `carried` initial values, arguments...). The body takes (int64
/// scalar iteration, carried values, arguments) and gives (bool scalar to go on, carried values, results...).
/// The loop gives the last carried values, then each result stacked along a new first axis.
struct Loop {
  std::shared_ptr<const Graph> body;
  int64_t carried = 0;
  /// Set for a loop that can stand in a plan. The body's sizes may then use the symbol `counter`, which is
  /// the iteration, and `limit` is what the first input holds. `trips` is that too, unless the condition may
  /// end the loop: then it is a symbol, to which the loop gives its value.
  Size counter, limit, trips;

  bool is_planned() const { return counter.is_live(); }
  bool is_counted() const { return trips == limit; }
};

/// Takes nothing, and gives these numbers as an int64 tensor of `shape`.
struct Extents {
  Sizes values;
  Shape shape;
};

/// Takes nothing, and gives the int64 vector 0, 1, ..., count - 1.
struct Positions {
  Size count;
};

/// Gives its input, some of whose extents depend on the data. Each entry of `shape` is what the input has
/// already, or a number that the extent must be, or a new symbol, which takes the extent as its value.
struct Bound {
  Sizes shape;
  /// For messages.
  std::string tensor;
};

/// A user's operator (ops/te/operator.hpp). It takes its placeholders' types, and gives one output.
struct Custom {
  std::shared_ptr<const te::Operator> definition;
  /// As for Conv.
  bool exact = false;
};

}  // namespace tilewright::ops

namespace tilewright {

using Op = std::variant<ops::Unary, ops::Binary, ops::Select, ops::Cast, ops::Conv, ops::ConvTranspose,
                        ops::MatMul, ops::Pool, ops::Reduce, ops::ArgReduce, ops::Softmax, ops::Normalize,
                        ops::Resample, ops::Pad, ops::Slice, ops::Concat, ops::Transpose, ops::Reshape,
                        ops::Broadcast, ops::Gather, ops::GatherElements, ops::GatherND, ops::ScatterElements,
                        ops::ScatterND, ops::Cumulate, ops::TopK, ops::NonMaxSuppression, ops::NonZero,
                        ops::ShapeOf, ops::Range, ops::DynamicReshape, ops::DynamicBroadcast,
                        ops::DynamicSlice, ops::If, ops::Loop, ops::Custom, ops::Dequantize, ops::Quantize,
                        ops::Requantize, ops::Extents, ops::Positions, ops::Bound>;

template <typename... Primitives>
bool is_any_of(const Op& op) {
  return (std::holds_alternative<Primitives>(op) || ...);
}

}  // namespace tilewright
