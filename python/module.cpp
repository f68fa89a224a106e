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

template <typename Holder>
std::optional<nb::dict> describe_quantization(const Holder& holder) {
  if (!holder.quantization) return std::nullopt;
  const QuantizationReport& report = *holder.quantization;
  nb::dict fields;
  fields["mode"] = report.mode;
  fields["error"] = report.error;
  fields["tolerance"] = report.tolerance;
  fields["bytes_before"] = report.bytes_before;
  fields["bytes_after"] = report.bytes_after;
  fields["quantized_layers"] = report.quantized_layers;
  fields["kept_layers"] = report.kept_layers;
  return fields;
}

namespace fs = std::filesystem;
using nb::literals::operator""_a;

nb::tuple describe_tensor(const std::string& name, const TensorType& type) {
  nb::list shape;
  for (const Size& size : type.sizes()) {
    if (size.is_live()) {
      shape.append(nb::make_tuple(std::max<int64_t>(size.least(), 0), size.most()));
    } else {
      shape.append(size.is_fixed() ? nb::cast(size.fixed()) : nb::none());
    }
  }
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

/// A number, or the two ends of a range.
using Extent = std::variant<int64_t, std::pair<int64_t, int64_t>>;

void add_shape(const std::string& name, const std::vector<Extent>& extents, LoadOptions& options) {
  Shape shape;
  std::vector<Range> ranges;
  for (const Extent& extent : extents) {
    const auto* ends = std::get_if<1>(&extent);
    ranges.push_back(ends != nullptr ? Range{ends->first, ends->second}
                                     : Range{shape.emplace_back(std::get<0>(extent))});
  }
  if (shape.size() == ranges.size()) {
    options.shapes[name] = shape;
  } else {
    options.ranges[name] = ranges;
  }
}

Graph joined(const nb::dict& graphs) {
  std::vector<std::pair<std::string, Graph>> entries;
  for (const auto& [name, graph] : graphs) {
    if (!nb::isinstance<nb::str>(name) || !nb::isinstance<Graph>(graph))
      throw nb::type_error("expected a dict of graphs by the names of their entry points");
    entries.emplace_back(nb::cast<std::string>(name), nb::cast<const Graph&>(graph));
  }
  return join_entries(std::move(entries));
}

template <typename Model>
std::vector<std::string> entry_names(const Model& model) {
  std::vector<std::string> names;
  for (const auto* entry : entries_of(model)) {
    if (!entry->origin.entry.empty()) names.push_back(entry->origin.entry);
  }
  return names;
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
          "inputs", [](const Graph& graph) { return describe_ports(graph, graph.given_inputs()); },
          "The name, shape and dtype of each. An extent that has a range is a pair of its ends.")
      .def_prop_ro(
          "outputs", [](const Graph& graph) { return describe_ports(graph, graph.returned_outputs()); },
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
      .def_prop_ro(
          "notes", [](const Graph& graph) { return graph.origin.notes; },
          "What the importer passed over, though it may change the results.")
      .def_prop_ro("entries", entry_names<Graph>, "The names of its entry points, with the default first.")
      .def("__getstate__", pickle_graph)
      .def("__setstate__", unpickle_graph);
  module.def(
      "join_entries", joined, "graphs"_a,
      "One graph whose entry points are these, by name. They share equal weights, and states of one name.");

  module.def(
      "load",
      [](const std::variant<nb::bytes, fs::path>& model,
         const std::map<std::string, std::vector<Extent>>& shapes, const Arrays& inputs,
         const std::optional<fs::path>& weights, const std::vector<std::string>& outputs,
         const std::map<std::string, nb::callable>& operators, const std::optional<std::string>& entry,
         const std::map<std::string, std::string>& state) {
        LoadOptions options{.inputs = to_tensors(inputs),
                            .weights = weights.value_or(""),
                            .outputs = outputs,
                            .entry = entry.value_or(""),
                            .state = state};
        for (const auto& [name, extents] : shapes) add_shape(name, extents, options);
        for (const auto& [type, function] : operators) options.operators[type] = python_converter(function);
        // The graph may keep an input's value, and the caller may change the array.
        for (auto& [name, tensor] : options.inputs) tensor = tensor.clone();
        const auto* bytes = std::get_if<nb::bytes>(&model);
        const std::string_view contents =
            bytes != nullptr ? std::string_view(bytes->c_str(), bytes->size()) : "";
        const nb::gil_scoped_release unlocked;
        Graph graph = bytes != nullptr ? import_model(bytes_of(contents), options)
                                       : load(std::get<fs::path>(model), options);
        for (const std::string& note : graph.origin.notes) python_reporter().note(note);
        return graph;
      },
      "model"_a, nb::kw_only(), "shapes"_a = nb::dict(), "inputs"_a = nb::dict(), "weights"_a = nb::none(),
      "outputs"_a = nb::list(), "operators"_a = nb::dict(), "entry"_a = nb::none(), "state"_a = nb::dict(),
      "Reads a model's file, or its bytes. Open dimensions are bound by `shapes`, or by example `inputs`. "
      "`operators` maps ONNX types, such as com.example.Swish, to functions of a node's terms and "
      "attributes. `entry` keeps one of a TFLite file's signatures alone. In `shapes`, a pair is a range. "
      "`state` maps inputs to the outputs that are their next values.");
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
      .def_ro("variant", &Step::variant, "Above 0, it does the work of the kernel before it, at other sizes.")
      .def_ro("reason", &Step::reason)
      .def_ro("flops", &Step::flops);

  nb::class_<Package>(module, "Package", "A compiled model.")
      .def_ro("target", &Package::target)
      .def_ro("opt_level", &Package::opt_level)
      .def_prop_ro("quantization", describe_quantization<Package>, "What `quantize` did, or None.")
      .def_prop_ro("notes", [](const Package& package) { return package.origin.notes; })
      .def_prop_ro("entries", entry_names<Package>)
      .def_prop_ro(
          "variants",
          [](const Package& package) {
            std::vector<std::string> names;
            for (const Package* variant : variants_of(package)) {
              if (!variant->variant_name.empty()) names.push_back(variant->variant_name);
            }
            return names;
          },
          "Their names. The other properties describe the first.")
      .def("variant", only_variant, "name"_a, "That variant, as a package of its own.")
      .def_prop_ro(
          "states",
          [](const Package& package) {
            nb::list list;
            for (const StateBuffer& state : package.states)
              list.append(describe_tensor(state.name, state.view.type));
            return list;
          },
          "The name, largest shape and dtype of each.")
      .def_prop_ro("inputs", [](const Package& package) { return describe_ports(package.inputs); })
      .def_prop_ro("outputs", [](const Package& package) { return describe_ports(package.outputs); })
      .def_prop_ro("kernels",
                   [](const Package& package) {
                     std::vector<Step> steps = package.steps;
                     std::erase_if(steps, [](const Step& step) { return !step.computes(); });
                     return steps;
                   })
      .def("save", save_package, "path"_a, nb::call_guard<nb::gil_scoped_release>())
      .def_static("load", load_package, "path"_a, nb::call_guard<nb::gil_scoped_release>());

  module.def(
      "compile",
      [](const std::variant<const Graph*, nb::dict>& model, const std::string& target,
         const nb::kwargs& keywords) {
        const Graph several = model.index() == 1 ? joined(std::get<1>(model)) : Graph();
        const Graph& graph = model.index() == 1 ? several : *std::get<0>(model);
        const CompileOptions options = compile_options(keywords);
        const nb::gil_scoped_release unlocked;
        return compile(graph, target, options);
      },
      "graph"_a, "target"_a = "auto", "options"_a,
      "Generates the kernels, of a graph or of a dict of entry points. The options are opt_level, precision, "
      "winograd, threads, device, simulate, db, "
      "shipped_records, remote, quantize, samples, tolerance, variants and self_test.");
}

void bind_checking(nb::module_& module) {
  nb::class_<CheckReport>(module, "CheckReport", "True if the check passed.")
      .def_prop_ro("passed", &CheckReport::passed)
      .def("__bool__", &CheckReport::passed)
      .def_ro("target", &CheckReport::target)
      .def_ro("problems", &CheckReport::problems)
      .def_ro("runs", &CheckReport::runs, "The sizes, entry points and steps that were tried.")
      .def_ro("notes", &CheckReport::notes)
      .def_prop_ro("quantization", describe_quantization<CheckReport>, "What `quantize` did, or None.")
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
         uint64_t seed, const std::optional<fs::path>& reproducer, const std::optional<std::string>& entry,
         int64_t steps, const nb::kwargs& keywords) {
        const CheckOptions options{.compile = compile_options(keywords),
                                   .inputs = to_tensors(inputs),
                                   .seed = seed,
                                   .expected = to_tensors(expected),
                                   .reproducer = reproducer.value_or(""),
                                   .entry = entry.value_or(""),
                                   .steps = steps};
        const nb::gil_scoped_release unlocked;
        return check(graph, target, options);
      },
      "graph"_a, "target"_a = "auto", nb::kw_only(), "inputs"_a = nb::dict(), "expected"_a = nb::dict(),
      "seed"_a = 0, "reproducer"_a = nb::none(), "entry"_a = nb::none(), "steps"_a = 0, "options"_a,
      "Compares the target with the reference, whole and kernel by kernel. Takes the options of `compile`.");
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
