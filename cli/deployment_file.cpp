#include "cli/deployment_file.hpp"

#include <openssl/evp.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "cli/flags.hpp"
#include "core/files.hpp"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMaxFileBytes = 1 << 20;

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

std::string sha256_of(const fs::path& path) {
  const std::string bytes = read_file(path);
  std::array<unsigned char, 32> digest = {};
  if (EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1)
    throw InternalError("OpenSSL has no SHA-256");
  std::string text;
  for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
  return text;
}

/// A YAML map that knows which of its keys nobody has asked for.
class Section {
 public:
  Section(const YAML::Node& node, std::string_view what) { merge(node, what); }

  void merge(const YAML::Node& node, std::string_view what) {
    if (!node.IsMap()) throw InputError("expected {} to hold keys and values", what);
    for (const auto& entry : node) {
      if (!values_.emplace(entry.first.Scalar(), entry.second).second)
        throw InputError("\"{}\" is given twice", entry.first.Scalar());
      unread_.push_back(entry.first.Scalar());
    }
  }

  /// Null if the key is missing.
  YAML::Node take(const std::string& key) {
    std::erase(unread_, key);
    return values_.contains(key) ? values_.at(key) : YAML::Node();
  }

  /// Empty if the key is missing.
  std::string text(const std::string& key) {
    const YAML::Node node = take(key);
    if (!node.IsNull() && !node.IsScalar()) throw InputError("{}: expected a single value", key);
    return node.IsNull() ? "" : node.Scalar();
  }

  /// One value stands for a list of one, and a list inside the list is joined with commas.
  std::vector<std::string> list(const std::string& key) {
    const YAML::Node node = take(key);
    if (node.IsMap()) throw InputError("{}: expected a value or a list", key);
    if (node.IsScalar()) return {node.Scalar()};
    std::vector<std::string> entries;
    for (const YAML::Node& entry : node)
      entries.push_back(entry.IsSequence() ? joined(entry.as<std::vector<std::string>>())
                                           : entry.as<std::string>());
    return entries;
  }

  /// The position of a value among `options`, in any case; -1 if the key is missing.
  int choice(const std::string& key, const std::vector<std::string>& options) {
    return position(key, text(key), options);
  }

  static int position(const std::string& key, const std::string& value,
                      const std::vector<std::string>& options) {
    const auto found = std::ranges::find(options, lower_case(value), lower_case);
    if (!value.empty() && found == options.end())
      throw InputError("{}: expected one of {}, got \"{}\"", key, joined(options), value);
    return value.empty() ? -1 : static_cast<int>(found - options.begin());
  }

  static std::string joined(const std::vector<std::string>& parts) {
    std::string text;
    for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
    return text;
  }

  const std::vector<std::string>& unread() const { return unread_; }

 private:
  std::map<std::string, YAML::Node> values_;
  std::vector<std::string> unread_;
};

/// `kind` is "model" or "weight". Paths count from the deployment file, or else, as in MACE, from the current
/// folder.
fs::path verified_file(Section& section, const std::string& kind, const fs::path& folder) {
  const std::string written = section.text(kind + "_file_path");
  const std::string wanted = lower_case(section.text(kind + "_sha256_checksum"));
  if (written.empty() && (kind == "model" || !wanted.empty()))
    throw InputError("{}_file_path is missing", kind);
  if (written.empty()) return {};
  if (written.find("://") != std::string::npos)
    throw InputError("{}_file_path is the URL {}: download the file, and give its path", kind, written);
  std::error_code ignored;
  fs::path path = fs::exists(folder / written, ignored) || !fs::exists(written, ignored) ? folder / written
                                                                                         : fs::path(written);
  if (const std::string actual = wanted.empty() ? "" : sha256_of(path); actual != wanted)
    throw InputError("{} has the sha256 checksum {}, but {}_sha256_checksum is {}", path.string(), actual,
                     kind, wanted);
  return path;
}

