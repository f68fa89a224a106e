#include "relay_lite/import/tflite/model.hpp"

#include <flatbuffers/minireflect.h>

#include <algorithm>

#include "core/hash.hpp"

namespace tilewright::importers::tflite {
namespace {

using Type = schema::TensorType;

Integers index_list(schema::Indices type, const void* table) {
  if (!table) return {};
  switch (type) {
    case schema::Indices::Int32Indices:
      return to_integers(static_cast<const schema::Int32Indices*>(table)->values());
    case schema::Indices::Uint16Indices:
      return to_integers(static_cast<const schema::Uint16Indices*>(table)->values());
    case schema::Indices::Uint8Indices:
      return to_integers(static_cast<const schema::Uint8Indices*>(table)->values());
    default: return {};
  }
}

void expect_sparse_layout(bool holds) {
  if (!holds) throw InputError("its sparse layout is damaged");
}

/// Where each stored element lies in the dense tensor. The format splits some axes into blocks, and walks the
/// axes and then those of the blocks in a given order; each of these levels is either dense or compressed.
/// The file stores something for each entry of a level, so none has more than `file_bytes`.
Integers sparse_offsets(const Shape& shape, const schema::Sparsity& sparsity, int64_t file_bytes) {
  const Integers order = to_integers(sparsity.order());
  const Integers blocked = to_integers(sparsity.blocked_axes());
  const int64_t rank = std::ssize(shape);
  expect_sparse_layout(std::ssize(blocked) <= rank &&
                       std::ranges::is_permutation(order, axis_range(0, rank + std::ssize(blocked))));
  Shape extents = shape;
  Integers strides = dense_strides(shape);
  for (const int64_t axis : blocked) {
    const int64_t level = std::ranges::find(order, std::ssize(extents)) - order.begin();
    const int64_t block = entry_of(sparsity.axes(), level, "sparse axis").extent();
    expect_sparse_layout(axis >= 0 && axis < rank && block > 0 && extents[axis] % block == 0);
    extents.push_back(block);
    strides.push_back(strides[axis]);
    extents[axis] /= block;
    strides[axis] *= block;
  }

  Integers offsets = {0};
  for (int64_t level = 0; level < std::ssize(order); ++level) {
    const schema::SparseAxis& axis = entry_of(sparsity.axes(), level, "sparse axis");
    const bool compressed = axis.compressed() != 0;
    const int64_t extent = extents[order[level]];
    const Integers segments = index_list(axis.segments_type(), axis.segments());
    const Integers indices = index_list(axis.indices_type(), axis.indices());
    expect_sparse_layout(!compressed ||
                         (segments.size() > offsets.size() && segments[0] == 0 &&
                          std::ranges::is_sorted(segments) && segments.back() <= std::ssize(indices)));
    Integers next;
    for (size_t parent = 0; parent < offsets.size(); ++parent) {
      const int64_t first = compressed ? segments[parent] : 0;
      const int64_t last = compressed ? segments[parent + 1] : extent;
      expect_sparse_layout(last - first <= extent && std::ssize(next) + last - first <= file_bytes);
      for (int64_t entry = first; entry < last; ++entry) {
        const int64_t index = compressed ? indices[entry] : entry;
        expect_sparse_layout(index >= 0 && index < extent);
        next.push_back(offsets[parent] + index * strides[order[level]]);
      }
    }
    offsets = std::move(next);
  }
  return offsets;
}

/// 8 for any type of whole bytes.
int bits_of(const schema::Tensor& tensor) {
  return tensor.type() == Type::INT2                                   ? 2
         : tensor.type() == Type::INT4 || tensor.type() == Type::UINT4 ? 4
                                                                       : 8;
}

}  // namespace

DType dtype_of(const schema::Tensor& tensor) {
  switch (tensor.type()) {
    case Type::BOOL: return DType::Bool;
    case Type::INT8: return DType::Int8;
    case Type::UINT8: return DType::UInt8;
    case Type::INT16: return DType::Int16;
    case Type::UINT16: return DType::UInt16;
    // A resource is the number of a variable.
    case Type::RESOURCE:
    case Type::INT32: return DType::Int32;
    case Type::UINT32: return DType::UInt32;
    case Type::INT64: return DType::Int64;
    case Type::UINT64: return DType::UInt64;
    case Type::FLOAT16: return DType::Float16;
    case Type::BFLOAT16:
    case Type::FLOAT32: return DType::Float32;
    case Type::FLOAT64: return DType::Float64;
    default: break;
  }
  const std::string name = schema::EnumNameTensorType(tensor.type());
  throw InputError("the element type {} is unsupported",
                   name.empty() ? std::to_string(static_cast<int>(tensor.type())) : name);
}

DType stored_dtype(const schema::Tensor& tensor) {
  return bits_of(tensor) == 8 ? dtype_of(tensor) : tensor.type() == Type::UINT4 ? DType::UInt8 : DType::Int8;
}

Model::Model(std::span<const std::byte> bytes, GraphBuilder& builder) : bytes_(bytes), builder_(builder) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(uint64_t) != 0) {
    aligned_.assign(bytes.begin(), bytes.end());
    bytes_ = aligned_;
  }
  const auto* data = reinterpret_cast<const uint8_t*>(bytes_.data());
  flatbuffers::Verifier verifier(data, std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!schema::VerifyModelBuffer(verifier))
    throw InputError("expected a TFLite model, but this is not one, or is truncated or damaged");
  root_ = schema::GetModel(data);
}

