#include "targets/opencl/expressions.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <cmath>
#include <sstream>

#include "core/error.hpp"
#include "ir/elementwise.hpp"
#include "targets/opencl/passes.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;
using Halide::Type;
using Arguments = std::vector<std::string>;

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

/// A condition needs parentheses only if it is itself a choice.
std::string unless_chained(const std::string& condition) {
  return condition.find('?') == std::string::npos ? bare(condition) : condition;
}

/// Its operator, as OpenCL spells it for vectors, and its operands. None unless it compares or combines.
std::pair<const char*, std::vector<Expr>> parts_of_condition(const Expr& condition) {
  if (const auto* call = condition.as<Call>(); call != nullptr && call->is_strict_float_intrinsic())
    return parts_of_condition(unstrictify_float(call));
  if (const auto* op = condition.as<LT>()) return {"<", {op->a, op->b}};
  if (const auto* op = condition.as<LE>()) return {"<=", {op->a, op->b}};
  if (const auto* op = condition.as<EQ>()) return {"==", {op->a, op->b}};
  if (const auto* op = condition.as<NE>()) return {"!=", {op->a, op->b}};
  if (const auto* op = condition.as<And>()) return {"&", {op->a, op->b}};
  if (const auto* op = condition.as<Or>()) return {"|", {op->a, op->b}};
  if (const auto* op = condition.as<Not>()) return {"~", {op->a}};
  return {"", {}};
}

/// Whether it is made of comparisons of vectors of `type` alone. `select` takes those whole, with no branch.
bool is_mask(const Expr& condition, Type type) {
  const auto [symbol, operands] = parts_of_condition(condition);
  if (operands.empty() || !operands[0].type().is_bool())
    return !operands.empty() && operands[0].type() == type;
  return std::string_view("&|~").find(symbol) != std::string_view::npos &&
         std::ranges::all_of(operands, [&](const Expr& operand) { return is_mask(operand, type); });
}

/// The scalar of a condition that is the same in all lanes.
Expr uniform_condition(const Expr& condition) {
  if (const auto* repeated = condition.as<Broadcast>()) return repeated->value;
  return condition.type().is_scalar() ? condition : Expr();
}

}  // namespace

void ExpressionPrinter::refuse(const Expr& expression) {
  std::ostringstream text;
  text << expression;
  throw InternalError("OpenCL C has no form for {}", text.str());
}

void ExpressionPrinter::bind(const std::string& name, const Expr& value) {
  const auto* cursor = value.as<Call>();
  const Term term = cursor != nullptr && cursor->name == kCursorCall ? declare_cursor(name, *cursor)
                                                                     : source_.hold(print(value));
  const bool divides =
      cursor != nullptr && (cursor->name == ir::kQuotientCall || cursor->name == ir::kRemainderCall);
  bounds_.push(name, divides                 ? ConstantInterval(0, INT32_MAX)
                     : value.type().is_int() ? constant_integer_bounds(value, bounds_)
                                             : ConstantInterval());
  variables_.push(name, term);
}

void ExpressionPrinter::bind_counter(const std::string& name, const std::string& text, int64_t least,
                                     int64_t most) {
  bounds_.push(name, {least, most});
  variables_.push(name, {Halide::Int(32), text});
}

void ExpressionPrinter::unbind(const std::string& name) {
  bounds_.pop(name);
  variables_.pop(name);
}

Term ExpressionPrinter::by_lanes(Type type, const std::vector<Expr>& arguments, const Format& format) {
  std::vector<Term> terms;
  terms.reserve(arguments.size());
  for (const Expr& argument : arguments) {
    const Term term = print(argument);
    terms.push_back(term.type.is_vector() && term.text.starts_with('(') ? source_.hold(term) : term);
  }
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
  return by_lanes(type, {a, b}, [&](const Arguments& x) { return operation(x[0], symbol, x[1]); });
}

Term ExpressionPrinter::function(Type type, const std::string& name, const std::vector<Expr>& arguments) {
  return by_lanes(type, arguments, [&](Arguments x) {
    std::ranges::transform(x, x.begin(), bare);
    return fmt::format("{}({})", name, fmt::join(x, ", "));
  });
}

Term ExpressionPrinter::arithmetic(const char* symbol, const Expr& a, const Expr& b) {
  if (!is_vector_width(a.type().lanes()) || !a.type().is_float()) return infix(a.type(), symbol, a, b);
  const Term left = print(a), right = print(b);
  // OpenCL widens a scalar that meets a vector.
  return {a.type(), operation(left.is_uniform() && !right.is_uniform() ? left.lanes[0] : source_.whole(left),
                              symbol, right.is_uniform() ? right.lanes[0] : source_.whole(right))};
}

/// Halide's division rounds down, and by zero gives zero.
Term ExpressionPrinter::division(const Expr& a, const Expr& b, bool remainder) {
  const Type type = a.type();
  if (type.is_float()) return remainder ? function(type, "fmod", {a, b}) : arithmetic("/", a, b);
  const char* symbol = remainder ? "%" : "/";
  const std::string name = source_.type_name(type.element_of());
  const ConstantInterval divisor = constant_integer_bounds(b, bounds_);
  if (const auto shift = is_const_power_of_two_integer(b)) {
    return remainder ? infix(type, "&", a, simplify(b - 1)) : infix(type, ">>", a, make_const(type, *shift));
  }
  if (divisor > 0 && constant_integer_bounds(a, bounds_) >= 0) {
    if (type.element_of() != Halide::Int(32)) return infix(type, symbol, a, b);
    return by_lanes(type, {a, b}, [&](const Arguments& x) {
      return fmt::format("((int)((uint){} {} {}))", x[0], symbol, x[1]);
    });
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
    const std::string converted =
        fmt::format("convert_{}({})", source_.type_name(type), bare(source_.whole(from)));
    return {type, type.is_scalar() ? converted : "(" + converted + ")"};
  }
  return by_lanes(type, {value}, [&](const Arguments& x) {
    return fmt::format("(({}){})", source_.type_name(type.element_of()), x[0]);
  });
}

