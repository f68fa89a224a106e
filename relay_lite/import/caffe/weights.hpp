// A .caffemodel: each layer's learnt blobs.
#pragma once

#include <tilewright_caffe.pb.h>

#include "relay_lite/import/importer.hpp"

namespace tilewright::importers::caffe {

/// Read when a layer first asks, since a network may have nothing learnt.
class WeightsFile {
 public:
  WeightsFile(std::filesystem::path path, GraphBuilder& builder)
      : path_(std::move(path)), builder_(builder) {}

  /// Empty if the file has no such layer. A blob whose shape is not stored is a vector.
  Terms find(const std::string& layer);

 private:
  using Blobs = google::protobuf::RepeatedPtrField<tilewright_caffe::Weights::Blob>;
  struct Entry {
    const Blobs* stored = nullptr;
    Terms terms;
  };

  void read();
  void add(const std::string& layer, const Blobs& blobs);

  std::filesystem::path path_;
  GraphBuilder& builder_;
  tilewright_caffe::Weights weights_;
  std::map<std::string, Entry> by_layer_;
};

}  // namespace tilewright::importers::caffe
