#include "ir/from_halide.hpp"

#include <algorithm>
#include <sstream>

#include "core/error.hpp"
#include "ir/elementwise.hpp"
#include "ops/limits.hpp"
#include "ops/names.hpp"
#include "ops/te/arithmetic.hpp"

namespace tilewright::te {
namespace {

namespace H = Halide::Internal;
using ops::BinaryKind;
using ops::ReduceKind;
using ops::UnaryKind;

[[noreturn]] void refuse(const Halide::Expr& expression, const char* why) {
  std::ostringstream text;
  text << expression;
  throw InputError("{}: {}", why, text.str().substr(0, 200));
}

DType dtype_from(Halide::Type type) {
  if (type.is_bool()) return DType::Bool;
  for (int index = static_cast<int>(DType::Int8); index <= static_cast<int>(DType::Float64); ++index) {
    if (ir::storage_type(static_cast<DType>(index)) == type) return static_cast<DType>(index);
  }
  throw InputError("the type {} is unsupported", Halide::type_to_c_type(type, false));
}

/// Halide makes a name unique in the process with "$" and a number.
std::string plain_name(std::string name) {
  for (size_t mark = name.find('$'); mark != std::string::npos; mark = name.find('$', mark + 1)) {
    const size_t end = std::min(name.find_first_not_of("0123456789", mark + 1), name.size());
    if (end > mark + 1) name.erase(mark, end - mark), --mark;
  }
  std::ranges::replace(name, '$', '.');
  return name;
}

/// A stage, and Halide's coordinates of its first element.
struct Source {
  StageRef stage;
  std::vector<int64_t> origin;

  Expr at(const std::vector<Expr>& arguments) const {
    std::vector<Expr> indices;
    for (size_t axis = arguments.size(); axis-- > 0;) indices.push_back(arguments[axis] - origin[axis]);
    return read(stage, indices);
  }
};
using Sources = std::map<std::string, Source>;

class Translator {
 public:
  explicit Translator(const Sources& sources) : sources_(sources) {}

  std::map<std::string, Expr> variables;

  Expr operator()(const Halide::Expr& expression) {
    if (const auto known = known_.find(expression); known != known_.end()) return known->second;
    return known_[expression] = translate(expression);
  }

 private:
  Expr binary(BinaryKind kind, const Halide::Expr& a, const Halide::Expr& b) {
    const Expr left = (*this)(a);
    return apply(kind, left, (*this)(b));
  }

  /// Halide's integer division leaves a remainder that is never negative.
  Expr euclidean(const Halide::Expr& dividend, const Halide::Expr& divisor, bool remainder) {
    const Expr a = (*this)(dividend);
    const Expr b = (*this)(divisor);
    if (is_float(a->dtype)) return apply(remainder ? BinaryKind::Mod : BinaryKind::Div, a, b);
    const Expr size = b->range.low >= 0 ? b : unary(UnaryKind::Abs, b);
    if (remainder) return apply(BinaryKind::Mod, a, size);
    return size == b ? floor_divide(a, b) : floor_divide(a, size) * unary(UnaryKind::Sign, b);
  }

