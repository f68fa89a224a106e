// A verified TFLite file, and the tensors that it stores.
#pragma once

#include <tilewright_tflite_generated.h>

#include <cstring>
#include <tuple>

#include "relay_lite/import/importer.hpp"

namespace tilewright::importers::tflite {

namespace schema = tilewright_tflite;

/// A missing list is an empty one.
template <typename T>
Integers to_integers(const flatbuffers::Vector<T>* list) {
  if (!list || list->size() == 0) return {};
  // Only a list's length is sure to be aligned, and its elements may be wider.
  std::vector<T> elements(list->size());
  std::memcpy(elements.data(), list->Data(), elements.size() * sizeof(T));
  return {elements.begin(), elements.end()};
}

template <typename T>
const T& entry_of(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, int64_t index,
                  std::string_view what) {
  if (!list || index < 0 || index >= list->size())
    throw InputError("the model is damaged: it has no {} {}", what, index);
  return *list->Get(index);
}

/// Throws for a type that Tilewright lacks.
DType dtype_of(const schema::Tensor& tensor);
/// The same for a constant, whose integers may have less than a byte.
DType stored_dtype(const schema::Tensor& tensor);

class Model {
 public:
  /// `bytes` must outlive the model. Its constants go to `builder`.
  Model(std::span<const std::byte> bytes, GraphBuilder& builder);

  GraphBuilder& builder() const { return builder_; }
  const schema::SubGraph& subgraph(int64_t index) const {
    return entry_of(root_->subgraphs(), index, "subgraph");
  }
  int64_t subgraph_count() const { return root_->subgraphs() ? root_->subgraphs()->size() : 0; }
  /// The subgraph of each signature, by the signature's name, in the file's order.
  std::vector<std::pair<std::string, int64_t>> signatures() const;
  /// The positions of the fields that the operator's options have and our schema lacks.
  Integers unknown_options(const schema::Operator& op) const;
  /// Such as "CONV_2D", or a custom operator's own name.
  std::string type_of(const schema::Operator& op) const;
  /// The tensor's elements, made dense; absent if the file does not hold them.
  Term constant(const schema::Tensor& tensor);

  /// All of a subgraph's TfliteOrigin but its `tensors`. Nothing if it has no tensor that could be the
  /// anchor.
  std::optional<TfliteOrigin> origin_of(int64_t subgraph_index) const;

 private:
  std::span<const std::byte> data_of(const schema::Tensor& tensor) const;

  std::span<const std::byte> bytes_;
  /// A copy of `bytes_`, if they came at an address that the format's fields cannot be read from.
  std::vector<std::byte> aligned_;
  GraphBuilder& builder_;
  /// Tensors may share their data, and an unrolled loop reads its own on every trip.
  std::map<std::tuple<const std::byte*, size_t, schema::TensorType>, Term> constants_;
  const schema::Model* root_ = nullptr;
};

}  // namespace tilewright::importers::tflite
