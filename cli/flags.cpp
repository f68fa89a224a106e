#include "cli/flags.hpp"

#include <charconv>
#include <sstream>
#include <utility>

#include "accuracy/inputs.hpp"
#include "api/compiler.hpp"
#include "api/quantize.hpp"
#include "cli/terminal.hpp"
#include "core/files.hpp"
#include "relay_lite/import/cache_advice.hpp"
#include "runtime/profiles.hpp"
#include "runtime/requirements.hpp"

namespace tilewright::cli {
namespace {

/// NAME=1x3x224x224 or NAME=1..8x3. Commas serve as well, and the name may hold anything.
void add_shape(const std::string& text, LoadOptions& options) {
  const size_t equals = text.rfind('=');
  const auto ranges =
      equals == std::string::npos || equals == 0 ? std::nullopt : parse_ranges(text.substr(equals + 1));
  if (!ranges)
    throw InputError("--shape: expected NAME=1x3x224x224, or with ranges NAME=1..8x1..512, got \"{}\"", text);
  const std::string name = text.substr(0, equals);
  const std::optional<Shape> shape = parse_extents(text.substr(equals + 1));
  if (shape ? options.shapes.try_emplace(name, *shape).first->second != *shape
            : options.ranges.try_emplace(name, *ranges).first->second != *ranges)
    throw InputError("--shape gives \"{}\" two different shapes", name);
}

std::pair<std::string, std::string> split_pair(const std::string& text, std::string_view flag,
                                               std::string_view example) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0 || equals + 1 == text.size())
    throw InputError("{}: expected {}, got \"{}\"", flag, example, text);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

/// Gives each --shape and --state to the added entry point whose name it starts with, or else to MODEL.
void share_out(const Flags& flags, LoadOptions& first, std::map<std::string, LoadOptions>& added) {
  const auto owner = [&](std::string& text) -> LoadOptions& {
    const auto found = added.find(text.substr(0, text.find(':')));
    if (found == added.end()) return first;
    text.erase(0, found->first.size() + 1);
    return found->second;
  };
  for (std::string text : flags.shapes) {
    LoadOptions& options = owner(text);
    add_shape(text, options);
  }
  for (std::string text : flags.states) {
    LoadOptions& options = owner(text);
    const auto [input, output] = split_pair(text, "--state", "INPUT=OUTPUT, such as 'past.*=present.*'");
    if (options.state.try_emplace(input, output).first->second != output)
      throw InputError("--state gives \"{}\" two different outputs", input);
  }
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

void offer_state(const Graph& graph) {
  std::vector<importers::DeclaredInput> inputs;
  for (const Port& port : graph.given_inputs())
    inputs.push_back({port.name, graph.type(port.value).dtype, graph.type(port.value).largest().shape});
  if (const std::string advice = importers::cache_advice(inputs); !advice.empty() && graph.states.empty())
    terminal_reporter().note(advice);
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
      .option("--shape", "NAME=1x3x224x224", shapes,
              "An input's shape, or its ranges as in 1..8x1..512, or an inner tensor's bounds")
      .option("--state", "INPUT=OUTPUT", states,
              "Keep that output as that input's next value; a * stands for any text")
      .option("--add-entry", "NAME=FILE", added_entries,
              "A further model that shares weights and state; NAME: starts its --shape and --state")
      .option("--outputs", "NAME,...", cut_at, "Cut the model at these tensors, which become its outputs")
      .option("--weights", "FILE", weights, "A Caffe model's .caffemodel (default: that of the same stem)")
      .option("--entry", "NAME", entry,
              "An entry point, such as a TFLite signature (default: serving_default, else the first)")
      .choice("--winograd", winograd, {"0", "2", "4"}, "Winograd's largest output tile (4); 0 forbids it")
      .choice("--precision", precision, {"fp32", "fp16", "auto"},
              "auto keeps in fp32 the layers that need it")
      .choice("--quantize", quantize, {"int8", "w8", "w4", "w4a8"},
              "Activations and weights in 8 bits, or weights alone in 8 or 4; w4a8 is faster on the CPU")
      .option("--sample", "FILE", samples,
              "Typical inputs for --precision auto and --quantize (default: --input)")
      .positive("--tolerance", "ERROR", tolerance,
                "The error allowed on the samples (auto: 0.01; int8 and w8: 0.1; w4: 0.5)")
      .integer("--threads", threads, 1, 1024, "CPU threads (default: every fast core)")
      .positive("--max-kernel-ms", "MS", max_kernel_ms, "Split OpenCL launches that would take longer")
      .option("--db", "FILE", database, "The tuning records (default: the user's)")
      .flag("--no-shipped-records", no_shipped_records, "Leave out the tuning records that Tilewright ships");
  add_machine_flags(command);
}

void Flags::add_variant_flag(Command& command) {
  command.option("--variant", "NAME", variant, "One variant of a package (default: the best for the device)");
}

void Flags::check_output(const std::string& path, std::vector<std::string> sources) const {
  sources.insert(sources.end(), inputs.begin(), inputs.end());
  sources.insert(sources.end(), {model, weights});
  for (const std::string& added : added_entries) sources.push_back(added.substr(added.find('=') + 1));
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
  if (!winograd.empty()) options.winograd_tile = std::stoi(winograd);
  if (!quantize.empty()) options.quantize = parse_quantize(quantize);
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

std::optional<std::vector<Range>> parse_ranges(std::string text) {
  std::erase_if(text,
                [](char letter) { return std::string_view(" ()[]").find(letter) != std::string::npos; });
  std::vector<Range> ranges;
  const char* next = text.data();
  const char* const end = text.data() + text.size();
  const auto read = [&](int64_t& number) {
    const auto parsed = std::from_chars(next, end, number);
    next = parsed.ptr;
    return parsed.ec == std::errc() && number >= 0;
  };
  for (; text != "scalar"; ++next) {
    Range& range = ranges.emplace_back();
    if (!read(range.least)) return std::nullopt;
    range.most = range.least;
    if (std::string_view(next, end).starts_with("..")) {
      next += 2;
      if (!read(range.most)) return std::nullopt;
    }
    if (next == end) break;
    if (*next != 'x' && *next != 'X' && *next != ',') return std::nullopt;
  }
  return ranges;
}

std::optional<Shape> parse_extents(std::string text) {
  const std::optional<std::vector<Range>> ranges = parse_ranges(std::move(text));
  if (!ranges || std::ranges::any_of(*ranges, [](const Range& range) { return range.least != range.most; }))
    return std::nullopt;
  Shape shape(ranges->size());
  std::ranges::transform(*ranges, shape.begin(), &Range::most);
  return shape;
}

void print_notes(const Origin& origin) {
  for (const std::string& note : origin.notes) print_message("warning: " + note);
}

Model load_model(const Flags& flags) {
  if (!flags.variant.empty()) throw InputError("--variant is for a package, and {} is a model", flags.model);
  LoadOptions options{.inputs = read_arrays(flags.inputs),
                      .weights = flags.weights,
                      .outputs = split_names(flags.cut_at),
                      .entry = flags.added_entries.empty() ? flags.entry : ""};
  std::vector<std::pair<std::string, std::string>> files;
  std::map<std::string, LoadOptions> added;
  for (const std::string& text : flags.added_entries)
    added[files.emplace_back(split_pair(text, "--add-entry", "NAME=FILE")).first] = {};
  share_out(flags, options, added);
  if (added.contains(flags.entry)) added[flags.entry].inputs = std::exchange(options.inputs, {});
  if (options.inputs.size() == 1 && options.inputs.contains(kUnnamedArray)) {
    // Only the model can say what the array is called.
    const TensorMap unnamed = std::exchange(options.inputs, {});
    try {
      const std::string name = only_name(load(flags.model, options).given_inputs());
      options.inputs[name.empty() ? kUnnamedArray : name] = unnamed.begin()->second;
    } catch (const InputError& error) {
      throw InputError("{}\n(An array gives its shape only under its input's name: --input NAME=FILE.npy)",
                       error.what());
    }
  }
  Model model{load(flags.model, options),
              added.contains(flags.entry) ? added[flags.entry].inputs : options.inputs};
  if (!files.empty()) {
    std::vector<std::pair<std::string, Graph>> entries = {
        {std::filesystem::path(flags.model).stem().string(), model.graph}};
    for (const auto& [name, file] : files) entries.emplace_back(name, load(file, added[name]));
    model.graph = join_entries(std::move(entries));
    model.entry = find_entry(model.graph, flags.entry).origin.entry;
  }
  print_notes(model.graph.origin);
  offer_state(model.graph);
  return model;
}

Package load_compiled(const Flags& flags) {
  Package package = load_package(flags.model);
  if (!flags.variant.empty()) package = only_variant(package, flags.variant);
  const auto refuse = [&](bool given, std::string_view flag) {
    if (!given) return;
    throw InputError("{} is already compiled, for \"{}\" at -O{}, so {} cannot apply; give the model instead",
                     flags.model, package.target, package.opt_level, flag);
  };
  if (const std::string target = flags.target(); target != "auto") {
    const auto wanted = resolve_targets(target, {.profile = package.device.value_or(DeviceProfile())});
    std::vector<Package> kept;
    for (const Package* variant : variants_of(package)) {
      if (variant->target == target_string(wanted))
        kept.push_back(only_variant(package, variant->variant_name));
    }
    refuse(kept.empty(), "--target " + target);
    package = kept.front();
    package.other_variants.assign(kept.begin() + 1, kept.end());
  }
  if (flags.precision != "fp32")
    terminal_reporter().note("a package keeps the precision that it was compiled with");
  refuse(flags.opt_level >= 0 && flags.opt_level != package.opt_level, "another opt level");
  const std::vector<NamedView>& inputs = entries_of(package)[entry_position(package, flags.entry)]->inputs;
  refuse(!flags.shapes.empty() &&
             std::ranges::all_of(inputs, [](const NamedView& input) { return input.view.type.live.empty(); }),
         "--shape");
  refuse(!flags.states.empty(), "--state");
  refuse(!flags.added_entries.empty(), "--add-entry");
  refuse(!flags.cut_at.empty(), "--outputs");
  refuse(!flags.winograd.empty(), "--winograd");
  refuse(!flags.quantize.empty(), "--quantize");
  print_notes(package.origin);
  return package;
}

SessionOptions session_options(const Flags& flags) {
  SessionOptions options{.threads = static_cast<int>(flags.threads),
                         .device = flags.device,
                         .max_kernel_ms = flags.max_kernel_ms};
  if (!flags.simulate.empty()) options.simulate = find_profile(flags.simulate);
  return options;
}

LoadedModel load_for_running(const Flags& flags, InputsAre inputs) {
  if (flags.remotes.size() > 1) throw InputError("expected one --remote; only `tune` can use several");
  if (has_signature(flags.model, kPackageFormat)) {
    LoadedModel loaded{load_compiled(flags), Runner::open(flags.agent(), terminal_reporter())};
    const Package& package = loaded.package;
    loaded.entry = entry_position(package, flags.entry);
    const Entry& entry = *entries_of(package)[loaded.entry];
    require_inputs(flags, inputs, !entry.inputs.empty());
    LoadOptions sizes;
    for (const std::string& text : flags.shapes) add_shape(text, sizes);
    if (!sizes.ranges.empty() || (!sizes.shapes.empty() && !flags.inputs.empty()))
      throw InputError(
          "a package keeps its ranges, and --shape only picks one size within them, for inputs that are not "
          "given");
    loaded.inputs = flags.inputs.empty() ? seeded_inputs(entry, 0, sizes.shapes)
                                         : read_arrays(flags.inputs, only_name(entry.inputs));
    if (flags.agent()) loaded.runner.describe();
    loaded.runner.load(package, session_options(flags));
    const VariantChoice& choice = loaded.runner.choice();
    // A session in this process has said so itself.
    if (flags.agent() && !choice.name.empty()) terminal_reporter().note(to_string(choice));
    if (!package.other_variants.empty()) loaded.package = only_variant(package, choice.name);
    loaded.runner.use_entry(flags.entry);
    return loaded;
  }
  const Model model = load_model(flags);
  const Graph& graph = find_entry(model.graph, model.entry);
  require_inputs(flags, inputs, !graph.given_inputs().empty());
  const CompileOptions compile_options = flags.compile_options(model.inputs);
  Compiler compiler(flags.target(), compile_options, Purpose::Run);
  SessionOptions options = compiler.session_options();
  options.max_kernel_ms = flags.max_kernel_ms;
  Package package =
      compiler.generate_for(quantize_for(model.graph, compile_options).graph,
                            [&](const Package& candidate) { compiler.runner().load(candidate, options); });
  compiler.runner().use_entry(model.entry);
  const size_t entry = entry_position(package, model.entry);
  return {std::move(package), std::move(compiler.runner()),
          flags.inputs.empty() ? seeded_inputs(graph) : model.inputs, entry};
}

}  // namespace tilewright::cli
