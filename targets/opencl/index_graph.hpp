// A kernel's index arithmetic, in which each distinct value stands once.
#pragma once

#include <map>

#include "targets/lower.hpp"

namespace tilewright::targets {

/// An index is an int32 or a bool that depends only on counters and scalar arguments, so it may be computed
/// anywhere. Each is known by a variable, or is a constant.
///
/// Sums have one form: the terms of outer loops come first and the constant last. What a loop does not change
/// is then a value of its own, and neighbouring addresses differ only in their last term.
class IndexGraph {
 public:
  struct Sum {
    /// Coefficients by position in `values()`.
    std::map<int, int64_t> terms;
    int64_t constant = 0;

    void add(const Sum& other, int64_t factor);
    bool is_multiple_of(int64_t divisor) const;
  };

  struct Value {
    /// One operation on earlier values, or a counter.
    Expr definition;
    /// How many loops deep its innermost counter lies.
    int level = 0;
    Sum sum;
  };

  /// Each call gives a new value.
  Expr counter(const std::string& name, int level);
  /// Nothing unless all the operands of `operation` are indices.
  Expr find(const Expr& operation);
  Expr of_sum(const Sum& sum);
  /// Adds an operation just as it is.
  Expr insert(const Expr& definition, int level);

  std::optional<int> position_of(const Expr& index) const;
  std::optional<Sum> sum_of(const Expr& index) const;
  int level_of(const Sum& sum) const;
  const std::vector<Value>& values() const { return values_; }
  static Expr variable(int position, Halide::Type type);

 private:
  std::optional<Sum> as_sum(const Expr& operation) const;
  Expr append(const Expr& definition, int level);
  Expr insert_sum(const Expr& definition, const Sum& sum);

  std::vector<Value> values_;
  std::map<Expr, Expr, Halide::Internal::IRDeepCompare> known_;
};

/// Defines each value that `body` uses: as late as all its uses allow, but outside every loop that does not
/// change it. One that is used once, where it is defined, gets no name.
Stmt define_indices(const Stmt& body, const IndexGraph& graph);

}  // namespace tilewright::targets
