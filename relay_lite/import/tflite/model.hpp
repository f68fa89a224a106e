// A verified TFLite file, and the tensors that it stores.
#pragma once

#include <tilewright_tflite_generated.h>

#include "relay_lite/import/importer.hpp"

namespace tilewright::importers::tflite {

namespace schema = tilewright_tflite;

/// A missing list is an empty one.
template <typename T>
Integers to_integers(const flatbuffers::Vector<T>* list) {
  return list ? Integers(list->begin(), list->end()) : Integers();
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

class Model {
 public:
  /// `bytes` must outlive the model.
  explicit Model(std::span<const std::byte> bytes);

  const schema::SubGraph& subgraph(int64_t index) const {
    return entry_of(root_->subgraphs(), index, "subgraph");
  }
  /// Such as "CONV_2D", or a custom operator's own name.
  std::string type_of(const schema::Operator& op) const;
  /// The tensor's elements, made dense, if the file holds them.
  std::optional<Tensor> constant(const schema::Tensor& tensor) const;

 private:
  std::span<const std::byte> bytes_;
  const schema::Model* root_ = nullptr;
};

}  // namespace tilewright::importers::tflite