  Expr translate(const Halide::Expr& e) {
    const DType dtype = dtype_from(e.type());
    if (const auto* op = e.as<H::IntImm>())
      return constant(Tensor::from<int64_t>({}, {op->value}).cast(dtype));
    if (const auto* op = e.as<H::UIntImm>())
      return constant(Tensor::from<uint64_t>({}, {op->value}).cast(dtype));
    if (const auto* op = e.as<H::FloatImm>()) return constant(op->value, dtype);
    if (const auto* op = e.as<H::Cast>()) return cast((*this)(op->value), dtype);
    if (const auto* op = e.as<H::Add>()) return binary(BinaryKind::Add, op->a, op->b);
    if (const auto* op = e.as<H::Sub>()) return binary(BinaryKind::Sub, op->a, op->b);
    if (const auto* op = e.as<H::Mul>()) return binary(BinaryKind::Mul, op->a, op->b);
    if (const auto* op = e.as<H::Div>()) return euclidean(op->a, op->b, false);
    if (const auto* op = e.as<H::Mod>()) return euclidean(op->a, op->b, true);
    if (const auto* op = e.as<H::Min>()) return binary(BinaryKind::Min, op->a, op->b);
    if (const auto* op = e.as<H::Max>()) return binary(BinaryKind::Max, op->a, op->b);
    if (const auto* op = e.as<H::EQ>()) return binary(BinaryKind::Equal, op->a, op->b);
    if (const auto* op = e.as<H::NE>()) return unary(UnaryKind::Not, binary(BinaryKind::Equal, op->a, op->b));
    if (const auto* op = e.as<H::LT>()) return binary(BinaryKind::Less, op->a, op->b);
    if (const auto* op = e.as<H::LE>()) return binary(BinaryKind::LessEqual, op->a, op->b);
    if (const auto* op = e.as<H::GT>()) return binary(BinaryKind::Less, op->b, op->a);
    if (const auto* op = e.as<H::GE>()) return binary(BinaryKind::LessEqual, op->b, op->a);
    if (const auto* op = e.as<H::And>()) return binary(BinaryKind::And, op->a, op->b);
    if (const auto* op = e.as<H::Or>()) return binary(BinaryKind::Or, op->a, op->b);
    if (const auto* op = e.as<H::Not>()) return unary(UnaryKind::Not, (*this)(op->a));
    if (const auto* op = e.as<H::Select>())
      return select((*this)(op->condition), (*this)(op->true_value), (*this)(op->false_value));
    if (const auto* op = e.as<H::Let>()) return (*this)(H::graph_substitute(op->name, op->value, op->body));
    if (const auto* op = e.as<H::Call>()) return call(*op);
    if (const auto* op = e.as<H::Variable>()) {
      if (!variables.contains(op->name)) refuse(e, "a parameter must be an input tensor or a constant");
      return variables.at(op->name);
    }
    refuse(e, "an operator has no form for this");
  }

  Expr call(const H::Call& op) {
    using H::Call;
    const DType dtype = dtype_from(op.type);
    if (op.call_type == Call::Halide || op.call_type == Call::Image) {
      if (!sources_.contains(op.name)) refuse(&op, "it reads what is neither an input nor an earlier Func");
      std::vector<Expr> arguments(op.args.size());
      std::ranges::transform(op.args, arguments.begin(), std::ref(*this));
      return sources_.at(op.name).at(arguments);
    }
    if (op.is_strict_float_intrinsic()) return (*this)(H::unstrictify_float(&op));
    if (op.is_intrinsic(
            {Call::likely, Call::likely_if_innermost, Call::promise_clamped, Call::unsafe_promise_clamped}))
      return (*this)(op.args[0]);
    if (op.is_intrinsic(Call::abs)) return cast(unary(UnaryKind::Abs, (*this)(op.args[0])), dtype);
    if (op.is_intrinsic(Call::round)) return unary(UnaryKind::Round, (*this)(op.args[0]));
    if (op.is_intrinsic(Call::bitwise_not)) return unary(UnaryKind::Not, (*this)(op.args[0]));
    if (op.is_intrinsic(Call::bitwise_and)) return binary(BinaryKind::And, op.args[0], op.args[1]);
    if (op.is_intrinsic(Call::bitwise_or)) return binary(BinaryKind::Or, op.args[0], op.args[1]);
    if (op.is_intrinsic(Call::bitwise_xor)) return binary(BinaryKind::Xor, op.args[0], op.args[1]);
    if (op.is_intrinsic({Call::shift_left, Call::shift_right})) {
      const Expr amount = (*this)(op.args[1]);
      if (amount->range.low < 0) refuse(&op, "the amount of a shift must not be negative");
      return apply(op.is_intrinsic(Call::shift_left) ? BinaryKind::ShiftLeft : BinaryKind::ShiftRight,
                   (*this)(op.args[0]), cast(amount, dtype));
    }
    if (op.call_type == Call::PureExtern) return library_call(op);
    if (const Halide::Expr lowered = H::lower_intrinsic(&op); lowered.defined()) return (*this)(lowered);
    refuse(&op, "an operator has no form for this");
  }

  /// Halide names these as in "is_nan_f32".
  Expr library_call(const H::Call& op) {
    std::string name = op.name.substr(0, op.name.rfind("_f"));
    std::erase(name, '_');
    if (name == "pow") return binary(BinaryKind::Pow, op.args.at(0), op.args.at(1));
    const ops::Names names = ops::names_of(UnaryKind{});
    const auto found = std::ranges::find_if(names, [&](std::string_view known) {
      return std::ranges::equal(known, name, [](char a, char b) { return std::tolower(a) == b; });
    });
    if (found == names.end() || op.args.size() != 1) refuse(&op, "an operator has no such function");
    return unary(static_cast<UnaryKind>(found - names.begin()), (*this)(op.args[0]));
  }

