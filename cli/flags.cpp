#include "cli/flags.hpp"

#include <charconv>
#include <sstream>
#include <utility>

#include "accuracy/inputs.hpp"
#include "api/compiler.hpp"
#include "cli/terminal.hpp"
#include "core/files.hpp"
#include "runtime/profiles.hpp"
#include "runtime/requirements.hpp"

namespace tilewright::cli {
namespace {

/// NAME=1x3x224x224. Commas serve as well, and the name may hold anything.
std::pair<std::string, Shape> parse_shape(const std::string& text) {
  const size_t equals = text.rfind('=');
  const auto shape =
      equals == std::string::npos || equals == 0 ? std::nullopt : parse_extents(text.substr(equals + 1));
  if (!shape) throw InputError("--shape: expected NAME=1x3x224x224, got \"{}\"", text);
  return {text.substr(0, equals), *shape};
}

/// Each list is NAME,...
std::vector<std::string> split_names(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    std::istringstream stream(list);
    for (std::string name; std::getline(stream >> std::ws, name, ',');) names.push_back(name);
  }
  return names;
}

template <typename Ports>
std::string only_name(const Ports& ports) {
  return ports.size() == 1 ? ports[0].name : "";
}

void require_inputs(const Flags& flags, InputsAre inputs, bool model_has_inputs) {
  if (inputs == InputsAre::Required && flags.inputs.empty() && model_has_inputs)
    throw InputError("expected --input FILE.npz, with an array for each of the model's inputs");
}

}  // namespace

void Flags::add_machine_flags(Command& command) {
  command.option("--device", "INDEX|NAME", device, "The OpenCL device, by index or by a part of its name")
      .option("--simulate", "PROFILE", simulate,
              "Take on a device's limits: an id, or a file from devices --json")
      .option("--remote", "URL", remotes, "Use a tilewright-agent; the token is read from TILEWRIGHT_TOKEN")
      .positive("--timeout", "SECONDS", timeout_seconds, "How long one request to an agent may take (600)")
      .flag("--json", json, "Print the result as JSON");
}

void Flags::add_model_flags(Command& command) {
  command.option("MODEL", "FILE", model, "An .onnx, .tflite or .prototxt model")
      .required()
      .option("--target", "TARGET", targets,
              "auto (default), cpu, opencl, intel_gen9, mali, adreno or reference")
      .integer("-O,--opt-level", opt_level, 0, 3, "-O0 to -O3 (default)")
      .option("--input", "FILE", inputs, "The inputs by name: FILE.npz, or NAME=FILE.npy")
      .option("--shape", "NAME=1x3x224x224", shapes, "An input's shape, where the model leaves it open")
      .option("--outputs", "NAME,...", cut_at, "Cut the model at these tensors, which become its outputs")
      .option("--weights", "FILE", weights, "A Caffe model's .caffemodel (default: that of the same stem)")
      .choice("--precision", precision, {"fp32", "fp16", "auto"},
              "auto keeps in fp32 the layers that need it")
      .option("--sample", "FILE", samples, "Typical inputs for --precision auto (default: --input)")
      .positive("--tolerance", "ERROR", tolerance, "The error that --precision auto may cause (0.01)")
      .integer("--threads", threads, 1, 1024, "CPU threads (default: every core)")
      .positive("--max-kernel-ms", "MS", max_kernel_ms, "Split OpenCL launches that would take longer")
      .option("--db", "FILE", database, "The tuning records (default: the user's)")
      .flag("--no-shipped-records", no_shipped_records, "Leave out the tuning records that Tilewright ships");
  add_machine_flags(command);
}

void Flags::check_output(const std::string& path) const {
  std::vector<std::string> sources = inputs;
  sources.insert(sources.end(), {model, weights});
  std::error_code ignored;
  for (const std::string& source : sources) {
    if (std::filesystem::equivalent(source, path, ignored))
      throw InputError("the output would replace {}, which is being read; expected another file", source);
  }
  // Opening a pipe twice would end it early.
  if (!std::filesystem::is_fifo(path, ignored)) const AtomicFile trial(path);
}

std::string Flags::target() const {
  if (targets.size() > 1)
    throw InputError("expected one --target; for an order of preference, write \"{},{}\"", targets[0],
                     targets[1]);
  return targets.empty() ? "auto" : targets[0];
}

std::vector<Remote> Flags::agents() const {
  std::vector<Remote> all;
  all.reserve(remotes.size());
  for (const std::string& url : remotes) {
    all.push_back({.url = url,
                   .timeout_seconds = timeout_seconds,
                   .reconnect_seconds = std::min(timeout_seconds, Remote().reconnect_seconds)});
  }
  return all;
}

std::optional<Remote> Flags::agent() const {
  return remotes.empty() ? std::nullopt : std::optional(agents().front());
}

CompileOptions Flags::compile_options(const TensorMap& model_inputs) const {
  CompileOptions options{.precision = precision == "fp32"   ? PrecisionChoice::Fp32
                                      : precision == "fp16" ? PrecisionChoice::Fp16
                                                            : PrecisionChoice::Auto,
                         .threads = static_cast<int>(threads),
                         .device = device,
                         .simulate = simulate,
                         .use_shipped_records = !no_shipped_records,
                         .remote = agent(),
                         .tolerance = tolerance,
                         .reporter = terminal_reporter()};
  if (opt_level >= 0) options.opt_level = static_cast<int>(opt_level);
  if (!database.empty()) options.database = database;
  for (const std::string& file : samples) options.samples.push_back(read_arrays({file}));
  if (samples.empty() && !model_inputs.empty()) options.samples = {model_inputs};
  return options;
}

