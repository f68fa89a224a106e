#include "relay_lite/import/onnx/model.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <tilewright_onnx.pb.h>

#include <algorithm>

#include "relay_lite/import/onnx/census.hpp"

namespace tilewright::importers::onnx {
namespace {

namespace proto = tilewright_onnx;
namespace fs = std::filesystem;
using Code = proto::TensorProto;

template <typename T, typename Field>
std::vector<T> to_vector(const Field& field) {
  return {field.begin(), field.end()};
}

template <typename T>
Tensor from_field(const Shape& shape, const google::protobuf::RepeatedField<T>& field) {
  if (element_count(shape) != field.size())
    throw InputError("the shape {} needs {} elements, but the file holds {}", to_string(shape),
                     element_count(shape), field.size());
  return tensor_from_bytes({dtype_of<T>(), shape}, std::as_bytes(std::span(field.data(), field.size())));
}

Shape shape_from(const google::protobuf::RepeatedField<int64_t>& extents) {
  const Shape shape = to_vector<int64_t>(extents);
  check_limits(shape);
  if (!is_static(shape)) throw InputError("the shape has a negative extent");
  return shape;
}

int64_t byte_count(const std::string& key, const std::string& text) {
  // Eighteen digits fit in 64 bits.
  if (text.empty() || text.size() > 18 || text.find_first_not_of("0123456789") != std::string::npos)
    throw InputError("the external data has the {} \"{}\"", key, text);
  return std::stoll(text);
}

Tensor read_external(const proto::TensorProto& stored, const TensorType& type,
                     const std::optional<fs::path>& folder) {
  if (!folder) throw InputError("its data is in another file, so the model must be loaded from a path");
  fs::path location;
  int64_t offset = 0;
  int64_t length = type.bytes();
  for (const auto& entry : stored.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = byte_count(entry.key(), entry.value());
    if (entry.key() == "length") length = byte_count(entry.key(), entry.value());
  }
  if (length != type.bytes())
    throw InputError("{} needs {} bytes, but its external data has {}", to_string(type), type.bytes(),
                     length);
  // Links are followed first, so that none leads out either.
  std::error_code failure;
  const fs::path root = fs::canonical(*folder, failure);
  const fs::path file = failure ? fs::path() : fs::weakly_canonical(root / location, failure);
  if (failure)
    throw InputError("cannot read the external data \"{}\": {}", location.string(), failure.message());
  if (location.is_absolute() || std::ranges::mismatch(root, file).in1 != root.end())
    throw InputError("the external data \"{}\" is outside the model's folder: copy it there",
                     location.string());
  return tensor_from_bytes(type, read_model_file(file, offset, length));
}

bool has_four_bits(const proto::TensorProto& stored) {
  return stored.data_type() == Code::INT4 || stored.data_type() == Code::UINT4;
}

Tensor decode_four_bits(const proto::TensorProto& stored, const std::optional<fs::path>& folder) {
  const TensorType type = {stored.data_type() == Code::INT4 ? DType::Int8 : DType::UInt8,
                           shape_from(stored.dims())};
  const TensorType pairs = {DType::UInt8, {(type.bytes() + 1) / 2}};
  const Tensor bytes = stored.data_location() == Code::EXTERNAL ? read_external(stored, pairs, folder)
                       : stored.has_raw_data()
                           ? tensor_from_bytes(pairs, std::as_bytes(std::span(stored.raw_data())))
                           : from_field(pairs.shape, stored.int32_data()).cast(DType::UInt8);
  return tensor_from_bits(type, bytes.bytes(), 4, type.bytes());
}

Tensor decode(const proto::TensorProto& stored, const std::optional<fs::path>& folder) {
  const TensorType type = {
      stored.data_type() == Code::BFLOAT16 ? DType::UInt16 : dtype_from_code(stored.data_type()),
      shape_from(stored.dims())};
  if (stored.data_location() == Code::EXTERNAL) return read_external(stored, type, folder);
  if (stored.has_raw_data()) return tensor_from_bytes(type, std::as_bytes(std::span(stored.raw_data())));
  switch (type.dtype) {
    case DType::Float32: return from_field(type.shape, stored.float_data());
    case DType::Float64: return from_field(type.shape, stored.double_data());
    case DType::Int64: return from_field(type.shape, stored.int64_data());
    case DType::UInt32:
    case DType::UInt64: return from_field(type.shape, stored.uint64_data()).cast(type.dtype);
    case DType::Float16:
      return tensor_from_bytes(type, from_field(type.shape, stored.int32_data()).cast(DType::UInt16).bytes());
    default: return from_field(type.shape, stored.int32_data()).cast(type.dtype);
  }
}

Term add_to(GraphBuilder& builder, const proto::TensorProto& stored, const std::optional<fs::path>& folder) {
  if (stored.data_type() == Code::BFLOAT16) return builder.constant(from_bfloat16(decode(stored, folder)));
  if (!has_four_bits(stored)) return builder.constant(decode(stored, folder));
  const Term term = builder.constant(decode_four_bits(stored, folder));
  builder.mark_four_bits(term);
  return term;
}

/// The indices are offsets, or rows of coordinates.
Term add_to(GraphBuilder& builder, const proto::SparseTensorProto& stored,
            const std::optional<fs::path>& folder) {
  const Shape shape = shape_from(stored.dims());
  const Tensor values = decode(stored.values(), folder);
  const Tensor indices = decode(stored.indices(), folder);
  const Integers entries = indices.to_integers();
  if (indices.shape().size() == 1) return densified(builder, shape, entries, values);
  if (indices.shape() != Shape{values.size(), std::ssize(shape)})
    throw InputError("the indices {} do not suit a sparse {}", to_string(indices.type()), to_string(shape));
  Integers offsets(values.size());
  auto entry = entries.begin();
  for (int64_t& offset : offsets) {
    for (const int64_t extent : shape) {
      if (*entry < 0 || *entry >= extent)
        throw InputError("index {} is out of range for an extent of {}", *entry, extent);
      offset = offset * extent + *entry++;
    }
  }
  return densified(builder, shape, offsets, values);
}

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(const std::string& domain, const std::string& name) {
  return is_default_domain(domain) ? name : domain + "." + name;
}

int64_t default_opset(const google::protobuf::RepeatedPtrField<proto::OperatorSetIdProto>& imports,
                      int64_t otherwise) {
  for (const auto& entry : imports) {
    if (!is_default_domain(entry.domain())) continue;
    if (entry.version() < 1 || entry.version() > kNewestOpset)
      throw InputError("the model uses opset {}; opsets 1 to {} are supported", entry.version(),
                       kNewestOpset);
    return entry.version();
  }
  return otherwise;
}

DeclaredInput declare(const proto::ValueInfoProto& info) {
  if (!info.type().has_tensor_type())
    throw InputError("input \"{}\" is not a tensor; sequences, maps and optionals are unsupported as inputs",
                     info.name());
  const auto& tensor = info.type().tensor_type();
  DeclaredInput input = {info.name()};
  try {
    input.dtype = dtype_from_code(tensor.elem_type());
  } catch (const InputError& error) {
    throw InputError("input \"{}\": {}", info.name(), error.what());
  }
  if (!tensor.has_shape()) return input;
  input.shape.emplace();
  for (const auto& dimension : tensor.shape().dim()) {
    input.shape->push_back(dimension.has_dim_value() && dimension.dim_value() >= 0 ? dimension.dim_value()
                                                                                   : kDynamic);
    input.symbols.push_back(dimension.dim_param() == "?" ? "" : dimension.dim_param());
  }
  return input;
}

void add_captures(const GraphDef& graph, std::set<std::string>& captures) {
  std::set<std::string> names(graph.outputs.begin(), graph.outputs.end());
  for (const NodeDef& node : graph.nodes) {
    names.insert(node.inputs.begin(), node.inputs.end());
    names.insert(node.captures.begin(), node.captures.end());
  }
  for (const NodeDef& node : graph.nodes) {
    for (const std::string& name : node.outputs) names.erase(name);
  }
  for (const std::string& name : graph.inputs) names.erase(name);
  for (const auto& entry : graph.initializers) names.erase(entry.first);
  captures.merge(names);
}

class Reader {
 public:
  Reader(std::shared_ptr<const proto::ModelProto> model, std::optional<fs::path> folder)
      : model_(std::move(model)), folder_(std::move(folder)) {}