  const Sources& sources_;
  std::map<Halide::Expr, Expr, Halide::ExprCompare> known_;
};

/// An update as `f = f OPERATION term`.
struct Update {
  BinaryKind operation;
  ReduceKind reduction;
  Halide::Expr term;
};

Update read_update(const H::Function& function, const H::Definition& definition) {
  const auto is_pure = [&](const std::vector<Halide::Expr>& arguments) {
    return std::ranges::equal(
        arguments, function.args(), [](const Halide::Expr& argument, const std::string& name) {
          return argument.as<H::Variable>() != nullptr && argument.as<H::Variable>()->name == name;
        });
  };
  const auto is_total = [&](const Halide::Expr& operand) {
    const auto* call = operand.as<H::Call>();
    return call != nullptr && call->name == function.name() && is_pure(call->args);
  };
  const Halide::Expr value = H::substitute_in_all_lets(definition.values()[0]);
  std::optional<Update> update;
  const auto match = [&](const auto* op, BinaryKind operation, ReduceKind reduction) {
    if (op != nullptr && (is_total(op->a) || is_total(op->b)))
      update = {operation, reduction, is_total(op->a) ? op->b : op->a};
  };
  match(value.as<H::Add>(), BinaryKind::Add, ReduceKind::Sum);
  match(value.as<H::Mul>(), BinaryKind::Mul, ReduceKind::Product);
  match(value.as<H::Min>(), BinaryKind::Min, ReduceKind::Min);
  match(value.as<H::Max>(), BinaryKind::Max, ReduceKind::Max);
  if (!update || !is_pure(definition.args()))
    refuse(value, "an update must add, multiply, or take the min or max, at the Func's own arguments");
  return *update;
}

class Reader {
 public:
  Reader(const std::vector<HalideInput>& inputs, const H::Function& output, const Shape& shape)
      : functions_(H::build_environment({output})), order_(H::topological_order({output}, functions_)) {
    for (const auto& [image, extents] : inputs) {
      if (!image.defined() || image.dimensions() != std::ssize(extents))
        throw InputError("the shape {} does not suit its ImageParam", to_string(extents));
      placeholders.push_back(placeholder(plain_name(image.name()), {dtype_from(image.type()), extents}));
      sources_[image.name()] = {placeholders.back(), std::vector<int64_t>(extents.size())};
      for (int axis = 0; axis < image.dimensions(); ++axis) {
        sizes_[fmt::format("{}.min.{}", image.name(), axis)] = 0;
        sizes_[fmt::format("{}.extent.{}", image.name(), axis)] = static_cast<int>(extents.rbegin()[axis]);
      }
    }
    check_limits(shape);
    if (output.dimensions() != std::ssize(shape))
      throw InputError("the shape {} does not suit its output", to_string(shape));
    for (auto extent = shape.rbegin(); extent != shape.rend(); ++extent)
      regions_[output.name()].push_back({0, static_cast<int>(*extent - 1)});
  }

  StageRef run() {
    const auto in_each = [&](auto name, const auto& end, auto step) {
      for (; name != end; ++name) {
        try {
          (this->*step)(functions_.at(*name));
        } catch (const InputError& error) {
          // `compute` names the stage itself.
          if (std::string_view(error.what()).starts_with("stage ")) throw;
          throw InputError("stage \"{}\": {}", plain_name(*name), error.what());
        }
      }
    };
    in_each(order_.rbegin(), order_.rend(), &Reader::find_regions);
    in_each(order_.begin(), order_.end(), &Reader::define);
    return sources_.at(order_.back()).stage;
  }

  std::vector<StageRef> placeholders;

 private:
  Halide::Expr with_sizes(const Halide::Expr& expression) const { return H::substitute(sizes_, expression); }

  int constant_bound(const Halide::Expr& bound) const {
    const auto value = H::as_const_int(H::simplify(with_sizes(bound)));
    if (!value)
      throw InputError("it is read, or reduces, over a range that is not constant: clamp the index");
    return static_cast<int>(*value);
  }

  /// The Func through which Halide reads an ImageParam.
  bool wraps_input(const H::Function& function) const {
    const H::Call* call = function.is_wrapper();
    return call != nullptr && call->call_type == H::Call::Image && sources_.contains(call->name) &&
           function.name() != order_.back();
  }

