// An ONNX model as plain structs, so that protobuf stays in one file.
#pragma once

#include <memory>
#include <set>
#include <variant>

#include "relay_lite/import/importer.hpp"

namespace tilewright::importers::onnx {

struct GraphDef;

/// Decodes on demand: tensors that nothing reads cost nothing, and cannot fail the import. Later calls, as
/// from each trip of an unrolled loop, give the same constant, so all must pass one builder.
using StoredTensor = std::function<Term(GraphBuilder&)>;

/// In a function's body, stands for an attribute of the call.
struct AttributeReference {
  std::string name;
};

using Attribute =
    std::variant<std::monostate, int64_t, double, std::string, Integers, std::vector<double>,
                 std::vector<std::string>, StoredTensor, std::shared_ptr<const GraphDef>, AttributeReference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct NodeDef {
  /// The type has its domain in front, as in "com.microsoft.Gelu", unless that is the default one.
  Layer layer;
  /// Empty names are omitted inputs and outputs.
  std::vector<std::string> inputs, outputs;
  Attributes attributes;
  /// The names from outside that its subgraphs read.
  std::set<std::string> captures;
  /// Tells apart functions of one name.
  std::string overload;
};

struct GraphDef {
  std::vector<NodeDef> nodes;
  std::vector<std::string> inputs, outputs;
  std::map<std::string, StoredTensor> initializers;
};

struct FunctionDef {
  GraphDef body;
  Attributes defaults;
  int64_t opset = 0;
};

struct ModelDef {
  GraphDef graph;
  /// The declaration of graph.inputs[index]. Throws for a type that Tilewright lacks.
  std::function<DeclaredInput(size_t index)> declaration;
  /// By type and overload.
  std::map<std::pair<std::string, std::string>, FunctionDef> functions;
  /// Of the default domain.
  int64_t opset = 1;
};

inline constexpr int64_t kNewestOpset = 27;

ModelDef read_model(std::span<const std::byte> bytes, const std::optional<std::filesystem::path>& folder);

/// From a TensorProto.DataType, as a number or by name. Throws for a type that Tilewright lacks.
DType dtype_from_code(int64_t code);
DType dtype_from_name(const std::string& name);

}  // namespace tilewright::importers::onnx