  GraphDef read(const proto::GraphProto& stored) const {
    GraphDef graph = {read(stored.node())};
    for (const auto& input : stored.input()) graph.inputs.push_back(input.name());
    for (const auto& output : stored.output()) graph.outputs.push_back(output.name());
    for (const auto& tensor : stored.initializer()) graph.initializers[tensor.name()] = lazily(tensor);
    for (const auto& tensor : stored.sparse_initializer())
      graph.initializers[tensor.values().name()] = lazily(tensor);
    return graph;
  }

  FunctionDef read(const proto::FunctionProto& stored, int64_t model_opset) const {
    FunctionDef function = {{read(stored.node()), to_vector<std::string>(stored.input()),
                             to_vector<std::string>(stored.output())}};
    for (const auto& attribute : stored.attribute_proto())
      function.defaults[attribute.name()] = read(attribute);
    function.opset = default_opset(stored.opset_import(), model_opset);
    return function;
  }

 private:
  template <typename Stored>
  StoredTensor lazily(const Stored& stored) const {
    return [kept = std::shared_ptr<const Stored>(model_, &stored), folder = folder_,
            term = std::make_shared<Term>()](GraphBuilder& builder) {
      if (!*term) *term = add_to(builder, *kept, folder);
      return *term;
    };
  }

