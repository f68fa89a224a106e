#include "relay_lite/import/caffe/weights.hpp"

namespace tilewright::importers::caffe {
namespace {

template <typename T>
Tensor from_field(const tilewright_caffe::Weights::Blob& blob,
                  const google::protobuf::RepeatedField<T>& field) {
  const auto& extents = blob.shape().dim();
  const Shape shape = extents.empty() ? Shape{field.size()} : Shape(extents.begin(), extents.end());
  return tensor_from_bytes({dtype_of<T>(), shape}, std::as_bytes(std::span(field.data(), field.size())))
      .cast(DType::Float32);
}

}  // namespace

Terms WeightsFile::find(const std::string& layer) {
  if (by_layer_.empty()) read();
  const auto found = by_layer_.find(layer);
  if (found == by_layer_.end()) return {};
  Entry& entry = found->second;
  while (std::ssize(entry.terms) < entry.stored->size()) {
    const auto& blob = entry.stored->Get(static_cast<int>(entry.terms.size()));
    entry.terms.push_back(builder_.constant(blob.data().empty() ? from_field(blob, blob.double_data())
                                                                : from_field(blob, blob.data())));
  }
  return entry.terms;
}

void WeightsFile::read() {
  std::error_code ignored;
  if (!std::filesystem::exists(path_, ignored))
    throw InputError("its weights file {} does not exist: name the .caffemodel with --weights",
                     path_.string());
  const std::vector<std::byte> bytes = read_model_file(path_);
  try {
    refuse_lookalikes(bytes, path_);
  } catch (const InputError& error) {
    throw InputError("{}: {}", path_.string(), error.what());
  }
  if (weights_.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    for (const auto& layer : weights_.layer()) add(layer.name(), layer.blobs());
    for (const auto& layer : weights_.layers())
      layer.has_layer() ? add(layer.layer().name(), layer.layer().blobs()) : add(layer.name(), layer.blobs());
  }
  if (by_layer_.empty())
    throw InputError("expected a .caffemodel, but {} is not one, or is truncated or damaged", path_.string());
}

void WeightsFile::add(const std::string& layer, const Blobs& blobs) {
  if (!blobs.empty()) by_layer_[layer] = {&blobs};
}

}  // namespace tilewright::importers::caffe
