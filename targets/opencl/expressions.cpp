#include "targets/opencl/expressions.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <sstream>

#include "core/error.hpp"
#include "targets/opencl/block_reads.hpp"
#include "targets/opencl/privatize.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;
using Halide::Type;
using Arguments = std::vector<std::string>;

[[noreturn]] void refuse(const Expr& expression) {
  std::ostringstream text;
  text << expression;
  throw InternalError("OpenCL C has no form for {}", text.str());
}

std::string integer_literal(Source& source, Type type, int64_t value) {
  if (type.is_bool()) return value != 0 ? "true" : "false";
  if (type == Halide::Int(32) && value != INT32_MIN)
    return value < 0 ? fmt::format("({})", value) : std::to_string(value);
  if (type.bits() < 64) return fmt::format("(({}){}L)", source.type_name(type), value);
  return fmt::format("(({}){}UL)", source.type_name(type), static_cast<uint64_t>(value));
}

std::string float_literal(Source& source, Type type, double value) {
  std::string text =
      type.bits() == 64 ? fmt::format("{:#}", value) : fmt::format("{:#}f", static_cast<float>(value));
  if (!std::isfinite(value)) text = std::isnan(value) ? "NAN" : value < 0 ? "-INFINITY" : "INFINITY";
  if (type.bits() != 32) return fmt::format("(({}){})", source.type_name(type), text);
  return std::signbit(value) ? "(" + text + ")" : text;
}

/// The scalar of a condition that is the same in all lanes.
Expr uniform_condition(const Expr& condition) {
  if (const auto* repeated = condition.as<Broadcast>()) return repeated->value;
  return condition.type().is_scalar() ? condition : Expr();
}

}  // namespace

void ExpressionPrinter::bind(const std::string& name, const Expr& value) {
  const Term term = source_.hold(print(value));
  bounds_.push(name, value.type().is_int() ? constant_integer_bounds(value, bounds_) : ConstantInterval());
  variables_.push(name, term);
}

void ExpressionPrinter::bind_counter(const std::string& name, const std::string& text, int extent) {
  bounds_.push(name, {0, extent - 1});
  variables_.push(name, {Halide::Int(32), text});
}

void ExpressionPrinter::unbind(const std::string& name) {
  bounds_.pop(name);
  variables_.pop(name);
}

Term ExpressionPrinter::by_lanes(Type type, const std::vector<Expr>& arguments, const Format& format) {
  std::vector<Term> terms;
  terms.reserve(arguments.size());
  for (const Expr& argument : arguments) terms.push_back(print(argument));
  Term result{type};
  for (int lane = 0; lane < type.lanes(); ++lane) {
    Arguments texts;
    for (const Term& term : terms) texts.push_back(term.lane(lane));
    // C computes in int whatever is narrower.
    const bool narrow = type.is_int_or_uint() && !type.is_bool() && type.bits() < 32;
    result.lanes.push_back(narrow
                               ? fmt::format("(({}){})", source_.type_name(type.element_of()), format(texts))
                               : format(texts));
  }
  return type.is_scalar() ? Term{type, result.lanes[0]} : result;
}

Term ExpressionPrinter::infix(Type type, const char* symbol, const Expr& a, const Expr& b) {
  return by_lanes(type, {a, b},
                  [&](const Arguments& x) { return fmt::format("({} {} {})", x[0], symbol, x[1]); });
}

Term ExpressionPrinter::function(Type type, const std::string& name, const std::vector<Expr>& arguments) {
  return by_lanes(type, arguments,
                  [&](const Arguments& x) { return fmt::format("{}({})", name, fmt::join(x, ", ")); });
}

Term ExpressionPrinter::arithmetic(const char* symbol, const Expr& a, const Expr& b) {
  if (!is_vector_width(a.type().lanes()) || !a.type().is_float()) return infix(a.type(), symbol, a, b);
  const std::string left = source_.whole(print(a));
  const std::string right = source_.whole(print(b));
  // A product stays in its sum's expression, where the compiler may fuse the two.
  if (symbol[0] == '*') return {a.type(), fmt::format("({} * {})", left, right)};
  return source_.declare(a.type(), fmt::format("{} {} {}", left, symbol, right));
}

