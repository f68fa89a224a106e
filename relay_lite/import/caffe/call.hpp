// One Caffe layer as its converter sees it, and the tables of converters.
#pragma once

#include <tilewright_caffe.pb.h>

#include "relay_lite/import/importer.hpp"

namespace tilewright::importers::caffe {

namespace schema = tilewright_caffe;

struct Call {
  GraphBuilder& builder;
  const schema::Layer& layer;
  Terms bottoms;
  /// Gives the layer's learnt blobs, of which there are none if the weights file has no such layer.
  std::function<Terms()> blobs;

  Term operator[](size_t bottom) const;
  /// A learnt blob, which must have as many elements as `shape`. One extent may be -1.
  Term blob(int index, const Shape& shape) const;
};

using Converter = Results(const Call&);
using Operators = std::vector<Operator<Converter>>;

Operators layer_operators();
Operators movement_operators();
Operators detection_operators();

}  // namespace tilewright::importers::caffe
