#include "relay_lite/import/import.hpp"

#include <algorithm>
#include <cctype>

#include "relay_lite/import/formats.hpp"

namespace tilewright {
namespace {

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string lower_extension(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return extension;
}

/// Names what people often pass in place of a model, with the way forward.
void refuse_lookalikes(std::string_view text, std::string_view extension) {
  if (text.empty()) throw InputError("the file is empty");
  if (text.starts_with("version https://git-lfs"))
    throw InputError("this is a Git LFS pointer, not the model itself: fetch the model with `git lfs pull`");
  const bool zip = text.starts_with("PK\x03\x04");
  const bool torch_archive = zip && text.substr(0, 1024).find(".pkl") != std::string_view::npos;
  if (torch_archive || text.starts_with("\x80\x02\x8a\x0a") || extension == ".pt" || extension == ".pth" ||
      extension == ".ptl")
    throw InputError(
        "this is a PyTorch file: export the model to ONNX with torch.onnx.export, and pass that");
  if (zip || text.starts_with("\x1f\x8b"))
    throw InputError(
        "this is an archive, not an ONNX, TFLite or Caffe model: if it holds one, unpack it first");
  if (text.starts_with("\x89HDF"))
    throw InputError("this is a Keras HDF5 file: convert the model to TFLite or ONNX, and pass that");
  if (text.starts_with("<!DOCTYPE") || text.starts_with("<!doctype") || text.starts_with("<html"))
    throw InputError("this is a web page, not an ONNX, TFLite or Caffe model: download the raw file");
}

Graph import_bytes(std::span<const std::byte> bytes, const std::optional<std::filesystem::path>& path,
                   const LoadOptions& options) {
  const std::string extension = path ? lower_extension(*path) : "";
  refuse_lookalikes(as_text(bytes), extension);
  return importers::import_onnx(
      bytes, path ? std::optional(std::filesystem::absolute(*path).parent_path()) : std::nullopt, options);
}

}  // namespace

Graph import_model(const std::filesystem::path& path, const LoadOptions& options) {
  const std::vector<std::byte> bytes = importers::read_model_file(path);
  try {
    return import_bytes(bytes, path, options);
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

Graph import_model(std::span<const std::byte> bytes, const LoadOptions& options) {
  return import_bytes(bytes, std::nullopt, options);
}

}  // namespace tilewright
