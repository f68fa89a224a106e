// Evaluates expressions at a run of points at a time, with the reference's arithmetic.
#pragma once

#include <map>

#include "ops/te/expression.hpp"

namespace tilewright::te {

/// The elements of the stages that are read: floats as float64, and the rest as int64.
using StageValues = std::map<const Stage*, Tensor>;

class Evaluator {
 public:
  /// Points that are worth evaluating together.
  static constexpr int64_t kRun = 1024;

  Evaluator(std::span<const Expr> roots, const StageValues& stages);

  /// Sets some axes to `count` points of their row-major order. Axes that are set together with others have
  /// the same count, or a count of 1.
  void place(std::span<const Node* const> axes, int64_t first, int64_t count);
  /// Brings up to date whatever depends on the axes that were placed.
  void run();

  /// A node's values: one for each point, or one for all. T is double for floats, and otherwise int64_t.
  template <typename T>
  const std::vector<T>& values(const Node& node) const {
    return std::get<std::vector<T>>(slots_[positions_.at(&node)].values);
  }
  int64_t integer(const Node& node, int64_t point) const;

 private:
  struct Slot {
    const Node* node;
    std::vector<const Slot*> operands;
    Tensor source;
    std::tuple<std::vector<double>, std::vector<int64_t>> values;
    size_t count = 1;
    bool is_stale = true;
    /// For a Read: how many of its indices differ between the points, and what those add to each address.
    size_t varying = 0;
    std::vector<int64_t> offsets;
  };

  template <typename T>
  static void read(Slot& slot);
  template <typename T>
  static bool run_arithmetic(Slot& slot);
  static void run_primitive(Slot& slot);
  static void assign(Slot& slot, const Tensor& tensor);

  std::vector<Slot> slots_;
  std::map<const Node*, size_t> positions_;
};

}  // namespace tilewright::te
