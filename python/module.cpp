// Loading, compiling, checking and running.
#include <algorithm>
#include <mutex>

#include "core/files.hpp"
#include "ops/graph_json.hpp"
#include "python/bindings.hpp"
#include "python/options.hpp"
#include "python/term.hpp"

namespace tilewright::python {
namespace {

namespace fs = std::filesystem;
using nb::literals::operator""_a;

nb::tuple describe_tensor(const std::string& name, const TensorType& type) {
  nb::list shape;
  for (const int64_t extent : type.shape) shape.append(extent == kDynamic ? nb::none() : nb::cast(extent));
  return nb::make_tuple(name, nb::tuple(shape), to_string(type.dtype));
}

nb::list describe_ports(const Graph& graph, const std::vector<Port>& ports) {
  nb::list list;
  for (const Port& port : ports) list.append(describe_tensor(port.name, graph.type(port.value)));
  return list;
}

nb::list describe_ports(const std::vector<NamedView>& ports) {
  nb::list list;
  for (const NamedView& port : ports) list.append(describe_tensor(port.name, port.view.type));
  return list;
}

constexpr ArchiveFormat kGraphFormat{"TWGRAPH\n", 1, "graph"};

nb::bytes pickle_graph(const Graph& graph) {
  Archive archive;
  archive.text = graph_to_json(graph, archive.tensors);
  const std::string packed = pack_archive(archive, kGraphFormat);
  return nb::bytes(packed.data(), packed.size());
}

void unpickle_graph(Graph& graph, const nb::bytes& packed) {
  const Archive archive = unpack_archive({packed.c_str(), packed.size()}, kGraphFormat);
  new (&graph) Graph(graph_from_json(archive.text, archive.tensors));
}

void bind_errors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  // The translator registered last is asked first.
  const nb::exception<InputError> input(module, "InputError",
                                        nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::exception<DeviceError> device(module, "DeviceError", error);
  const nb::exception<InternalError> internal(module, "InternalError", error);
}

void bind_loading(nb::module_& module) {
  nb::class_<Graph>(module, "Graph", "A model, from `load` or from a GraphBuilder.")
      .def_prop_ro(
          "inputs", [](const Graph& graph) { return describe_ports(graph, graph.inputs()); },
          "The name, shape and dtype of each.")
      .def_prop_ro(
          "outputs", [](const Graph& graph) { return describe_ports(graph, graph.outputs()); },
          "The name, shape and dtype of each. An extent that depends on the data is None.")
      .def_prop_ro(
          "fixed_inputs",
          [](const Graph& graph) {
            std::vector<std::string> names;
            for (const Port& port : graph.inputs()) {
              if (port.fixed) names.push_back(port.name);
            }
            return names;
          },
          "The inputs that decide a shape, and so must keep the values that `load` was given.")
      .def("__getstate__", pickle_graph)
      .def("__setstate__", unpickle_graph);

  module.def(
      "load",
      [](const std::variant<nb::bytes, fs::path>& model, const std::map<std::string, Shape>& shapes,
         const Arrays& inputs, const std::optional<fs::path>& weights,
         const std::vector<std::string>& outputs, const std::map<std::string, nb::callable>& operators) {
        LoadOptions options{shapes, to_tensors(inputs), weights.value_or(""), outputs};
        for (const auto& [type, function] : operators) options.operators[type] = python_converter(function);
        // The graph may keep an input's value, and the caller may change the array.
        for (auto& [name, tensor] : options.inputs) tensor = tensor.clone();
        const auto* bytes = std::get_if<nb::bytes>(&model);
        const std::string_view contents =
            bytes != nullptr ? std::string_view(bytes->c_str(), bytes->size()) : "";
        const nb::gil_scoped_release unlocked;
        return bytes != nullptr ? import_model(bytes_of(contents), options)
                                : load(std::get<fs::path>(model), options);
      },
      "model"_a, nb::kw_only(), "shapes"_a = nb::dict(), "inputs"_a = nb::dict(), "weights"_a = nb::none(),
      "outputs"_a = nb::list(), "operators"_a = nb::dict(),
      "Reads a model's file, or its bytes. Open dimensions are bound by `shapes`, or by example `inputs`. "
      "`operators` maps ONNX types, such as com.example.Swish, to functions of a node's terms and "
      "attributes.");
}

void bind_compiling(nb::module_& module) {
  nb::class_<Step>(module, "Kernel", "A fused group of layers, and how it was scheduled.")
      .def_prop_ro("ops",
                   [](const Step& step) {
                     std::vector<std::string> types(step.layers.size());
                     std::ranges::transform(step.layers, types.begin(), &Layer::type);
                     return types;
                   })
      .def_ro("target", &Step::target)
      .def_ro("schedule", &Step::schedule)
      .def_ro("config", &Step::config)
      .def_ro("tuned", &Step::tuned)
      .def_ro("reason", &Step::reason)
      .def_ro("flops", &Step::flops);

  nb::class_<Package>(module, "Package", "A compiled model.")
      .def_ro("target", &Package::target)
      .def_ro("opt_level", &Package::opt_level)
      .def_prop_ro("inputs", [](const Package& package) { return describe_ports(package.inputs); })
      .def_prop_ro("outputs", [](const Package& package) { return describe_ports(package.outputs); })
      .def_prop_ro("kernels",
                   [](const Package& package) {
                     std::vector<Step> steps = package.steps;
                     std::erase_if(steps, [](const Step& step) { return step.kind == StepKind::Transfer; });
                     return steps;
                   })
      .def("save", save_package, "path"_a, nb::call_guard<nb::gil_scoped_release>())
      .def_static("load", load_package, "path"_a, nb::call_guard<nb::gil_scoped_release>());

  module.def(
      "compile",
      [](const Graph& graph, const std::string& target, const nb::kwargs& keywords) {
        const CompileOptions options = compile_options(keywords);
        const nb::gil_scoped_release unlocked;
        return compile(graph, target, options);
      },
      "graph"_a, "target"_a = "auto", "options"_a,
      "Generates the kernels. The options are opt_level, precision, threads, device, simulate, db, "
      "shipped_records, remote, samples and tolerance.");
}

void bind_checking(nb::module_& module) {
  nb::class_<CheckReport>(module, "CheckReport", "True if the check passed.")
      .def_prop_ro("passed", &CheckReport::passed)
      .def("__bool__", &CheckReport::passed)
      .def_ro("target", &CheckReport::target)
      .def_ro("problems", &CheckReport::problems)
      .def_ro("notes", &CheckReport::notes)
      .def_prop_ro(
          "errors",
          [](const CheckReport& report) {
            std::map<std::string, double> errors;
            for (const OutputReport& output : report.outputs)
              errors[output.name] = output.against_reference.error;
            return errors;
          },
          "Each output's max |out - ref| / max |ref|.")
      .def_prop_ro("wrong_kernel", [](const CheckReport& report) {
        return report.wrong_kernel ? std::optional(report.wrong_kernel->step) : std::nullopt;
      });

  module.def(
      "check",
      [](const Graph& graph, const std::string& target, const Arrays& inputs, const Arrays& expected,
         uint64_t seed, const std::optional<fs::path>& reproducer, const nb::kwargs& keywords) {
        const CheckOptions options{.compile = compile_options(keywords),
                                   .inputs = to_tensors(inputs),
                                   .seed = seed,
                                   .expected = to_tensors(expected),
                                   .reproducer = reproducer.value_or("")};
        const nb::gil_scoped_release unlocked;
        return check(graph, target, options);
      },
      "graph"_a, "target"_a = "auto", nb::kw_only(), "inputs"_a = nb::dict(), "expected"_a = nb::dict(),
      "seed"_a = 0, "reproducer"_a = nb::none(), "options"_a,
      "Compares the target with the reference, whole and kernel by kernel. Takes the options of `compile`.");
}

/// A Session that keeps its bound arrays alive.
class BoundSession {
 public:
  BoundSession(const Package& package, const SessionOptions& options) : session_(package, options) {}