std::vector<std::pair<std::string, int64_t>> Model::signatures() const {
  std::vector<std::pair<std::string, int64_t>> all;
  for (size_t index = 0; root_->signatures() && index < root_->signatures()->size(); ++index) {
    const schema::Signature& signature = *root_->signatures()->Get(index);
    all.emplace_back(flatbuffers::GetString(signature.key()), signature.subgraph());
  }
  return all;
}

Integers Model::unknown_options(const schema::Operator& op) const {
  const auto* table = static_cast<const flatbuffers::Table*>(op.options());
  if (table == nullptr) return {};
  // Options of a type that the schema lacks have not been verified.
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes_.data()),
                                 std::min<size_t>(bytes_.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!table->VerifyTableStart(verifier)) throw InputError("its options are damaged");
  const flatbuffers::TypeTable& types = *schema::OptionsTypeTable();
  const int64_t position =
      flatbuffers::LookupEnum(static_cast<int64_t>(op.options_type()), types.values, types.num_elems);
  const size_t known =
      position > 0 ? types.type_refs[types.type_codes[position].sequence_ref]()->num_elems : 0;
  const auto end = flatbuffers::ReadScalar<flatbuffers::voffset_t>(table->GetVTable());
  Integers unknown;
  for (size_t field = known; (field + 3) * sizeof(flatbuffers::voffset_t) <= end; ++field) {
    if (table->CheckField(flatbuffers::FieldIndexToOffset(field)))
      unknown.push_back(static_cast<int64_t>(field));
  }
  return unknown;
}

std::string Model::type_of(const schema::Operator& op) const {
  const schema::OperatorCode& code = entry_of(root_->codes(), op.code(), "operator code");
  // Old files have the narrow field alone, and new ones stop it at 127.
  const auto builtin = std::max(code.builtin(), static_cast<schema::BuiltinOperator>(code.old_builtin()));
  if (builtin == schema::BuiltinOperator::CUSTOM && code.custom()) return code.custom()->str();
  const std::string name = schema::EnumNameBuiltinOperator(builtin);
  return name.empty() ? fmt::format("builtin {}", static_cast<int>(builtin)) : name;
}

std::span<const std::byte> Model::data_of(const schema::Tensor& tensor) const {
  if (tensor.buffer() == 0) return {};
  const schema::Buffer& buffer = entry_of(root_->buffers(), tensor.buffer(), "buffer");
  if (buffer.offset() > 1) {
    if (buffer.offset() > bytes_.size() || buffer.size() > bytes_.size() - buffer.offset())
      throw InputError("the file is truncated");
    return bytes_.subspan(buffer.offset(), buffer.size());
  }
  return buffer.data() ? std::as_bytes(std::span(buffer.data()->data(), buffer.data()->size()))
                       : std::span<const std::byte>();
}

std::optional<TfliteOrigin> Model::origin_of(int64_t subgraph_index) const {
  const auto place_of = [&](int64_t graph, int64_t index, bool is_name) -> const std::byte* {
    const auto* tensors = subgraph(graph).tensors();
    if (tensors == nullptr || index >= tensors->size()) return nullptr;
    const schema::Tensor& tensor = *tensors->Get(index);
    if (!is_name) return data_of(tensor).empty() ? nullptr : data_of(tensor).data();
    return tensor.name() ? reinterpret_cast<const std::byte*>(tensor.name()->c_str()) : nullptr;
  };
  const auto* tensors = subgraph(subgraph_index).tensors();
  for (const bool is_name : {true, false}) {
    for (int64_t index = 0; tensors != nullptr && index < tensors->size(); ++index) {
      const std::byte* const place = place_of(subgraph_index, index, is_name);
      const auto has_it = [&](int64_t graph) { return place_of(graph, index, is_name) == place; };
      if (place != nullptr && std::ranges::count_if(axis_range(0, subgraph_count()), has_it) == 1)
        return TfliteOrigin{hash_of(bytes_), std::ssize(bytes_), index, place - bytes_.data(), is_name};
    }
  }
  return std::nullopt;
}

Term Model::constant(const schema::Tensor& tensor) {
  const std::span<const std::byte> data = data_of(tensor);
  const Shape shape = to_integers(tensor.shape());
  check_limits(shape);
  const int64_t count = element_count(shape);
  if (tensor.sparsity()) {
    const Integers offsets = sparse_offsets(shape, *tensor.sparsity(), std::ssize(bytes_));
    return densified(builder_, shape, offsets,
                     tensor_from_bytes({dtype_of(tensor), {std::ssize(offsets)}}, data));
  }
  if (data.empty() && count > 0) return {};
  Term& shared = constants_[{data.data(), data.size(), tensor.type()}];
  if (!shared) {
    shared = builder_.constant(
        bits_of(tensor) < 8 ? tensor_from_bits({stored_dtype(tensor), shape}, data, bits_of(tensor), count)
        : tensor.type() == Type::BFLOAT16 ? from_bfloat16(tensor_from_bytes({DType::UInt16, shape}, data))
                                          : tensor_from_bytes({dtype_of(tensor), shape}, data));
  }
  return reshape(shared, shape);
}

}  // namespace tilewright::importers::tflite
