#include "relay_lite/import/tflite/model.hpp"

#include <algorithm>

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

/// Two signed values a byte, the low half first.
Tensor unpack_int4(const TensorType& type, std::span<const std::byte> data) {
  if (std::ssize(data) != (type.bytes() + 1) / 2)
    throw InputError("{} bytes do not hold {} 4-bit values", data.size(), type.bytes());
  Tensor tensor(type);
  size_t index = 0;
  for (int8_t& value : tensor.values<int8_t>()) {
    const int bits = std::to_integer<int>(data[index / 2]) >> (index % 2 * 4) & 15;
    value = static_cast<int8_t>(bits < 8 ? bits : bits - 16);
    ++index;
  }
  return tensor;
}

}  // namespace

DType dtype_of(const schema::Tensor& tensor) {
  switch (tensor.type()) {
    case Type::BOOL: return DType::Bool;
    case Type::INT8: return DType::Int8;
    case Type::UINT8: return DType::UInt8;
    case Type::INT16: return DType::Int16;
    case Type::UINT16: return DType::UInt16;
    case Type::INT32: return DType::Int32;
    case Type::UINT32: return DType::UInt32;
    case Type::INT64: return DType::Int64;
    case Type::UINT64: return DType::UInt64;
    case Type::FLOAT16: return DType::Float16;
    case Type::FLOAT32: return DType::Float32;
    case Type::FLOAT64: return DType::Float64;
    default: break;
  }
  const std::string name = schema::EnumNameTensorType(tensor.type());
  throw InputError("the element type {} is unsupported",
                   name.empty() ? std::to_string(static_cast<int>(tensor.type())) : name);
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
    shared =
        builder_.constant(tensor.type() == Type::INT4 ? unpack_int4({DType::Int8, shape}, data)
                                                      : tensor_from_bytes({dtype_of(tensor), shape}, data));
  }
  return reshape(shared, shape);
}

}  // namespace tilewright::importers::tflite
