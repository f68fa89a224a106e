#include "targets/opencl/memory_access.hpp"

#include <fmt/core.h>

#include "core/error.hpp"

namespace tilewright::targets {
namespace {

/// Halves that are converted as they are loaded and stored.
bool converts_half(const Source& source, const Array& array) {
  return array.type == Halide::Float(16) && !source.half_arithmetic() && array.space != Space::Private;
}

std::string lane_index(const Place& place, int lane) {
  if (place.constant) return std::to_string(*place.constant + lane);
  if (!place.dense) return place.index.lane(lane);
  return lane == 0 ? place.index.text : fmt::format("({} + {})", place.index.text, lane);
}

std::string element(const Place& place, int lane) {
  const Array& array = place.array;
  if (array.lanes == 1) return fmt::format("{}[{}]", array.name, lane_index(place, lane));
  const int64_t index = *place.constant + lane;
  return fmt::format("{}[{}].s{:x}", array.name, index / array.lanes, index % array.lanes);
}

/// The whole vector as something that can be read and assigned, where there is such a thing.
std::optional<std::string> vector_element(Source& source, const Place& place) {
  const Array& array = place.array;
  if (!place.aligned || !is_vector_width(place.lanes) || converts_half(source, array)) return std::nullopt;
  if (array.space == Space::Private) {
    if (array.lanes != place.lanes) return std::nullopt;
    return fmt::format("{}[{}]", array.name, *place.constant / place.lanes);
  }
  return fmt::format("(*({} {}{}*)({} + {}))", array.space == Space::Local ? "__local" : "__global",
                     array.writable ? "" : "const ", source.type_name(array.type.with_lanes(place.lanes)),
                     array.name, place.index.text);
}

bool is_one_access(const Place& place) {
  return place.dense && place.array.space != Space::Private && is_vector_width(place.lanes);
}

const char* image_suffix(const Source& source, const Array& array) {
  return array.type.bits() == 16 && source.half_arithmetic() ? "h" : "f";
}

std::string read_texel(Source& source, const Place& place, int lane) {
  source.require(
      "__constant sampler_t texels = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;");
  return fmt::format("read_image{}({}, texels, (int2)({}, {}))", image_suffix(source, place.array),
                     place.array.name, place.texel.lane(lane), place.row.lane(lane));
}

}  // namespace

std::string read_lane(Source& source, const Place& place, int lane) {
  if (place.array.space == Space::Image) {
    const std::string type = source.type_name(place.array.type);
    source.require(fmt::format(
        "{0} {0}_lane({0}4 v, int i) {{ return (i & 2) ? ((i & 1) ? v.w : v.z) : ((i & 1) ? v.y : v.x); }}",
        type));
    return fmt::format("{}_lane({}, {})", type, read_texel(source, place, lane),
                       place.aligned ? std::to_string(lane) : place.index.lane(lane));
  }
  if (converts_half(source, place.array))
    return fmt::format("vload_half({}, {})", lane_index(place, lane), place.array.name);
  return element(place, lane);
}

std::string write_lane(Source& source, const Place& place, int lane, const std::string& value) {
  if (place.array.space == Space::Image) throw InternalError("an image is written by less than a texel");
  if (converts_half(source, place.array))
    return fmt::format("vstore_half({}, {}, {});", value, lane_index(place, lane), place.array.name);
  return fmt::format("{} = {};", element(place, lane), value);
}

Term read(Source& source, const Place& place) {
  const Array& array = place.array;
  const Halide::Type type = array.type.with_lanes(place.lanes);
  if (place.lanes == 1) return {type, read_lane(source, place, 0)};
  if (array.space == Space::Image) {
    if (place.aligned) return source.declare(type, read_texel(source, place, 0));
  } else if (const auto whole = vector_element(source, place)) {
    return array.space == Space::Private ? Term{type, *whole} : source.declare(type, *whole);
  } else if (is_one_access(place)) {
    const char* function = !converts_half(source, array) ? "vload"
                           : place.aligned               ? "vloada_half"
                                                         : "vload_half";
    return source.declare(
        type, fmt::format("{}{}(0, {} + {})", function, place.lanes, array.name, place.index.text));
  }
  Term term{type};
  for (int lane = 0; lane < place.lanes; ++lane) term.lanes.push_back(read_lane(source, place, lane));
  return term;
}

void write(Source& source, const Place& place, const Term& value) {
  const Array& array = place.array;
  if (array.space == Space::Image && place.aligned) {
    source.line(fmt::format("write_image{}({}, (int2)({}, {}), {});", image_suffix(source, array), array.name,
                            place.texel.lane(0), place.row.lane(0), source.whole(value)));
    return;
  }
  if (place.lanes > 1 && array.space != Space::Image) {
    if (const auto whole = vector_element(source, place)) {
      source.line(fmt::format("{} = {};", *whole, source.whole(value)));
      return;
    }
    if (is_one_access(place)) {
      const char* function = !converts_half(source, array) ? "vstore"
                             : place.aligned               ? "vstorea_half"
                                                           : "vstore_half";
      source.line(fmt::format("{}{}({}, 0, {} + {});", function, place.lanes, source.whole(value), array.name,
                              place.index.text));
      return;
    }
  }
  const Term held = place.lanes > 1 ? source.hold(value) : value;
  for (int lane = 0; lane < place.lanes; ++lane)
    source.line(write_lane(source, place, lane, held.lane(lane)));
}

}  // namespace tilewright::targets
