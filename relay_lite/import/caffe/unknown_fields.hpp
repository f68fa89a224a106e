// Finds the fields of a .prototxt that our schema lacks. Caffe's forks have added hundreds.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace tilewright::importers::caffe {

/// Each is a path such as "convolution_param.pad_type". Those that cannot affect inference are left out.
struct UnknownFields {
  /// Outside any layer.
  std::set<std::string> of_net;
  /// By position among the file's `layer` entries, and among its V1 `layers`.
  std::map<int, std::set<std::string>> of_layers, of_old_layers;
};

/// The text must be one that protobuf's parser has accepted.
UnknownFields find_unknown_fields(std::string_view prototxt);

}  // namespace tilewright::importers::caffe
