// The text of an OpenCL C kernel as it is written, and the values that stand in it.
#pragma once

#include <Halide.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace tilewright::targets {

/// Halide narrows some loads to any number of lanes. Those are printed lane by lane: OpenCL C has no vectors
/// of 5, and its vectors of 3 are aligned as those of 4.
inline bool is_vector_width(int lanes) { return lanes == 2 || lanes == 4 || lanes == 8 || lanes == 16; }

/// The C text of a Halide expression. A vector is whole where OpenCL has the same operation on vectors, which
/// covers loads and floating-point arithmetic. Otherwise it is taken apart, so that conditions and indices
/// never meet OpenCL's rules for masks and mixed types.
struct Term {
  Halide::Type type;
  /// A scalar, or the name of a whole vector; empty if `lanes` is set.
  std::string text;
  std::vector<std::string> lanes;

  std::string lane(int index) const;
  /// Whether it is taken apart into lanes that are all the same.
  bool is_uniform() const;
};

/// Without the parentheses round the whole of it.
std::string bare(const std::string& text);
/// `left symbol right` in parentheses, and with no others that C's precedence makes needless.
std::string operation(const std::string& left, std::string_view symbol, const std::string& right);
/// `target = value;`, or with `+=` where that says the same.
std::string assignment(const std::string& target, const std::string& value);

/// Names come from a counter, so that equal kernels have the same text whatever Halide called things.
class Source {
 public:
  /// Without `half_arithmetic` a float16 value is held in a float, and only memory holds halves.
  Source(bool half_arithmetic, bool keeps_loops)
      : half_arithmetic_(half_arithmetic), keeps_loops_(keeps_loops) {}

  bool keeps_loops() const { return keeps_loops_; }
  /// A number that Mesa cannot see through. It unrolls any short loop whose length it knows, whatever the
  /// pragma and at any cost in spills.
  std::string opaque(int number);

  bool half_arithmetic() const { return half_arithmetic_; }
  std::string type_name(Halide::Type type);
  /// The element type of a buffer.
  std::string storage_name(Halide::Type type);
  std::string new_name(const std::string& stem) { return stem + std::to_string(names_[stem]++); }

  void line(const std::string& text);
  /// If the next line assigns to it, the two become one.
  void declare_variable(Halide::Type type, const std::string& name);
  void open(const std::string& heading);
  void close();
  /// Adds a line or a function before the kernel, once.
  void require(const std::string& text);
  void require_extension(const std::string& name) {
    require("#pragma OPENCL EXTENSION " + name + " : enable");
  }

  /// Declares a constant with this value.
  Term declare(Halide::Type type, const std::string& value);
  /// The same for a value that never changes. One that is still in scope is used again.
  Term declare_once(Halide::Type type, const std::string& value);
  /// A term that is cheap to repeat, and that later stores do not change.
  Term hold(const Term& term);
  /// The term as one expression of its own type.
  std::string whole(const Term& term);

  const std::vector<std::string>& required() const { return required_; }
  const std::string& preamble() const { return preamble_; }
  /// The lines since the last call.
  std::string take_lines() {
    unset_.clear();
    return std::exchange(body_, {});
  }

 private:
  /// The variable that the last line declared.
  std::string unset_;
  bool half_arithmetic_, keeps_loops_;
  std::vector<std::string> required_;
  std::string preamble_, body_;
  std::map<std::string, int> names_;
  /// For each open block, what `declare_once` has declared in it.
  std::vector<std::map<std::string, Term>> blocks_{1};
};

}  // namespace tilewright::targets
