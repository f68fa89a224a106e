// Halide expressions as strict OpenCL C 1.2.
#pragma once

#include <map>

#include "targets/lower.hpp"
#include "targets/opencl/memory_access.hpp"

namespace tilewright::targets {

class ExpressionPrinter {
 public:
  explicit ExpressionPrinter(Source& source) : source_(source) {}

  /// May first write declarations into the source.
  Term print(const Expr& expression);
  Place place(const std::string& array, const Expr& index,
              const Halide::Internal::ModulusRemainder& alignment);

  void bind(const std::string& name, const Expr& value);
  void bind_counter(const std::string& name, const std::string& text, int64_t least, int64_t most);
  void unbind(const std::string& name);
  /// As `print`, but a plain load or shuffle gets no name of its own.
  Term print_for_one_use(const Expr& expression);

  /// By Halide's names. A cursor into an array is one too.
  std::map<std::string, Array> arrays;

  /// A variable that the next loop is to move.
  struct Cursor {
    std::string name;
    int64_t step = 0;
  };
  std::vector<Cursor> cursors;

 private:
  using Format = std::function<std::string(const std::vector<std::string>& arguments)>;

  [[noreturn]] static void refuse(const Expr& expression);
  std::string mask(const Expr& condition);
  Term subgroup_shuffle(const Halide::Internal::Call& invocation);
  Term declare_cursor(const std::string& name, const Halide::Internal::Call& cursor);
  Term by_lanes(Halide::Type type, const std::vector<Expr>& arguments, const Format& format);
  Term arithmetic(const char* symbol, const Expr& a, const Expr& b);
  Term infix(Halide::Type type, const char* symbol, const Expr& a, const Expr& b);
  Term function(Halide::Type type, const std::string& name, const std::vector<Expr>& arguments);
  Term live_division(const Halide::Internal::Call& invocation);
  Term division(const Expr& a, const Expr& b, bool remainder);
  Term cast(Halide::Type type, const Expr& value);
  Term select(const Halide::Internal::Select& choice);
  Place texel_place(const Array& image, const Expr& address);
  Term block_read(const Halide::Internal::Load& first);
  Term load(const Halide::Internal::Load& access);
  Term shuffle(const Halide::Internal::Shuffle& rearrangement);
  Term call(const Halide::Internal::Call& invocation);
  Term conditional(const Halide::Internal::Call& invocation);

  Source& source_;
  Halide::Internal::Scope<Term> variables_;
  Halide::Internal::Scope<Halide::Internal::ConstantInterval> bounds_;
};

}  // namespace tilewright::targets
