// From a model file to a Graph.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "relay_lite/builder.hpp"

namespace tilewright {

using OperatorAttribute = std::variant<int64_t, double, std::string, std::vector<int64_t>,
                                       std::vector<double>, std::vector<std::string>, Tensor>;
using OperatorAttributes = std::map<std::string, OperatorAttribute>;

/// Gives a node's outputs, from built-in operators or the user's own. An omitted input is an absent Term.
using OperatorConverter = std::function<build::Terms(const build::Terms& inputs, const OperatorAttributes&)>;

/// The extents that an axis may have, both ends included.
struct Range {
  int64_t least = 0, most = least;
  bool operator==(const Range&) const = default;
};

struct LoadOptions {
  /// Binds symbolic dimensions, by input name. For TFLite and Caffe it overrides the model's own shapes.
  std::map<std::string, Shape> shapes;
  /// Example inputs. Shapes come from these, and so do the values of inputs that decide a shape
  /// (Port::fixed).
  TensorMap inputs;
  /// A Caffe model's weights; by default the .caffemodel of the same stem.
  std::filesystem::path weights;
  /// Cuts the model at these tensors, which become its outputs.
  std::vector<std::string> outputs;
  /// Stand for ONNX operators, by type with its domain in front, as in "com.example.Swish". They come before
  /// the model's functions and the importer's own operators.
  std::map<std::string, OperatorConverter> operators;
  /// One of a TFLite file's signatures. Empty for all, with "serving_default", or else the first, as the
  /// default.
  std::string entry;
  /// As `shapes`, with a range for each axis. The name may also be an inner tensor's, whose extents depend on
  /// the data. In the names of both, and of `state`, a * stands for any text.
  std::map<std::string, std::vector<Range>> ranges;
  /// By input, the output that is its value in the next run.
  std::map<std::string, std::string> state;
};

/// Reads an ONNX model, a TFLite model or a Caffe .prototxt. Whatever is wrong with it is an InputError.
Graph import_model(const std::filesystem::path& path, const LoadOptions& options = {});

/// Reads a model from memory. An ONNX one cannot have external data, and a Caffe one needs
/// LoadOptions::weights.
Graph import_model(std::span<const std::byte> bytes, const LoadOptions& options = {});

/// The operators that each importer knows, as the Markdown of docs/operators.md.
std::string operator_tables();

}  // namespace tilewright