  TensorMap run(const Arrays& arrays) {
    const TensorMap inputs = to_tensors(arrays);
    const nb::gil_scoped_release unlocked;
    return session_.run(inputs);
  }

  void bind(const std::string& name, const nb::object& array) {
    const std::span<std::byte> memory = writable_bytes(array);
    Tensor owner = to_tensor(array);
    for (const auto* ports : {&session_.package().inputs, &session_.package().outputs}) {
      const auto port = std::ranges::find(*ports, name, &NamedView::name);
      if (port != ports->end() && port->view.type != owner.type()) {
        throw InputError("\"{}\" is {}, got {}", name, to_string(port->view.type), to_string(owner.type()));
      }
    }
    if (owner.bytes().data() != memory.data()) throw InputError("the array for \"{}\" is not aligned", name);
    session_.bind(name, memory);
    bound_[name] = std::move(owner);
  }

  void unbind(const std::string& name) {
    session_.unbind(name);
    bound_.erase(name);
  }

 private:
  TensorMap bound_;
  Session session_;
};

void bind_session(nb::module_& module) {
  nb::class_<BoundSession>(module, "Session", "Runs a package. Calls from several threads take turns.")
      .def(
          "__init__",
          [](BoundSession* session, const Package& package, uint16_t threads, const DeviceSelector& device) {
            const SessionOptions options{
                .threads = threads, .device = selector_text(device), .reporter = python_reporter()};
            const nb::gil_scoped_release unlocked;
            new (session) BoundSession(package, options);
          },
          "package"_a, nb::kw_only(), "threads"_a = 0, "device"_a = "")
      .def("run", &BoundSession::run, "inputs"_a = nb::dict(),
           "Takes every input that is not bound, by name.")
      .def("bind", &BoundSession::bind, "name"_a, "array"_a,
           "From now on each run reads this input from, or writes this output to, the array itself.")
      .def("unbind", &BoundSession::unbind, "name"_a);
}

}  // namespace

NB_MODULE(_core, module) {
  module.attr("version") = TILEWRIGHT_VERSION;
  bind_errors(module);
  bind_loading(module);
  bind_builder(module);
  bind_compiling(module);
  bind_checking(module);
  bind_session(module);
  bind_tuning(module);
  bind_tensor_expressions(module);
}

}  // namespace tilewright::python
