// The importers' entry points.
#pragma once

#include "relay_lite/import/importer.hpp"

namespace tilewright::importers {

/// External data is read from inside `folder`, and refused without one.
Graph import_onnx(std::span<const std::byte> bytes, const std::optional<std::filesystem::path>& folder,
                  const LoadOptions& options);
Graph import_tflite(std::span<const std::byte> bytes, const LoadOptions& options);
Graph import_caffe(std::string_view prototxt, const std::filesystem::path& weights_path,
                   const LoadOptions& options);

OperatorList onnx_operators();
OperatorList tflite_operators();
OperatorList caffe_operators();

}  // namespace tilewright::importers