/// Halide's division rounds down, and by zero gives zero.
Term ExpressionPrinter::division(const Expr& a, const Expr& b, bool remainder) {
  const Type type = a.type();
  if (type.is_float()) return remainder ? function(type, "fmod", {a, b}) : arithmetic("/", a, b);
  const char* symbol = remainder ? "%" : "/";
  const std::string name = source_.type_name(type.element_of());
  const ConstantInterval divisor = constant_integer_bounds(b, bounds_);
  if (divisor > 0 && constant_integer_bounds(a, bounds_) >= 0) {
    if (type.element_of() != Halide::Int(32)) return infix(type, symbol, a, b);
    return by_lanes(type, {a, b}, [&](const Arguments& x) {
      return fmt::format("((int)((uint){} {} {}))", x[0], symbol, x[1]);
    });
  }
  if (const auto shift = is_const_power_of_two_integer(b)) {
    return remainder ? infix(type, "&", a, simplify(b - 1)) : infix(type, ">>", a, make_const(type, *shift));
  }
  source_.require(
      fmt::format("{0} modulo_{0}({0} a, {0} b) {{ const {0} r = b == 0 ? 0 : a % b; return r < 0 ? r + (b < "
                  "0 ? -b : b) : r; }}",
                  name));
  if (!remainder)
    source_.require(fmt::format(
        "{0} quotient_{0}({0} a, {0} b) {{ return b == 0 ? 0 : (a - modulo_{0}(a, b)) / b; }}", name));
  return function(type, (remainder ? "modulo_" : "quotient_") + name, {a, b});
}

Term ExpressionPrinter::cast(Type type, const Expr& value) {
  if (type.is_float() && type.bits() == 16 && !source_.half_arithmetic()) {
    source_.require(
        "float round_to_half(float x) { ushort bits; vstore_half(x, 0, (half*)&bits); return vload_half(0, "
        "(const half*)&bits); }");
    return function(type, "round_to_half", {value});
  }
  if (type.is_float() && value.type().is_float() && (type.is_scalar() || is_vector_width(type.lanes()))) {
    const Term from = print(value);
    if (source_.type_name(type) == source_.type_name(from.type)) return {type, from.text, from.lanes};
    return source_.declare(type, fmt::format("convert_{}({})", source_.type_name(type), source_.whole(from)));
  }
  return by_lanes(type, {value}, [&](const Arguments& x) {
    return fmt::format("(({}){})", source_.type_name(type.element_of()), x[0]);
  });
}

Term ExpressionPrinter::select(const Select& choice) {
  const Expr condition = uniform_condition(choice.condition);
  if (!condition.defined() || !is_vector_width(choice.type.lanes()) || !choice.type.is_float()) {
    return by_lanes(choice.type, {choice.condition, choice.true_value, choice.false_value},
                    [](const Arguments& x) { return fmt::format("({} ? {} : {})", x[0], x[1], x[2]); });
  }
  const std::string test = print(condition).text;
  const std::string yes = source_.whole(print(choice.true_value));
  const std::string no = source_.whole(print(choice.false_value));
  return source_.declare(choice.type, fmt::format("{} ? {} : {}", test, yes, no));
}

Place ExpressionPrinter::texel_place(const Array& image, const Expr& address) {
  const auto* repeated = address.as<Broadcast>();
  const auto* call = (repeated != nullptr ? repeated->value : address).as<Call>();
  if (call == nullptr || call->name != ir::kTexelAddressCall) refuse(address);
  const std::vector<Expr>& parts = call->args;
  const auto* columns = parts[0].as<Ramp>();
  // A row that two images share has become a variable, so only its text shows that it is one row.
  const Term row = source_.hold(print(parts[2]));
  const bool whole = columns != nullptr && is_const_one(columns->stride) && row.is_uniform() &&
                     equal(parts[1], Ramp::make(0, 1, 4));
  const Term texel = source_.hold(print((whole ? columns->base : parts[0]) >> 2));
  return {image, address.type().lanes(), whole, whole, whole ? Term{} : print(parts[1]), texel, row};
}

