// The part of ExpressionPrinter that prints calls, and defines the functions that OpenCL lacks.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ir/elementwise.hpp"
#include "targets/opencl/expressions.hpp"
#include "targets/opencl/matrix_units.hpp"
#include "targets/opencl/passes.hpp"
#include "targets/opencl/ptx.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;
using Halide::Type;
using Arguments = std::vector<std::string>;

/// OpenCL may fuse a product into the sum that reads it, and its quotients may be 2.5 units out in the last
/// place, as they are on phones. The exact remainder puts that right. Returns the function's name.
std::string define_exact(Source& source, const std::string& call, Type type) {
  const std::string real = source.type_name(type);
  std::string name = call + "_" + real;
  const std::string body = call == ir::kExactProductCall
                               ? "#pragma OPENCL FP_CONTRACT OFF\n  return a * b;"
                               : fmt::format(
                                     "  const {0} quotient = a / b, error = fma(-quotient, b, a) / b;\n"
                                     "  return isfinite(error) && error != 0 ? quotient + error : quotient;",
                                     real);
  source.require(fmt::format("{0} {1}({0} a, {0} b) {{\n{2}\n}}", real, name, body));
  return name;
}

bool is_long_function(const std::string& name) {
  static const std::set<std::string> kNames = {"exp",  "log",  "pow",   "erf",   "sin",   "cos",
                                               "tan",  "asin", "acos",  "atan",  "atan2", "sinh",
                                               "cosh", "tanh", "asinh", "acosh", "atanh"};
  return kNames.contains(name);
}

/// A function of vectors that takes their lanes in turns, each in a branch that is always taken. Mesa would
/// interleave all of a tile's calls, and spill.
std::string define_in_turns(Source& source, const std::string& function, Type type, size_t arguments) {
  const int turn = function == "exp" ? 4 : 1;
  std::string body;
  for (int first = 0; first < type.lanes(); first += turn) {
    // Equal conditions would be joined.
    body += fmt::format("  if ({}) {{", source.opaque(first + 1));
    for (int lane = first; lane < std::min(first + turn, type.lanes()); ++lane)
      body += fmt::format(" a.s{0:x} = {1}(a.s{0:x}{2});", lane, function,
                          arguments > 1 ? fmt::format(", b.s{:x}", lane) : "");
    body += " }\n";
  }
  const std::string vector = source.type_name(type);
  std::string name = function + "_" + vector;
  source.require(fmt::format("{0} {1}({0} a{2}) {{\n{3}  return a;\n}}", vector, name,
                             arguments > 1 ? ", " + vector + " b" : "", body));
  return name;
}

}  // namespace

Term ExpressionPrinter::live_division(const Call& invocation) {
  return by_lanes(invocation.type, invocation.args, [&](const Arguments& x) {
    if (invocation.name == ir::kRemainderCall) return operation(x[0], "-", operation(x[1], "*", x[2]));
    return fmt::format("((int)(mul_hi((uint){} * 2, (uint){}) >> {}))", x[0], x[1], x[2]);
  });
}

Term ExpressionPrinter::subgroup_shuffle(const Call& invocation) {
  return by_lanes(invocation.type, invocation.args, [](const Arguments& x) {
    return fmt::format("intel_sub_group_shuffle({}, (uint){})", x[0], x[1]);
  });
}

Term ExpressionPrinter::call(const Call& invocation) {
  const Type type = invocation.type;
  const std::vector<Expr>& arguments = invocation.args;
  if (invocation.is_strict_float_intrinsic()) return print(unstrictify_float(&invocation));
  if (invocation.is_intrinsic(Call::if_then_else)) return conditional(invocation);
  static const std::map<std::string, const char*> kOperators = {
      {"bitwise_and", "&"},  {"bitwise_or", "|"},        {"bitwise_xor", "^"},      {"shift_left", "<<"},
      {"shift_right", ">>"}, {"div_round_to_zero", "/"}, {"mod_round_to_zero", "%"}};
  if (const auto symbol = kOperators.find(invocation.name); symbol != kOperators.end()) {
    return infix(type, symbol->second, arguments[0], arguments[1]);
  }
  if (invocation.is_intrinsic(Call::bitwise_not))
    return function(type, type.is_bool() ? "!" : "~", arguments);
  if (invocation.is_intrinsic(Call::abs)) return function(type, type.is_float() ? "fabs" : "abs", arguments);
  if (invocation.is_intrinsic(Call::round)) return function(type, "rint", arguments);
  if (invocation.name == ir::kQuotientCall || invocation.name == ir::kRemainderCall)
    return live_division(invocation);
  define_half_call(source_, invocation.name);
  define_dot(source_, invocation.name);
  if (invocation.name == ir::kMatrixProductCall || invocation.name == ir::kExchangeCall) {
    const auto* unit = arguments[0].as<StringImm>();
    unit != nullptr ? define_matrix_call(source_, unit->value) : define_exchange(source_);
    Arguments operands = {"exchange"};
    for (const Expr& argument : std::span(arguments).subspan(unit != nullptr ? 1 : 0))
      operands.push_back(bare(source_.whole(print(argument))));
    return source_.declare(type, fmt::format("{}({})", unit != nullptr ? unit->value : invocation.name,
                                             fmt::join(operands, ", ")));
  }
  if (invocation.name == ir::kDecayCall) {
    define_decay(source_);
    return by_lanes(type, arguments, [](const Arguments& x) { return fmt::format("decay({})", bare(x[0])); });
  }
  if (invocation.name == kBlockReadCall) return block_read(*arguments[0].as<Load>());
  // Every thread must take part, so the shuffle may not end up in one arm of a `?:`.
  if (invocation.name == ir::kShuffleCall) return source_.hold(subgroup_shuffle(invocation));
  if (invocation.name == ir::kExactProductCall || invocation.name == ir::kExactQuotientCall)
    return function(type, define_exact(source_, invocation.name, type.element_of()), arguments);
  if (invocation.name.starts_with("sigmoid_f")) {
    const Expr one = make_one(type);
    return print(one / (Call::make(type, "exp_f", {-invocation.args[0]}, Call::PureExtern) + one));
  }
  if (invocation.call_type == Call::PureExtern) {
    const std::string name = invocation.name.substr(0, invocation.name.rfind("_f"));
    if (!source_.keeps_loops() || !is_long_function(name) || !is_vector_width(type.lanes()))
      return function(type, name, arguments);
    Arguments whole;
    for (const Expr& argument : arguments) whole.push_back(bare(source_.whole(print(argument))));
    return source_.declare(type, fmt::format("{}({})", define_in_turns(source_, name, type, whole.size()),
                                             fmt::join(whole, ", ")));
  }
  if (const Expr lowered = lower_intrinsic(&invocation); lowered.defined()) return print(lowered);
  refuse(&invocation);
}

}  // namespace tilewright::targets
