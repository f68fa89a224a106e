#include "relay_lite/import/import.hpp"

#include "core/files.hpp"
#include "relay_lite/import/formats.hpp"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using namespace importers;

bool is_tflite(std::span<const std::byte> bytes) {
  return bytes.size() >= 8 && text_of(bytes).substr(4, 4) == "TFL3";
}

/// Every other format is binary, and has control bytes from the start.
bool is_prototxt(std::span<const std::byte> bytes, const fs::path& path) {
  const std::string_view text = text_of(bytes);
  return lower_extension(path) == ".prototxt" ||
         (text.find("layer") != std::string_view::npos &&
          text.find_first_of("\x01\x02\x08\x12") == std::string_view::npos);
}

/// The .caffemodel beside a .prototxt, however its extension is written.
fs::path weights_beside(const fs::path& prototxt) {
  std::error_code failure;
  for (fs::directory_iterator entry(fs::absolute(prototxt).parent_path(), failure), end;
       !failure && entry != end; entry.increment(failure)) {
    if (entry->path().stem() == prototxt.stem() && lower_extension(entry->path()) == ".caffemodel")
      return entry->path();
  }
  return fs::path(prototxt).replace_extension(".caffemodel");
}

/// `path` is empty for a model in memory.
Graph import_bytes(std::span<const std::byte> bytes, const fs::path& path, const LoadOptions& options) {
  refuse_lookalikes(bytes, path);
  if (lower_extension(path) == ".caffemodel")
    throw InputError("these are a Caffe model's weights: pass its .prototxt, and this file with --weights");
  if (!options.entry.empty() && !is_tflite(bytes))
    throw InputError("the model has no entry point \"{}\": only TFLite files name theirs", options.entry);
  if (is_prototxt(bytes, path))
    return import_caffe(text_of(bytes),
                        options.weights.empty() && !path.empty() ? weights_beside(path) : options.weights,
                        options);
  if (!options.weights.empty())
    throw InputError("a weights file goes with a Caffe .prototxt, and this is not one");
  if (is_tflite(bytes)) return import_tflite(bytes, options);
  return import_onnx(bytes, path.empty() ? std::nullopt : std::optional(fs::absolute(path).parent_path()),
                     options);
}

std::string operator_table(std::string_view format, const OperatorList& operators) {
  std::string plain, limited;
  for (const auto& [name, note] : operators) {
    if (note.empty()) {
      plain += fmt::format("{}`{}`", plain.empty() ? "" : ", ", name);
    } else {
      limited += fmt::format("| `{}` | {} |\n", name, note);
    }
  }
  return fmt::format("\n## {}\n\n| Operator | Note |\n| --- | --- |\n| {} | |\n{}", format, plain, limited);
}

}  // namespace

Graph import_model(const fs::path& path, const LoadOptions& options) {
  const std::vector<std::byte> bytes = read_model_file(path);
  try {
    return import_bytes(bytes, path, options);
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

Graph import_model(std::span<const std::byte> bytes, const LoadOptions& options) {
  return import_bytes(bytes, {}, options);
}

std::string operator_tables() {
  return operator_table("ONNX", onnx_operators()) + operator_table("TFLite", tflite_operators()) +
         operator_table("Caffe", caffe_operators());
}

}  // namespace tilewright