Term ExpressionPrinter::block_read(const Load& first) {
  const Place from = place(first.name, first.index, {});
  return source_.declare(first.type,
                         fmt::format("as_{}(intel_sub_group_block_read((const __global uint*)({} + {})))",
                                     source_.type_name(first.type), from.array.name, from.index.text));
}

Place ExpressionPrinter::place(const std::string& array, const Expr& index,
                               const ModulusRemainder& alignment) {
  if (arrays.at(array).space == Space::Image) return texel_place(arrays.at(array), index);
  const int lanes = index.type().lanes();
  const auto* ramp = index.as<Ramp>();
  Place result{arrays.at(array), lanes, lanes == 1 || (ramp != nullptr && is_const_one(ramp->stride))};
  const Expr first = ramp != nullptr && result.dense ? ramp->base : index;
  if (result.dense) {
    const auto divides = [&](const ModulusRemainder& known) {
      return known.modulus % lanes == 0 && known.remainder % lanes == 0;
    };
    result.aligned = divides(alignment) || divides(modulus_remainder(first));
  }
  if (result.dense) result.constant = as_const_int(first);
  result.index = lanes == 1 ? print(first) : source_.hold(print(first));
  return result;
}

Term ExpressionPrinter::load(const Load& access) {
  const Place from = place(access.name, access.index, access.alignment);
  if (is_const_one(access.predicate)) return read(source_, from);
  const Term predicate = print(access.predicate);
  Term result{access.type};
  for (int lane = 0; lane < from.lanes; ++lane) {
    result.lanes.push_back(fmt::format("({} ? {} : ({})0)", predicate.lane(lane),
                                       read_lane(source_, from, lane),
                                       source_.type_name(access.type.element_of())));
  }
  return from.lanes == 1 ? Term{access.type, result.lanes[0]} : result;
}

Term ExpressionPrinter::shuffle(const Shuffle& rearrangement) {
  Arguments all;
  for (const Expr& vector : rearrangement.vectors) {
    const Term term = print(vector);
    for (int lane = 0; lane < term.type.lanes(); ++lane) all.push_back(term.lane(lane));
  }
  Term result{rearrangement.type};
  for (const int index : rearrangement.indices) result.lanes.push_back(all[index]);
  return result.type.is_scalar() ? Term{result.type, result.lanes[0]} : result;
}

/// Evaluates only the value that the condition picks.
Term ExpressionPrinter::conditional(const Call& invocation) {
  const Type type = invocation.type;
  const Expr otherwise = invocation.args.size() > 2 ? invocation.args[2] : make_zero(type);
  const Expr condition = uniform_condition(invocation.args[0]);
  if (!condition.defined()) {
    Term result{type};
    for (int lane = 0; lane < type.lanes(); ++lane)
      result.lanes.push_back(print(extract_lane(&invocation, lane)).text);
    return result;
  }
  Term result{type, source_.new_name('v')};
  source_.line(
      fmt::format("{} {} = {};", source_.type_name(type), result.text, source_.whole(print(otherwise))));
  source_.open(fmt::format("if ({})", print(condition).text));
  source_.line(fmt::format("{} = {};", result.text, source_.whole(print(invocation.args[1]))));
  source_.close();
  return result;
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
  if (invocation.name == kBlockReadCall) return block_read(*arguments[0].as<Load>());
  if (invocation.name == kShuffleCall) {
    // Every thread must take part, so the shuffle may not end up in one arm of a `?:`.
    return source_.hold(by_lanes(type, arguments, [](const Arguments& x) {
      return fmt::format("intel_sub_group_shuffle({}, (uint){})", x[0], x[1]);
    }));
  }
  if (invocation.name.starts_with("sigmoid_f")) {
    const Expr one = make_one(type);
    return print(one / (Call::make(type, "exp_f", {-invocation.args[0]}, Call::PureExtern) + one));
  }
  if (invocation.call_type == Call::PureExtern)
    return function(type, invocation.name.substr(0, invocation.name.rfind("_f")), arguments);
  if (const Expr lowered = lower_intrinsic(&invocation); lowered.defined()) return print(lowered);
  refuse(&invocation);
}