TensorMap read_arrays(const std::vector<std::string>& files, const std::string& only_name) {
  TensorMap arrays;
  for (const std::string& argument : files) {
    std::error_code ignored;
    const size_t equals = std::filesystem::exists(argument, ignored) ? std::string::npos : argument.find('=');
    const bool is_named = equals != std::string::npos;
    const std::string path = is_named ? argument.substr(equals + 1) : argument;
    TensorMap found = read_npz(path);
    if (found.empty()) throw InputError("{} holds no arrays", path);
    if (is_named && found.size() > 1)
      throw InputError("{}: expected one array in {}, found {}", argument, path, found.size());
    if (is_named || (found.size() == 1 && found.contains(kUnnamedArray) && !only_name.empty()))
      found = TensorMap{{is_named ? argument.substr(0, equals) : only_name, found.begin()->second}};
    arrays.merge(found);
    if (!found.empty()) throw InputError("the array \"{}\" is given twice", found.begin()->first);
  }
  return arrays;
}

std::optional<Shape> parse_extents(std::string text) {
  std::erase_if(text,
                [](char letter) { return std::string_view(" ()[]").find(letter) != std::string::npos; });
  Shape shape;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data(); text != "scalar"; ++next) {
    const auto parsed = std::from_chars(next, end, shape.emplace_back());
    next = parsed.ptr;
    if (parsed.ec != std::errc() || shape.back() < 0) return std::nullopt;
    if (next == end) break;
    if (*next != 'x' && *next != 'X' && *next != ',') return std::nullopt;
  }
  return shape;
}

Model load_model(const Flags& flags) {
  LoadOptions options{
      .inputs = read_arrays(flags.inputs), .weights = flags.weights, .outputs = split_names(flags.cut_at)};
  for (const std::string& text : flags.shapes) {
    const auto [name, shape] = parse_shape(text);
    if (options.shapes.try_emplace(name, shape).first->second != shape)
      throw InputError("--shape gives \"{}\" two different shapes", name);
  }
  if (options.inputs.size() == 1 && options.inputs.contains(kUnnamedArray)) {
    // Only the model can say what the array is called.
    const TensorMap unnamed = std::exchange(options.inputs, {});
    try {
      const std::string name = only_name(load(flags.model, options).inputs());
      options.inputs[name.empty() ? kUnnamedArray : name] = unnamed.begin()->second;
    } catch (const InputError& error) {
      throw InputError("{}\n(An array gives its shape only under its input's name: --input NAME=FILE.npy)",
                       error.what());
    }
  }
  return {load(flags.model, options), options.inputs};
}

Package load_compiled(const Flags& flags) {
  Package package = load_package(flags.model);
  const auto refuse = [&](bool given, std::string_view flag) {
    if (!given) return;
    throw InputError("{} is already compiled, for \"{}\" at -O{}, so {} cannot apply; give the model instead",
                     flags.model, package.target, package.opt_level, flag);
  };
  if (const std::string target = flags.target(); target != "auto") {
    const auto wanted = resolve_targets(target, {.profile = package.device.value_or(DeviceProfile())});
    refuse(target_string(wanted) != package.target, "--target " + target);
  }
  if (flags.precision != "fp32")
    terminal_reporter().note("a package keeps the precision that it was compiled with");
  refuse(flags.opt_level >= 0 && flags.opt_level != package.opt_level, "another opt level");
  refuse(!flags.shapes.empty(), "--shape");
  refuse(!flags.cut_at.empty(), "--outputs");
  return package;
}

LoadedModel load_for_running(const Flags& flags, InputsAre inputs) {
  if (flags.remotes.size() > 1) throw InputError("expected one --remote; only `tune` can use several");
  if (has_signature(flags.model, kPackageFormat)) {
    LoadedModel loaded{load_compiled(flags), Runner::open(flags.agent(), terminal_reporter())};
    const Package& package = loaded.package;
    require_inputs(flags, inputs, !package.inputs.empty());
    loaded.inputs =
        flags.inputs.empty() ? seeded_inputs(package) : read_arrays(flags.inputs, only_name(package.inputs));
    SessionOptions options{.threads = static_cast<int>(flags.threads),
                           .device = flags.device,
                           .max_kernel_ms = flags.max_kernel_ms};
    if (!flags.simulate.empty()) options.simulate = find_profile(flags.simulate);
    if (flags.agent()) loaded.runner.describe();
    loaded.runner.load(package, options);
    return loaded;
  }
  const Model model = load_model(flags);
  require_inputs(flags, inputs, !model.graph.inputs().empty());
  Compiler compiler(flags.target(), flags.compile_options(model.inputs), Purpose::Run);
  SessionOptions options = compiler.session_options();
  options.max_kernel_ms = flags.max_kernel_ms;
  Package package = compiler.generate_for(
      model.graph, [&](const Package& candidate) { compiler.runner().load(candidate, options); });
  return {std::move(package), std::move(compiler.runner()),
          flags.inputs.empty() ? seeded_inputs(model.graph) : model.inputs};
}

}  // namespace tilewright::cli
