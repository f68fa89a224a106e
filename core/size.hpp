// Integers that a run decides: a length within its range, and whatever follows from such lengths.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

/// A number that each run gives, such as the length of a sentence. Both ends of its range are included.
struct Symbol {
  std::string name;
  int64_t least = 0, most = 0;
  /// The value that a schedule should be good for, or -1 for the lower end of everything.
  int64_t typical = -1;
};

/// The values of symbols, by name.
using SizeValues = std::map<std::string, int64_t, std::less<>>;

/// A polynomial of symbols, of quotients and of maxima, in one normal form: sizes that compare equal are
/// equal in every run, and most that are equal in every run compare so.
///
/// A size is *fixed* (a plain number), *live* (it follows from symbols), or *unknown*. Arithmetic on an
/// unknown size gives an unknown one, and so does whatever would overflow or grow too intricate.
class Size {
 public:
  struct Sum;

  Size() = default;
  template <std::integral Integer>
  Size(Integer value) : constant_(static_cast<int64_t>(value)) {}
  explicit Size(const Symbol& symbol);
  static Size unknown();
  /// Reads what `text` wrote. Anything else is an InputError.
  static Size parse(std::string_view text);

  bool is_fixed() const { return !sum_; }
  bool is_known() const;
  bool is_live() const { return sum_ && is_known(); }
  /// Throws InputError unless it is fixed.
  int64_t fixed() const { return sum_ ? refuse() : constant_; }
  /// The same, for programs that read a primitive's attributes as plain integers.
  template <std::same_as<int64_t> Integer>
  operator Integer() const {
    return fixed();
  }

  /// Bounds that hold in every run. They need not be reached.
  int64_t least() const;
  int64_t most() const;
  /// An extent to plan for: its value where each symbol is typical, or else `least()`. If live, at least 1.
  int typical() const { return sum_ ? typical_of_sum() : static_cast<int>(constant_); }
  /// The largest number that is sure to divide it; 0 for 0.
  int64_t divisor() const;
  bool is_multiple_of(int64_t number) const { return divisor() % number == 0; }
  /// What is added to its live terms, and the sign of the first of them.
  int64_t offset() const { return constant_; }
  int sign() const;

  /// Null unless it is just one symbol.
  const Symbol* symbol() const;
  /// Adds those that are not listed yet.
  void list_symbols(std::vector<Symbol>& symbols) const;
  /// A symbol without a value is an InputError.
  int64_t evaluate(const SizeValues& values) const;
  Size substituted(const std::function<Size(const Symbol&)>& replacement) const;
  /// With the symbols that have a value fixed at it.
  Size at(const SizeValues& values) const;
  std::string text() const;

  /// For dividing by it without a division: if x < 2^31, x / size is (x * reciprocal) >> (31 + bits), with
  /// the reciprocal read as a uint32.
  Size reciprocal() const;
  Size bits() const;

  friend Size operator+(const Size& a, const Size& b) { return add(a, b); }
  friend Size operator-(const Size& a, const Size& b) { return add(a, multiply(b, -1)); }
  friend Size operator*(const Size& a, const Size& b) { return multiply(a, b); }
  /// Rounds down. By zero it gives 0.
  friend Size operator/(const Size& a, const Size& b) { return divide(a, b); }
  friend Size operator%(const Size& a, const Size& b) { return a - a / b * b; }
  friend Size max(const Size& a, const Size& b) { return larger(a, b); }
  friend Size min(const Size& a, const Size& b) { return multiply(larger(-a, -b), -1); }
  Size operator-() const { return multiply(*this, -1); }
  Size& operator+=(const Size& other) { return *this = *this + other; }
  Size& operator-=(const Size& other) { return *this = *this - other; }
  Size& operator*=(const Size& other) { return *this = *this * other; }
  bool operator==(const Size& other) const;

  // Without these, clang cannot choose between the operators above and those of integers.
  bool operator==(std::integral auto other) const { return *this == Size(other); }
  friend Size operator+(const Size& a, std::integral auto b) { return a + Size(b); }
  friend Size operator+(std::integral auto a, const Size& b) { return Size(a) + b; }
  friend Size operator-(const Size& a, std::integral auto b) { return a - Size(b); }
  friend Size operator-(std::integral auto a, const Size& b) { return Size(a) - b; }
  friend Size operator*(const Size& a, std::integral auto b) { return a * Size(b); }
  friend Size operator*(std::integral auto a, const Size& b) { return Size(a) * b; }
  friend Size operator/(const Size& a, std::integral auto b) { return a / Size(b); }
  friend Size operator/(std::integral auto a, const Size& b) { return Size(a) / b; }
  friend Size operator%(const Size& a, std::integral auto b) { return a % Size(b); }
  friend Size operator%(std::integral auto a, const Size& b) { return Size(a) % b; }

 private:
  friend struct SizeAlgebra;

  static Size add(const Size& a, const Size& b);
  static Size multiply(const Size& a, const Size& b);
  static Size divide(const Size& a, const Size& b);
  static Size larger(const Size& a, const Size& b);
  [[noreturn]] int64_t refuse() const;
  int typical_of_sum() const;

  int64_t constant_ = 0;
  std::shared_ptr<const Sum> sum_;
};

/// 1 where the size is above 0, and otherwise 0.
inline Size is_positive(const Size& size) { return min(max(size, 0), 1); }
/// Whether a <= b is sure to hold.
inline bool is_at_most(const Size& a, const Size& b) { return (b - a).least() >= 0; }
/// Such as "7", "1..512" or "?".
std::string to_string(const Size& size);

/// It converts from and to plain integers, the latter with an InputError if one is not fixed.
struct Sizes : std::vector<Size> {
  using vector::vector;
  Sizes() = default;
  Sizes(const std::vector<int64_t>& numbers) : vector(numbers.begin(), numbers.end()) {}
  operator std::vector<int64_t>() const { return fixed(); }

  std::vector<int64_t> fixed() const;
  std::vector<int64_t> most() const;
  bool is_fixed() const;
  bool is_known() const;
  Size product() const;
  /// Row-major strides for these extents.
  Sizes strides() const;
  Sizes at(const SizeValues& values) const;

  friend bool operator==(const Sizes& a, const Sizes& b) {
    return static_cast<const vector&>(a) == static_cast<const vector&>(b);
  }
};

/// Such as "1..8x1..512x384".
std::string to_string(const Sizes& sizes);

/// What a run's sizes must meet: left == right, or with `allows_less` left <= right.
struct SizeRule {
  Size left, right;
  bool allows_less = false;
  /// Such as "these extents must be equal". Messages add the two numbers.
  std::string text;

  bool is_met(int64_t left_value, int64_t right_value) const {
    return allows_less ? left_value <= right_value : left_value == right_value;
  }
};

}  // namespace tilewright