enum class DataFormat { Nhwc, Nchw, None };

/// One format serves all the tensors. The default is MACE's.
std::vector<DataFormat> data_formats(Section& section, const std::string& key, size_t count) {
  std::vector<DataFormat> formats;
  for (const std::string& text : section.list(key))
    formats.push_back(
        static_cast<DataFormat>(std::max(Section::position(key, text, {"NHWC", "NCHW", "NONE"}), 0)));
  if (formats.size() > 1 && formats.size() != count)
    throw InputError("{}: expected 1 or {} entries, got {}", key, count, formats.size());
  formats.resize(count, formats.empty() ? DataFormat::Nhwc : formats[0]);
  return formats;
}

struct StatedInput {
  std::string name;
  std::optional<Shape> shape;
  DataFormat format = DataFormat::Nhwc;
};

std::vector<StatedInput> stated_inputs(Section& section) {
  const std::vector<std::string> names = section.list("input_tensors");
  std::vector<std::string> shapes = section.list("input_shapes");
  // YAML reads [1,3,112,112] as four entries.
  if (names.size() == 1 && shapes.size() > 1 && shapes[0].find(',') == std::string::npos)
    shapes = {Section::joined(shapes)};
  if (!shapes.empty() && shapes.size() != names.size())
    throw InputError("there are {} input_tensors, but {} input_shapes", names.size(), shapes.size());
  const std::vector<DataFormat> formats = data_formats(section, "input_data_formats", names.size());
  std::vector<StatedInput> inputs;
  for (size_t index = 0; index < names.size(); ++index) {
    inputs.push_back(
        {names[index], shapes.empty() ? std::nullopt : parse_extents(shapes[index]), formats[index]});
    if (!shapes.empty() && !inputs.back().shape)
      throw InputError("input_shapes: expected a shape such as 1,224,224,3, got \"{}\"", shapes[index]);
  }
  return inputs;
}

/// Loads a model whose own four-axis inputs have the format `own`.
Graph load_as(DataFormat own, const fs::path& path, LoadOptions options,
              const std::vector<StatedInput>& inputs) {
  std::string reordered;
  for (const StatedInput& input : inputs) {
    if (!input.shape) continue;
    Shape& shape = options.shapes[input.name] = *input.shape;
    if (shape.size() != 4 || input.format == own || input.format == DataFormat::None) continue;
    std::rotate(shape.begin() + 1, shape.begin() + (own == DataFormat::Nchw ? 3 : 2), shape.end());
    reordered = fmt::format("\ninput_shapes were read as {}; input_data_formats says which order they are in",
                            own == DataFormat::Nchw ? "NHWC" : "NCHW");
  }
  try {
    return load(path, options);
  } catch (const InputError& error) {
    throw InputError("{}{}", error.what(), reordered);
  }
}

Graph load_graph(Section& section, const fs::path& folder, const Reporter& notes) {
  const std::string platform = lower_case(section.text("platform"));
  const std::string written = lower_case(section.text("model_file_path"));
  const bool tflite = platform == "tflite" ||
                      (written.ends_with(".tflite") && (platform.empty() || platform == "tensorflow"));
  if (!tflite && !platform.empty() && platform != "caffe" && platform != "onnx")
    throw InputError(
        "platform: expected caffe, onnx or tflite, got \"{}\": convert the model to ONNX or TFLite",
        platform);
  const fs::path path = verified_file(section, "model", folder);
  const LoadOptions options = {.weights = verified_file(section, "weight", folder),
                               .outputs = section.list("output_tensors")};
  const std::vector<StatedInput> inputs = stated_inputs(section);
  const std::vector<DataFormat> output_formats =
      data_formats(section, "output_data_formats", std::max<size_t>(options.outputs.size(), 1));

  DataFormat own = tflite ? DataFormat::Nhwc : DataFormat::Nchw;
  Graph graph;
  try {
    graph = load_as(own, path, options, inputs);
  } catch (const InputError& error) {
    // ONNX models that came from TensorFlow are channels-last.
    if (tflite || platform == "caffe") throw;
    try {
      graph = load_as(own = DataFormat::Nhwc, path, options, inputs);
    } catch (const InputError&) {
      throw error;  // NOLINT(bugprone-exception-copy-constructor-throws)
    }
  }

  std::vector<std::string> differing;
  const auto compare = [&](const std::vector<Port>& ports, const std::string& name, DataFormat stated) {
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port == ports.end()) throw InputError("the model has no input \"{}\"", name);
    if (graph.type(port->value).rank() == 4 && stated != own && stated != DataFormat::None)
      differing.push_back(name);
  };
  for (const StatedInput& input : inputs) compare(graph.inputs(), input.name, input.format);
  for (size_t index = 0; index < options.outputs.size(); ++index)
    compare(graph.outputs(), options.outputs[index], output_formats[index]);
  if (!differing.empty())
    notes.note(fmt::format("the package keeps the model's own layout, {}, for {}",
                           own == DataFormat::Nchw ? "NCHW" : "NHWC", Section::joined(differing)));
  return graph;
}

