// What tilewright/te.py is written over, and Python functions as converters of ONNX operators.
#include <nanobind/stl/pair.h>

#include <algorithm>

#include "api/operators.hpp"
#include "ops/names.hpp"
#include "python/bindings.hpp"
#include "python/options.hpp"
#include "python/term.hpp"

namespace tilewright::python {
namespace {

using nb::literals::operator""_a;

// Python holds copies of the pointers. So nothing in an operator refers to a Python object, and the tuner's
// forks can use it.
struct NodeHandle {
  te::Expr pointer;
};
struct StageHandle {
  te::StageRef pointer;
};
using Nodes = std::vector<NodeHandle>;

template <typename Handle>
auto pointers(const std::vector<Handle>& handles) {
  std::vector<decltype(Handle::pointer)> result(handles.size());
  std::ranges::transform(handles, result.begin(), &Handle::pointer);
  return result;
}

template <typename Kind>
Kind kind_named(std::string_view name) {
  const ops::Names names = ops::names_of(Kind{});
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw InputError("there is no operation \"{}\"", name);
  return static_cast<Kind>(found - names.begin());
}

void bind_expressions(nb::module_& module) {
  nb::class_<NodeHandle>(module, "Node").def_prop_ro("dtype", [](const NodeHandle& node) {
    return to_string(node.pointer->dtype);
  });
  nb::class_<StageHandle>(module, "Stage")
      .def_prop_ro("name", [](const StageHandle& stage) { return stage.pointer->name; })
      .def_prop_ro("shape", [](const StageHandle& stage) { return stage.pointer->type.shape; })
      .def_prop_ro("dtype", [](const StageHandle& stage) { return to_string(stage.pointer->type.dtype); });

  const auto apply = [](const Op& op, const Nodes& operands) {
    return NodeHandle{te::apply(op, pointers(operands))};
  };
  module.def("constant", [](nb::handle scalar) { return NodeHandle{te::constant(to_tensor(scalar))}; });
  module.def("axis",
             [](std::string name, int64_t extent) { return NodeHandle{te::axis(std::move(name), extent)}; });
  module.def("read", [](const StageHandle& source, const Nodes& indices) {
    return NodeHandle{te::read(source.pointer, pointers(indices))};
  });
  module.def("unary", [=](std::string_view kind, const NodeHandle& x) {
    return apply(ops::Unary{kind_named<ops::UnaryKind>(kind)}, {x});
  });
  module.def("binary", [=](std::string_view kind, const NodeHandle& a, const NodeHandle& b) {
    if (kind == "FloorDiv") return NodeHandle{te::floor_divide(a.pointer, b.pointer)};
    return apply(ops::Binary{kind_named<ops::BinaryKind>(kind)}, {a, b});
  });
  module.def("select", [=](const Nodes& operands) { return apply(ops::Select{}, operands); });
  module.def("cast",
             [=](const NodeHandle& x, nb::handle dtype) { return apply(ops::Cast{to_dtype(dtype)}, {x}); });
  module.def("placeholder", [](std::string name, Shape shape, nb::handle dtype) {
    return StageHandle{te::placeholder(std::move(name), {to_dtype(dtype), std::move(shape)})};
  });
  module.def("compute", [](std::string name, const Nodes& axes, const NodeHandle& body,
                           const Nodes& reduce_axes, std::string_view reduction) {
    return StageHandle{te::compute(std::move(name), pointers(axes), body.pointer, pointers(reduce_axes),
                                   kind_named<ops::ReduceKind>(reduction))};
  });
}

void bind_operator(nb::module_& module) {
  nb::class_<te::Operator>(module, "Operator")
      .def("__init__",
           [](te::Operator* op, std::string name, const std::vector<StageHandle>& inputs,
              const StageHandle& output) {
             new (op) te::Operator(std::move(name), pointers(inputs), output.pointer);
           })
      .def_prop_ro("name", &te::Operator::name)
      .def("stage",
           [](const te::Operator& op, const std::string& name) { return StageHandle{op.stage(name)}; })
      .def("pinned", &te::Operator::pinned)
      .def("graph", &te::Operator::graph)
      .def("apply", [](const te::Operator& op, const std::vector<OwnedTerm>& arguments) {
        if (arguments.empty()) throw InputError("operator \"{}\": a node needs an input", op.name());
        build::Terms terms;
        for (const OwnedTerm& argument : arguments) terms.push_back(beside(arguments[0], argument));
        return own(terms[0].builder().add(op.primitive(), terms));
      });
  for (const auto& [name, describe] : {std::pair{"loops", &loops_of}, {"source", &source_of}}) {
    module.def(name, [describe = describe](const te::Operator& op, const std::string& target,
                                           const nb::kwargs& keywords) {
      const CompileOptions options = compile_options(keywords);
      const nb::gil_scoped_release unlocked;
      return describe(op, target, options);
    });
  }
}

void bind_schedule(nb::module_& module) {
  using te::Amount;
  using te::Loop;
  using te::Schedule;
  nb::class_<Amount>(module, "Amount", "A number times some knobs.")
      .def(nb::init<int64_t>())
      .def("__mul__", [](const Amount& a, const Amount& b) { return a * b; })
      .def("__mul__", [](const Amount& a, int64_t b) { return a * Amount(b); })
      .def("__rmul__", [](const Amount& a, int64_t b) { return a * Amount(b); });
  nb::class_<Loop>(module, "Loop", "A loop of a stage, within one schedule.")
      .def("__repr__",
           [](const Loop& loop) { return fmt::format("<Loop {} of {}>", loop.index, loop.stage->name); });
  nb::class_<Schedule>(module, "Schedule")
      .def(nb::init<const te::Operator&, std::string, std::string>())
      .def("add_to", [](const Schedule& schedule, te::Operator& op) { op.add(schedule); })
      .def("knob", &Schedule::knob, "name"_a, "values"_a, "initial"_a.none())
      .def("loops",
           [](const Schedule& schedule, const StageHandle& stage) { return schedule.loops(stage.pointer); })
      .def("split", &Schedule::split)
      .def("fuse", &Schedule::fuse)
      .def("reorder", &Schedule::reorder)
      .def("vectorize", &Schedule::vectorize)
      .def("unroll", &Schedule::unroll)
      .def("bind",
           [](Schedule& schedule, const Loop& loop, bool to_blocks) {
             schedule.bind(loop, to_blocks ? te::Binding::Block : te::Binding::Thread);
           })
      .def("stage",
           [](Schedule& schedule, const StageHandle& tensor, const Loop& at, bool local, const Amount& vector,
              const std::vector<int>& order, const Amount& padding) {
             schedule.stage(tensor.pointer, at,
                            {local ? te::Space::Local : te::Space::Private, vector, order, padding});
           })
      .def("prefetch", &Schedule::prefetch)
      .def("compute_inline",
           [](Schedule& schedule, const StageHandle& stage) { schedule.compute_inline(stage.pointer); })
      .def("compute_root",
           [](Schedule& schedule, const StageHandle& stage) { schedule.compute_root(stage.pointer); });
}

/// Python may keep the terms that it is given, and the importer's builder is gone after `load`. So the
/// function gets a builder of Python's own, and this is the graph that it builds there.
Graph trace(nb::handle function, const build::Terms& inputs, const OperatorAttributes& attributes) {
  const nb::gil_scoped_acquire locked;
  const nb::object owner = nb::type<build::GraphBuilder>()();
  auto& builder = nb::cast<build::GraphBuilder&>(owner);
  nb::list arguments;
  for (const build::Term& input : inputs) {
    if (!input) {
      arguments.append(nb::none());
      continue;
    }
    const std::optional<Tensor> value = input.constant();
    arguments.append(own(value ? builder.constant(*value)
                               : builder.input(std::to_string(arguments.size()), input.type())));
  }
  nb::object result;
  try {
    result = function(*arguments, **nb::cast(attributes));
  } catch (const nb::python_error& error) {
    // The importer puts the node's name in front of these.
    if (!error.matches(nb::module_::import_("tilewright").attr("InputError"))) throw;
    throw InputError("{}", nb::str(error.value()).c_str());
  }
  std::vector<OwnedTerm> outputs;
  if (!nb::try_cast(nb::isinstance<OwnedTerm>(result) ? nb::make_tuple(result) : result, outputs))
    throw InputError("its converter must give a Term or a sequence of them, not {}",
                     nb::repr(result).c_str());
  for (size_t index = 0; index < outputs.size(); ++index)
    builder.output(std::to_string(index), beside({{}, owner}, outputs[index]));
  return builder.finish();
}

/// Adds a traced graph, whose inputs are named by their positions, to the builder of `inputs`.
build::Terms replay(const Graph& graph, const build::Terms& inputs) {
  const auto present =
      std::ranges::find_if(inputs, [](const build::Term& term) { return static_cast<bool>(term); });
  if (present == inputs.end()) throw InputError("a converter needs a node with an input");
  build::GraphBuilder& builder = present->builder();
  build::Terms terms(graph.values().size());
  for (const Port& port : graph.inputs()) {
    size_t position = 0;
    while (position < inputs.size() && std::to_string(position) != port.name) ++position;
    if (position == inputs.size()) throw InputError("its converter added the input \"{}\"", port.name);
    terms[port.value] = inputs[position];
  }
  const auto term_of = [&](ValueId value) {
    const std::optional<Tensor>& constant = graph.value(value).constant;
    if (constant && !terms[value]) terms[value] = builder.constant(*constant);
    return terms[value];
  };
  for (const Node& node : graph.nodes()) {
    build::Terms arguments(node.inputs.size());
    std::ranges::transform(node.inputs, arguments.begin(), term_of);
    const build::Terms results = builder.add_node(node.op, arguments);
    for (size_t index = 0; index < results.size(); ++index) terms[node.outputs[index]] = results[index];
  }
  build::Terms outputs;
  for (const Port& port : graph.outputs()) outputs.push_back(term_of(port.value));
  return outputs;
}

}  // namespace

OperatorConverter python_converter(nb::handle function) {
  return [function](const build::Terms& inputs, const OperatorAttributes& attributes) {
    return replay(trace(function, inputs, attributes), inputs);
  };
}

void bind_tensor_expressions(nb::module_& module) {
  nb::module_ expressions = module.def_submodule("te", "Use `tilewright.te`.");
  bind_expressions(expressions);
  bind_operator(expressions);
  bind_schedule(expressions);
}

}  // namespace tilewright::python