std::string ExpressionPrinter::mask(const Expr& condition) {
  const auto [symbol, operands] = parts_of_condition(condition);
  if (!operands[0].type().is_bool()) return arithmetic(symbol, operands[0], operands[1]).text;
  const std::string first = mask(operands[0]);
  return operands.size() == 1 ? "(~" + first + ")" : operation(first, symbol, mask(operands[1]));
}

Term ExpressionPrinter::select(const Select& choice) {
  const Expr condition = uniform_condition(choice.condition);
  const bool is_whole = is_vector_width(choice.type.lanes()) && choice.type.is_float();
  if (is_whole && !condition.defined() && is_mask(choice.condition, choice.type)) {
    const std::string test = mask(choice.condition), yes = source_.whole(print(choice.true_value)),
                      no = source_.whole(print(choice.false_value));
    return source_.declare(choice.type, fmt::format("select({}, {}, {})", bare(no), bare(yes), bare(test)));
  }
  if (!condition.defined() || !is_whole) {
    return by_lanes(
        choice.type, {choice.condition, choice.true_value, choice.false_value},
        [](const Arguments& x) { return fmt::format("({} ? {} : {})", unless_chained(x[0]), x[1], x[2]); });
  }
  const std::string test = print(condition).text;
  const std::string yes = source_.whole(print(choice.true_value));
  const std::string no = source_.whole(print(choice.false_value));
  return source_.declare(choice.type, fmt::format("{} ? {} : {}", test, yes, no));
}

Term ExpressionPrinter::print_for_one_use(const Expr& expression) {
  if (const auto* invocation = expression.as<Call>();
      invocation != nullptr && invocation->name == ir::kShuffleCall && expression.type().is_scalar())
    return subgroup_shuffle(*invocation);
  const auto* access = expression.as<Load>();
  if (access == nullptr || !is_const_one(access->predicate)) return print(expression);
  const Place from = place(access->name, access->index, access->alignment);
  const std::optional<std::string> whole = read_whole(source_, from);
  return whole ? Term{access->type, *whole} : read(source_, from);
}

Term ExpressionPrinter::shuffle(const Shuffle& rearrangement) {
  Arguments all;
  for (const Expr& vector : rearrangement.vectors) {
    const Term term = source_.hold(print(vector));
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
  if (const auto* access = invocation.args[1].as<Load>();
      access != nullptr && is_const(otherwise) && is_const_one(access->predicate) &&
      !arrays.at(access->name).writable && nodes_in<Load>(access->index).empty()) {
    if (const auto whole = read_whole(source_, place(access->name, access->index, access->alignment))) {
      const std::string test = unless_chained(print(condition).text);
      return source_.declare_once(
          type, fmt::format("{} ? {} : {}", test, *whole, bare(source_.whole(print(otherwise)))));
    }
  }
  Term result{type, source_.new_name("v")};
  source_.line(fmt::format("{} {} = {};", source_.type_name(type), result.text,
                           bare(source_.whole(print(otherwise)))));
  source_.open(fmt::format("if ({})", bare(print(condition).text)));
  source_.line(assignment(result.text, source_.whole(print(invocation.args[1]))));
  source_.close();
  return result;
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
  if (const auto* op = expression.as<Add>()) {
    const int64_t addend = type == Halide::Int(32) ? as_const_int(op->b).value_or(0) : 0;
    return addend < 0 && addend != INT32_MIN ? arithmetic("-", op->a, static_cast<int>(-addend))
                                             : arithmetic("+", op->a, op->b);
  }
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
  if (const auto* op = expression.as<Reinterpret>()) {
    const float constant = std::bit_cast<float>(static_cast<uint32_t>(as_const_uint(op->value).value_or(0)));
    if (type == Halide::Float(32) && std::isinf(constant))
      return {type, float_literal(source_, type, constant)};
    if (op->value.type().lanes() != type.lanes())
      return source_.declare(
          type, fmt::format("as_{}({})", source_.type_name(type), bare(source_.whole(print(op->value)))));
    return function(type, "as_" + source_.type_name(type.element_of()), {op->value});
  }
  if (const auto* op = expression.as<Broadcast>()) {
    const Term one = print(op->value);
    const auto* element = op->value.as<Load>();
    const bool is_cheap =
        is_const(op->value) || (element != nullptr && arrays.at(element->name).space == Space::Private);
    return {type, {}, Arguments(op->lanes, (is_cheap ? one : source_.hold(one)).text)};
  }
  if (const auto* op = expression.as<Ramp>()) {
    const std::string base = source_.hold(print(op->base)).text;
    const std::string stride = source_.hold(print(op->stride)).text;
    Term result{type, {}, {base}};
    for (int lane = 1; lane < op->lanes; ++lane) {
      result.lanes.push_back(!is_const(op->stride) ? fmt::format("({} + {} * {})", base, lane, stride)
                             : is_const(op->base)
                                 ? print(simplify(op->base + op->stride * lane)).text
                                 : operation(base, "+", print(simplify(op->stride * lane)).text));
    }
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
