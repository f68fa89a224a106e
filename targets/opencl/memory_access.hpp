// Loads and stores in OpenCL C, for each kind of memory.
#pragma once

#include "targets/opencl/source.hpp"

namespace tilewright::targets {

enum class Space { Global, Local, Private, Image };

struct Array {
  std::string name;
  Space space = Space::Global;
  Halide::Type type;
  bool writable = true;
  /// Private memory is declared as an array of vectors of this many lanes.
  int lanes = 1;
  /// If there is only one of them, it is a plain variable.
  bool is_single = false;
};

/// Where a load or store goes, with its index already printed.
struct Place {
  const Array& array;
  int lanes = 1;
  /// True if the lanes are neighbours: `index` is then the first one's, and otherwise has one for each.
  bool dense = false;
  /// True if they also start on a multiple of their number.
  bool aligned = false;
  /// In an image, the lane within the texel.
  Term index;
  /// In an image; `aligned` then means one whole texel.
  Term texel, row;
  /// The first lane's index, if it is a constant and the lanes are dense.
  std::optional<int64_t> constant;
  /// Whether a read of an image may fall on its border of zeros.
  bool may_miss = false;
};

/// The expression for all the lanes, where one access reads them.
std::optional<std::string> read_whole(Source& source, const Place& place);
Term read(Source& source, const Place& place);
void write(Source& source, const Place& place, const Term& value);

/// One lane alone, as an expression or as a statement.
std::string read_lane(Source& source, const Place& place, int lane);
std::string write_lane(Source& source, const Place& place, int lane, const std::string& value);

}  // namespace tilewright::targets
