#include "relay_lite/builder.hpp"

#include <nanobind/stl/variant.h>

#include <array>

#include "core/error.hpp"
#include "python/bindings.hpp"
#include "python/term.hpp"

namespace tilewright::python {
namespace {

using namespace build;
using nb::literals::operator""_a;

using Self = const OwnedTerm&;
using TermOrNumber = std::variant<OwnedTerm, double>;

using python::beside;

Term beside(Self first, const std::optional<OwnedTerm>& other) {
  return other ? beside(first, *other) : Term{};
}

Operand beside(Self first, const TermOrNumber& other) {
  if (const auto* term = std::get_if<OwnedTerm>(&other)) return beside(first, *term);
  return std::get<double>(other);
}

void bind_term(nb::module_& module) {
  nb::class_<OwnedTerm> term(module, "Term",
                             "A tensor in a GraphBuilder's graph. Operands broadcast as in NumPy.");
  term.def_prop_ro("shape", [](Self x) { return nb::tuple(nb::cast(x.term.shape())); })
      .def_prop_ro("dtype", [](Self x) { return to_string(x.term.dtype()); })
      .def_prop_ro(
          "builder", [](Self x) { return &x.term.builder(); }, nb::rv_policy::reference)
      .def_prop_ro(
          "value",
          [](Self x) {
            const std::optional<Tensor> value = x.term.constant();
            return value ? std::optional(value->clone()) : std::nullopt;
          },
          "Its elements, if it is a constant.")
      .def("__repr__", [](Self x) { return fmt::format("<Term {}>", to_string(x.term.type())); })
      .def("__neg__", [](Self x) { return own(-x.term); })
      .def("__matmul__", [](Self a, Self b) { return own(matmul(a.term, beside(a, b))); })
      .def("__pow__", [](Self a, const TermOrNumber& b) { return own(power(a.term, beside(a, b))); })
      .def("__lt__", [](Self a, const TermOrNumber& b) { return own(less(a.term, beside(a, b))); })
      .def("__le__", [](Self a, const TermOrNumber& b) { return own(less_equal(a.term, beside(a, b))); })
      .def("__gt__", [](Self a, const TermOrNumber& b) { return own(less(beside(a, b), a.term)); })
      .def("__ge__", [](Self a, const TermOrNumber& b) { return own(less_equal(beside(a, b), a.term)); })
      .def("__bool__", [](Self) -> bool { throw InputError("a Term has no value until the graph runs"); });

  struct Arithmetic {
    const char *name, *reflected;
    ops::BinaryKind kind;
  };
  for (const auto& [name, reflected, kind] : {Arithmetic{"__add__", "__radd__", ops::BinaryKind::Add},
                                              {"__sub__", "__rsub__", ops::BinaryKind::Sub},
                                              {"__mul__", "__rmul__", ops::BinaryKind::Mul},
                                              {"__truediv__", "__rtruediv__", ops::BinaryKind::Div}}) {
    term.def(name, [kind = kind](Self a, const TermOrNumber& b) {
      return own(binary(kind, a.term, beside(a, b)));
    });
    term.def(reflected, [kind = kind](Self b, double a) { return own(binary(kind, a, b.term)); });
  }
}

void bind_elementwise(nb::module_& module) {
  using Unary = std::pair<const char*, Term (*)(Term)>;
  for (const auto& [name, function] : std::to_array<Unary>({{"abs", build::abs},
                                                            {"floor", build::floor},
                                                            {"sqrt", build::sqrt},
                                                            {"exp", build::exp},
                                                            {"log", build::log},
                                                            {"tanh", build::tanh},
                                                            {"sigmoid", sigmoid},
                                                            {"relu", relu},
                                                            {"silu", silu},
                                                            {"hard_swish", hard_swish},
                                                            {"global_average_pool", global_average_pool}})) {
    module.def(name, [function = function](Self x) { return own(function(x.term)); }, "x"_a);
  }
  using Binary = std::pair<const char*, Term (*)(const Operand&, const Operand&)>;
  for (const auto& [name, function] :
       std::to_array<Binary>({{"minimum", minimum}, {"maximum", maximum}, {"equal", build::equal}})) {
    module.def(
        name,
        [function = function](Self a, const TermOrNumber& b) { return own(function(a.term, beside(a, b))); },
        "a"_a, "b"_a);
  }
  module.def("gelu", [](Self x) { return own(gelu(x.term)); }, "x"_a);
  module.def(
      "leaky_relu", [](Self x, double slope) { return own(leaky_relu(x.term, slope)); }, "x"_a, "slope"_a);
  module.def(
      "clip", [](Self x, double low, double high) { return own(clip(x.term, low, high)); }, "x"_a, "low"_a,
      "high"_a);
  module.def(
      "cast", [](Self x, nb::handle dtype) { return own(cast(x.term, to_dtype(dtype))); }, "x"_a, "dtype"_a);
  module.def(
      "where",
      [](Self condition, const TermOrNumber& a, const TermOrNumber& b) {
        return own(select(condition.term, beside(condition, a), beside(condition, b)));
      },
      "condition"_a, "a"_a, "b"_a);
}

void bind_movement(nb::module_& module) {
  module.def(
      "reshape", [](Self x, const Shape& shape) { return own(reshape(x.term, shape)); }, "x"_a, "shape"_a);
  module.def("flatten", [](Self x, int64_t axis) { return own(flatten(x.term, axis)); }, "x"_a, "axis"_a = 1);
  module.def(
      "transpose", [](Self x, const Integers& axes) { return own(transpose(x.term, axes)); }, "x"_a,
      "axes"_a);
  module.def(
      "slice",
      [](Self x, int64_t axis, int64_t start, int64_t end, int64_t step) {
        return own(slice(x.term, axis, start, end, step));
      },
      "x"_a, "axis"_a, "start"_a, "end"_a, "step"_a = 1);
  module.def(
      "pad",
      [](Self x, const Integers& begin, const Integers& end, double fill) {
        return own(pad(x.term, begin, end, ops::PadMode::Constant, fill));
      },
      "x"_a, "begin"_a, "end"_a, "fill"_a = 0.0);
  module.def(
      "gather",
      [](Self x, Self indices, int64_t axis) { return own(gather(x.term, beside(x, indices), axis)); }, "x"_a,
      "indices"_a, "axis"_a = 0);
  module.def(
      "concat",
      [](const std::vector<OwnedTerm>& parts, int64_t axis) {
        if (parts.empty()) throw InputError("concat needs at least one part");
        Terms terms;
        for (Self part : parts) terms.push_back(beside(parts[0], part));
        return own(concat(terms, axis));
      },
      "parts"_a, "axis"_a);
}

void bind_layers(nb::module_& module) {
  using Convolution = std::pair<const char*, Term (*)(Term, Term, Term, const Window&)>;
  for (const auto& [name, function] :
       std::to_array<Convolution>({{"conv", conv}, {"conv_transpose", conv_transpose}})) {
    module.def(
        name,
        [function = function](Self x, Self weights, const std::optional<OwnedTerm>& bias,
                              const Integers& strides, const Integers& pads, const Integers& dilations,
                              int64_t groups) {
          return own(function(x.term, beside(x, weights), beside(x, bias),
                              {.strides = strides, .dilations = dilations, .pads = pads, .groups = groups}));
        },
        "x"_a, "weights"_a, "bias"_a = nb::none(), nb::kw_only(), "strides"_a = Integers{},
        "pads"_a = Integers{}, "dilations"_a = Integers{}, "groups"_a = 1,
        "Channels first. `pads` has all the beginnings, then the ends.");
  }
  for (const auto& [name, kind] :
       {std::pair{"max_pool", ops::PoolKind::Max}, {"average_pool", ops::PoolKind::Average}}) {
    module.def(
        name,
        [kind = kind](Self x, const Integers& window, const Integers& strides, const Integers& pads) {
          return own(pool(kind, x.term, window, {.strides = strides, .pads = pads}));
        },
        "x"_a, "window"_a, nb::kw_only(), "strides"_a = Integers{}, "pads"_a = Integers{});
  }
  for (const auto& [name, kind] : {std::pair{"sum", ops::ReduceKind::Sum},
                                   {"mean", ops::ReduceKind::Mean},
                                   {"min", ops::ReduceKind::Min},
                                   {"max", ops::ReduceKind::Max}}) {
    module.def(
        name,
        [kind = kind](Self x, const Integers& axes, bool keep) {
          return own(reduce(kind, x.term, axes, keep));
        },
        "x"_a, "axes"_a, "keepdims"_a = false);
  }
  module.def(
      "matmul",
      [](Self a, Self b, const std::optional<OwnedTerm>& bias) {
        return own(matmul(a.term, beside(a, b), beside(a, bias)));
      },
      "a"_a, "b"_a, "bias"_a = nb::none());
  module.def(
      "softmax", [](Self x, int64_t axis) { return own(softmax(x.term, axis)); }, "x"_a, "axis"_a = -1);
  module.def(
      "layer_norm",
      [](Self x, Self scale, Self bias, double epsilon) {
        return own(layer_norm(x.term, beside(x, scale), beside(x, bias), epsilon));
      },
      "x"_a, "scale"_a, "bias"_a, "epsilon"_a = 1e-5);
  module.def(
      "batch_norm",
      [](Self x, Self scale, Self bias, Self mean, Self variance, double epsilon) {
        return own(batch_norm(x.term, beside(x, scale), beside(x, bias), beside(x, mean), beside(x, variance),
                              epsilon));
      },
      "x"_a, "scale"_a, "bias"_a, "mean"_a, "variance"_a, "epsilon"_a = 1e-5);
}

}  // namespace

void bind_builder(nb::module_& module) {
  bind_term(module);
  nb::class_<GraphBuilder>(module, "GraphBuilder",
                           "Builds a Graph from inputs, constants and `tilewright.ops`.")
      .def(nb::init())
      .def(
          "input",
          [](GraphBuilder& builder, std::string name, Shape shape, nb::handle dtype) {
            return own(builder.input(std::move(name), {to_dtype(dtype), std::move(shape)}));
          },
          "name"_a, "shape"_a, "dtype"_a = "float32")
      .def(
          "constant",
          [](GraphBuilder& builder, nb::handle values) {
            return own(builder.constant(to_tensor(values).clone()));
          },
          "values"_a, "Copies the array.")
      .def(
          "output",
          [](GraphBuilder& builder, std::string name, Self term) {
            if (&term.term.builder() != &builder)
              throw InputError("\"{}\" belongs to another graph builder", name);
            builder.output(std::move(name), term.term);
          },
          "name"_a, "term"_a)
      .def("finish", &GraphBuilder::finish, "The graph, without whatever its outputs do not need.");

  nb::module_ operators = module.def_submodule("ops", "Operators on a GraphBuilder's terms.");
  bind_elementwise(operators);
  bind_movement(operators);
  bind_layers(operators);
}

}  // namespace tilewright::python