  static void expect_supported(const H::Function& function) {
    if (function.has_extern_definition() || function.outputs() != 1)
      throw InputError("a Func must have one value, and no extern definition");
    std::vector<H::Definition> definitions = function.updates();
    definitions.push_back(function.definition());
    for (const H::Definition& definition : definitions) {
      const auto is_serial = [](const H::Dim& loop) { return loop.for_type == H::ForType::Serial; };
      if (!definition.schedule().splits().empty() ||
          !std::ranges::all_of(definition.schedule().dims(), is_serial))
        throw InputError("it has a Halide schedule, which would be lost: use te::Schedule");
    }
  }

  /// Adds what this Func reads to the regions of the others.
  void find_regions(const H::Function& function) {
    if (wraps_input(function)) return;
    expect_supported(function);
    H::Scope<H::Interval> scope;
    H::Box& region = regions_[function.name()];
    for (size_t axis = 0; axis < function.args().size(); ++axis) {
      region[axis] = {constant_bound(region[axis].min), constant_bound(region[axis].max)};
      scope.push(function.args()[axis], region[axis]);
    }
    std::vector<Halide::Expr> values = function.values();
    for (const H::Definition& update : function.updates()) {
      for (const H::ReductionVariable& variable : update.schedule().rvars())
        scope.push(variable.var,
                   {constant_bound(variable.min), constant_bound(variable.min + variable.extent - 1)});
      values.push_back(read_update(function, update).term);
      values.push_back(update.predicate());
    }
    for (const Halide::Expr& value : values) {
      for (const auto& [name, box] : H::boxes_required(with_sizes(value), scope)) {
        if (name == function.name())
          throw InputError("it reads itself other than as the total of a reduction");
        H::merge_boxes(regions_[name], box);
      }
    }
  }

  void define(const H::Function& function) {
    if (wraps_input(function)) {
      sources_[function.name()] = sources_.at(function.is_wrapper()->name);
      return;
    }
    const std::string name = plain_name(function.name());
    const H::Box& region = regions_.at(function.name());
    Source source{nullptr, {}};
    std::vector<Expr> axes;
    Translator translate(sources_);
    for (size_t position = 0; position < function.args().size(); ++position) {
      const int first = source.origin.emplace_back(constant_bound(region[position].min));
      axes.insert(axes.begin(), axis(plain_name(function.args()[position]),
                                     constant_bound(region[position].max) - int64_t{first} + 1));
      translate.variables[function.args()[position]] = axes[0] + first;
    }
    Expr value = translate(with_sizes(function.values()[0]));
    for (const H::Definition& definition : function.updates()) {
      const Update update = read_update(function, definition);
      std::vector<Expr> reduced;
      for (const H::ReductionVariable& variable : definition.schedule().rvars()) {
        reduced.insert(reduced.begin(), axis(plain_name(variable.var), constant_bound(variable.extent)));
        translate.variables[variable.var] = reduced[0] + constant_bound(variable.min);
      }
      const Expr identity = constant(identity_of(update.reduction, value->dtype));
      Expr term = translate(with_sizes(update.term));
      if (!H::is_const_one(definition.predicate()))
        term = select(translate(with_sizes(definition.predicate())), term, identity);
      const bool is_whole = function.updates().size() == 1 && value->kind == NodeKind::Constant &&
                            std::ranges::equal(value->value.bytes(), identity->value.bytes());
      const StageRef total =
          compute(is_whole ? name : fmt::format("{}.update{}", name, &definition - function.updates().data()),
                  axes, term, reduced, update.reduction);
      if (is_whole) source.stage = total;
      value = apply(update.operation, value, read(total, axes));
    }
    if (!source.stage) source.stage = compute(name, axes, value);
    sources_[function.name()] = source;
  }

  std::map<std::string, H::Function> functions_;
  /// Each after those that it reads.
  std::vector<std::string> order_;
  std::map<std::string, Halide::Expr> sizes_;
  std::map<std::string, H::Box> regions_;
  Sources sources_;
};

}  // namespace

Operator from_halide(const std::string& name, const std::vector<HalideInput>& inputs,
                     const Halide::Func& output, const Shape& shape) {
  if (!output.defined()) throw InputError("operator \"{}\": its Func has no definition", name);
  try {
    Reader reader(inputs, output.function(), shape);
    const StageRef result = reader.run();
    return {name, reader.placeholders, result};
  } catch (const Halide::Error& error) {
    throw InputError("operator \"{}\": {}", name, error.what());
  }
}

}  // namespace tilewright::te