Term ExpressionPrinter::print(const Expr& expression) {
  const Type type = expression.type();
  const auto extreme = [&](const char* name, const Expr& a, const Expr& b) {
    return function(type, (type.is_float() ? "f" : "") + std::string(name), {a, b});
  };
  if (const auto* op = expression.as<IntImm>()) return {type, integer_literal(source_, type, op->value)};
  if (const auto* op = expression.as<UIntImm>())
    return {type, integer_literal(source_, type, static_cast<int64_t>(op->value))};
  if (const auto* op = expression.as<FloatImm>()) return {type, float_literal(source_, type, op->value)};
  if (const auto* op = expression.as<Variable>()) return variables_.get(op->name);
  if (const auto* op = expression.as<Add>()) return arithmetic("+", op->a, op->b);
  if (const auto* op = expression.as<Sub>()) return arithmetic("-", op->a, op->b);
  if (const auto* op = expression.as<Mul>()) return arithmetic("*", op->a, op->b);
  if (const auto* op = expression.as<Div>()) return division(op->a, op->b, false);
  if (const auto* op = expression.as<Mod>()) return division(op->a, op->b, true);
  if (const auto* op = expression.as<Min>()) return extreme("min", op->a, op->b);
  if (const auto* op = expression.as<Max>()) return extreme("max", op->a, op->b);
  if (const auto* op = expression.as<EQ>()) return infix(type, "==", op->a, op->b);
  if (const auto* op = expression.as<NE>()) return infix(type, "!=", op->a, op->b);
  if (const auto* op = expression.as<LT>()) return infix(type, "<", op->a, op->b);
  if (const auto* op = expression.as<LE>()) return infix(type, "<=", op->a, op->b);
  if (const auto* op = expression.as<GT>()) return infix(type, ">", op->a, op->b);
  if (const auto* op = expression.as<GE>()) return infix(type, ">=", op->a, op->b);
  if (const auto* op = expression.as<And>()) return infix(type, "&&", op->a, op->b);
  if (const auto* op = expression.as<Or>()) return infix(type, "||", op->a, op->b);
  if (const auto* op = expression.as<Not>()) return function(type, "!", {op->a});
  if (const auto* op = expression.as<Select>()) return select(*op);
  if (const auto* op = expression.as<Cast>()) return cast(type, op->value);
  if (const auto* op = expression.as<Load>()) return load(*op);
  if (const auto* op = expression.as<Shuffle>()) return shuffle(*op);
  if (const auto* op = expression.as<Call>()) return call(*op);
  if (const auto* op = expression.as<Reinterpret>())
    return function(type, "as_" + source_.type_name(type.element_of()), {op->value});
  if (const auto* op = expression.as<Broadcast>())
    return {type, {}, Arguments(op->lanes, source_.hold(print(op->value)).text)};
  if (const auto* op = expression.as<Ramp>()) {
    const std::string base = source_.hold(print(op->base)).text;
    const std::string stride = source_.hold(print(op->stride)).text;
    Term result{type, {}, {base}};
    for (int lane = 1; lane < op->lanes; ++lane)
      result.lanes.push_back(fmt::format("({} + {} * {})", base, lane, stride));
    return result;
  }
  // How Halide asks whether all lanes pass a guard whose extreme lane it cannot tell.
  if (const auto* op = expression.as<VectorReduce>();
      op != nullptr && op->op == VectorReduce::And && type.is_scalar()) {
    const Term tests = print(op->value);
    std::string all = tests.lane(0);
    for (int lane = 1; lane < tests.type.lanes(); ++lane) all += " && " + tests.lane(lane);
    return {type, "(" + all + ")"};
  }
  if (const auto* op = expression.as<Let>()) {
    bind(op->name, op->value);
    Term result = print(op->body);
    unbind(op->name);
    return result;
  }
  refuse(expression);
}

}  // namespace tilewright::targets