DeployedModel load_model(const std::string& name, const YAML::Node& node, const fs::path& folder,
                         const Reporter& notes) {
  if (name.empty() || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
    throw InputError("a model's name must be fit for a file");
  Section section(node, "the model");
  if (const YAML::Node subgraphs = section.take("subgraphs"); !subgraphs.IsNull()) {
    if (subgraphs.IsSequence() && subgraphs.size() != 1)
      throw InputError("expected one entry in subgraphs, got {}", subgraphs.size());
    section.merge(subgraphs.IsSequence() ? subgraphs[0] : subgraphs, "subgraphs");
  }
  DeployedModel model = {name};
  if (const int runtime = section.choice("runtime", {"cpu", "gpu", "cpu+gpu", "gpu+cpu"}); runtime >= 0)
    model.target = runtime == 0 ? "cpu" : (runtime == 1 ? "auto" : "auto,cpu");
  if (const int winograd = section.choice("winograd", {"0", "2", "4"}); winograd >= 0)
    model.winograd_tile = 2 * winograd;
  if (section.choice("limit_opencl_kernel_time", {"0", "1", "false", "true"}) % 2 == 1)
    model.max_kernel_ms = 1;
  model.graph = load_graph(section, folder, notes);
  if (!section.unread().empty()) notes.note("ignored: " + Section::joined(section.unread()));
  return model;
}

}  // namespace

bool is_deployment_file(const fs::path& path) {
  const std::string extension = lower_case(path.extension().string());
  return extension == ".yml" || extension == ".yaml";
}

std::vector<DeployedModel> load_deployment(const fs::path& path, const Reporter& reporter) {
  std::error_code failure;
  if (fs::file_size(path, failure) > kMaxFileBytes && !failure)
    throw InputError("{} is past the limit of 1 MiB for a deployment file", path.string());
  const std::string text = read_file(path);
  std::string place = path.string();
  const Reporter notes = {
      .on_note = [&](std::string_view note) { reporter.note(fmt::format("{}: {}", place, note)); }};
  try {
    Section file(YAML::Load(text), "a deployment file");
    Section models(file.take("models"), "\"models\"");
    if (models.unread().empty()) throw InputError("it names no models");
    if (!file.unread().empty()) notes.note("ignored: " + Section::joined(file.unread()));
    std::vector<DeployedModel> loaded;
    for (const std::string& name : std::vector(models.unread())) {
      place = fmt::format("{}: model \"{}\"", path.string(), name);
      loaded.push_back(load_model(name, models.take(name), path.parent_path(), notes));
    }
    return loaded;
  } catch (const YAML::Exception& error) {
    throw InputError("{}: expected YAML, indented with spaces, but at line {}: {}", place,
                     error.mark.line + 1, error.msg);
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
}

}  // namespace tilewright::cli
