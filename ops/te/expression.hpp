// Tensor expressions: the algorithm of a user's operator, as plain data that needs no Halide.
//
// Everything is immutable and checked as it is made, so what exists is well typed and reads within bounds.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/tensor.hpp"
#include "ops/primitives.hpp"

namespace tilewright::te {

/// Halide walks expressions by recursion, and indices as trees.
inline constexpr int kMaxDepth = 300;
inline constexpr int kMaxIndexSize = 500;
/// Of one stage, and of one operator.
inline constexpr int kMaxNodes = 4000;
inline constexpr int kMaxStages = 64;

struct Node;
struct Stage;
using Expr = std::shared_ptr<const Node>;
using StageRef = std::shared_ptr<const Stage>;

/// The values that an integer can take, ends included.
struct Range {
  double low = 0, high = 0;
  bool within(const Range& other) const { return low >= other.low && high <= other.high; }
};

/// Only the built-in operators have a Size, which is a live number.
enum class NodeKind { Constant, Axis, Read, Apply, Size };

/// One scalar.
struct Node {
  NodeKind kind = NodeKind::Constant;
  DType dtype = DType::Int32;
  /// A Read's indices, or an Apply's arguments.
  std::vector<Expr> operands;
  /// Of a Constant.
  Tensor value;
  /// Of an Axis, which counts from 0 to `range.high`.
  std::string name;
  /// An Axis's extent, and a Size's value. `range` covers all that they may be.
  Size count;
  /// Of a Read.
  StageRef source;
  /// Of an Apply: Unary, Binary, Select or Cast.
  Op op;

  Range range;
  /// Integer arithmetic that is known not to wrap.
  bool is_exact = false;
  bool reads_data = false;
  /// Whether a live size stands in it.
  bool is_live = false;
  int depth = 1;
  /// Its nodes, with shared ones counted each time, up to just past kMaxIndexSize.
  int size = 1;

  int64_t extent() const { return static_cast<int64_t>(range.high) + 1; }
  /// The lowest and the highest that an integer is within one run.
  std::pair<Size, Size> span() const;
  /// Whether it is always an index into that many elements.
  bool stays_below(const Size& end) const;
};

/// A placeholder, or a tensor with one formula for all its elements.
struct Stage {
  std::string name;
  TensorType type;
  std::vector<Expr> axes, reduce_axes;
  /// Null for a placeholder. With `reduce_axes`, it is what `reduction` combines over them.
  Expr body;
  ops::ReduceKind reduction = ops::ReduceKind::Sum;
  /// The longest chain of stages that ends here.
  int level = 0;

  bool reduces() const { return !reduce_axes.empty(); }
  /// Whether it is a sum of products of floats. Like MatMul, such a stage assumes finite operands.
  bool is_contraction() const;
  bool has_long_sum() const;
  /// Whether its value is a cast to an integer of what was computed in floats, which may go either way.
  bool truncates_arithmetic() const;
  /// How often the body is evaluated.
  double points() const;
};

/// `scalar` has one element.
Expr constant(const Tensor& scalar);
Expr constant(double value, DType dtype = DType::Int32);
/// An int32 that is a constant, or a live size.
Expr number(const Size& value);
Expr axis(std::string name, const Size& count);
Expr read(const StageRef& source, std::vector<Expr> indices);
/// An elementwise primitive, with that primitive's typing and meaning. Of a Select's two values only the
/// chosen one has to read within bounds.
Expr apply(const Op& op, std::vector<Expr> operands);
Expr apply(ops::BinaryKind kind, const Expr& a, const Expr& b);
/// Integer division that rounds down, where BinaryKind::Div truncates.
Expr floor_divide(const Expr& a, const Expr& b);

/// What a reduction starts from, as a scalar.
Tensor identity_of(ops::ReduceKind kind, DType dtype);
/// Kernels compute half as float.
inline DType computed_as(DType dtype) { return dtype == DType::Float16 ? DType::Float32 : dtype; }

StageRef placeholder(std::string name, TensorType type);
/// The tensor whose shape is the extents of `axes`. A read that can leave its tensor is an InputError.
StageRef compute(std::string name, std::vector<Expr> axes, Expr body, std::vector<Expr> reduce_axes = {},
                 ops::ReduceKind reduction = ops::ReduceKind::Sum);

/// The distinct nodes of some expressions, each after its operands.
std::vector<const Node*> nodes_of(std::span<const Expr> roots);
inline std::vector<const Node*> nodes_of(const Expr& root) { return nodes_of({&root, 1}); }

/// The operation of a node that applies a Binary.
std::optional<ops::BinaryKind> binary_kind(const Node& node);

}  // namespace tilewright::te