  std::vector<NodeDef> read(const google::protobuf::RepeatedPtrField<proto::NodeProto>& stored_nodes) const {
    std::vector<NodeDef> nodes;
    for (const proto::NodeProto& stored : stored_nodes) {
      NodeDef& node = nodes.emplace_back();
      node.layer = {stored.name().empty() && stored.output_size() > 0 ? stored.output(0) : stored.name(),
                    qualified(stored.domain(), stored.op_type())};
      node.inputs = to_vector<std::string>(stored.input());
      node.outputs = to_vector<std::string>(stored.output());
      node.overload = stored.overload();
      for (const auto& attribute : stored.attribute()) {
        const Attribute& value = node.attributes[attribute.name()] = read(attribute);
        if (const auto* graph = std::get_if<std::shared_ptr<const GraphDef>>(&value))
          add_captures(**graph, node.captures);
      }
    }
    return nodes;
  }

  /// IR 1 has no type field, and some writers leave out a value that is its type's default.
  Attribute read(const proto::AttributeProto& stored) const {
    using Type = proto::AttributeProto;
    if (!stored.ref_attr_name().empty()) return AttributeReference{stored.ref_attr_name()};
    const auto is = [&](Type::AttributeType type, bool present) {
      return stored.type() == Type::UNDEFINED ? present : stored.type() == type;
    };
    if (is(Type::INT, stored.has_i())) return stored.i();
    if (is(Type::FLOAT, stored.has_f())) return double{stored.f()};
    if (is(Type::STRING, stored.has_s())) return stored.s();
    if (is(Type::TENSOR, stored.has_t())) return lazily(stored.t());
    if (is(Type::SPARSE_TENSOR, stored.has_sparse_tensor())) return lazily(stored.sparse_tensor());
    if (is(Type::GRAPH, stored.has_g())) return std::make_shared<const GraphDef>(read(stored.g()));
    if (is(Type::FLOATS, stored.floats_size() > 0)) return to_vector<double>(stored.floats());
    if (is(Type::STRINGS, stored.strings_size() > 0)) return to_vector<std::string>(stored.strings());
    if (is(Type::INTS, true)) return to_vector<int64_t>(stored.ints());
    return {};
  }

  std::shared_ptr<const proto::ModelProto> model_;
  std::optional<fs::path> folder_;
};

}  // namespace

DType dtype_from_code(int64_t code) {
  switch (code) {
    case Code::BOOL: return DType::Bool;
    case Code::INT8: return DType::Int8;
    case Code::UINT8: return DType::UInt8;
    case Code::INT16: return DType::Int16;
    case Code::UINT16: return DType::UInt16;
    case Code::INT32: return DType::Int32;
    case Code::UINT32: return DType::UInt32;
    case Code::INT64: return DType::Int64;
    case Code::UINT64: return DType::UInt64;
    case Code::FLOAT16: return DType::Float16;
    case Code::BFLOAT16:
    case Code::FLOAT: return DType::Float32;
    case Code::DOUBLE: return DType::Float64;
    default: break;
  }
  const bool named =
      code >= 0 && code <= Code::DataType_MAX && Code::DataType_IsValid(static_cast<int>(code));
  throw InputError("the element type {} is unsupported",
                   named ? Code::DataType_Name(static_cast<int>(code)) : std::to_string(code));
}

DType dtype_from_name(const std::string& name) {
  Code::DataType code = Code::UNDEFINED;
  if (!Code::DataType_Parse(name, &code)) throw InputError("the element type {} is unsupported", name);
  return dtype_from_code(code);
}

ModelDef read_model(std::span<const std::byte> bytes, const std::optional<fs::path>& folder) {
  const auto stored = std::make_shared<proto::ModelProto>();
  if (bytes.size() > INT32_MAX) throw InputError("the model is past the limit of 2 GiB");
  check_census(bytes);
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  // A subgraph lies three messages deeper than its parent, and types nest a little further.
  stream.SetRecursionLimit(3 * kMaxGraphDepth + 16);
  if (!stored->ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage() || !stored->has_graph())
    throw InputError(
        "expected an ONNX model, a TFLite model or a Caffe .prototxt, but this is none of them, or is "
        "truncated or damaged");
  // The opsets come last in the file, so a file cut just before them still parses.
  if (stored->ir_version() >= 3 && stored->opset_import().empty())
    throw InputError("the ONNX model names no opset: it is truncated or damaged");
  const Reader reader(stored, folder);
  ModelDef model = {.opset = default_opset(stored->opset_import(), 1)};
  model.graph = reader.read(stored->graph());
  model.declaration = [stored](size_t index) {
    return declare(stored->graph().input(static_cast<int>(index)));
  };
  for (const auto& function : stored->functions())
    model.functions[{qualified(function.domain(), function.name()), function.overload()}] =
        reader.read(function, model.opset);
  return model;
}

}  // namespace tilewright::importers::onnx
