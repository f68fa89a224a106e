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
  if (!place.dense) return bare(place.index.lane(lane));
  return bare(lane == 0 ? place.index.text : operation(place.index.text, "+", std::to_string(lane)));
}

/// A pointer to the first lane.
std::string first_address(const Place& place) {
  if (place.constant.value_or(0) < 0)
    return operation(place.array.name, "-", std::to_string(-*place.constant));
  return place.constant == 0 ? place.array.name : operation(place.array.name, "+", place.index.text);
}

std::string subscripted(const Array& array, const std::string& index) {
  return array.is_single ? array.name : fmt::format("{}[{}]", array.name, index);
}

std::string element(const Place& place, int lane) {
  const Array& array = place.array;
  if (array.lanes == 1) return subscripted(array, lane_index(place, lane));
  const int64_t index = *place.constant + lane;
  return fmt::format("{}.s{:x}", subscripted(array, std::to_string(index / array.lanes)),
                     index % array.lanes);
}

/// The whole vector as something that can be read and assigned, where there is such a thing.
std::optional<std::string> vector_element(Source& source, const Place& place) {
  const Array& array = place.array;
  if (!place.aligned || !is_vector_width(place.lanes) || converts_half(source, array)) return std::nullopt;
  if (array.space == Space::Private) {
    if (array.lanes != place.lanes) return std::nullopt;
    return subscripted(array, std::to_string(*place.constant / place.lanes));
  }
  return fmt::format("*({} {}{}*){}", array.space == Space::Local ? "__local" : "__global",
                     array.writable ? "" : "const ", source.type_name(array.type.with_lanes(place.lanes)),
                     first_address(place));
}

bool is_one_access(const Place& place) {
  return place.dense && place.array.space != Space::Private && is_vector_width(place.lanes);
}

/// NVIDIA's driver moves the halves of `vloada_half4` and its kin one by one, so there they go as a vector of
/// bits.
bool moves_halves_as_bits(const Source& source, const Place& place) {
  return converts_half(source, place.array) && place.aligned && place.array.space == Space::Global &&
         !source.keeps_loops();
}

std::string define_halves_load(Source& source, int lanes) {
  source.require(fmt::format(R"(float{0} load_half{0}(__global const half* from) {{
#ifdef __NV_CL_C_VERSION
  const ushort{0} bits = *(__global const ushort{0}*)from;
  return vload_half{0}(0, (const half*)&bits);
#else
  return vloada_half{0}(0, from);
#endif
}})",
                             lanes));
  return fmt::format("load_half{}", lanes);
}

std::string define_halves_store(Source& source, int lanes) {
  source.require(fmt::format(R"(void store_half{0}(float{0} value, __global half* to) {{
#ifdef __NV_CL_C_VERSION
  ushort{0} bits;
  vstore_half{0}(value, 0, (half*)&bits);
  *(__global ushort{0}*)to = bits;
#else
  vstorea_half{0}(value, 0, to);
#endif
}})",
                             lanes));
  return fmt::format("store_half{}", lanes);
}

const char* image_suffix(const Source& source, const Array& array) {
  return array.type.bits() == 16 && source.half_arithmetic() ? "h" : "f";
}

std::string coordinates(const Place& place, int lane) {
  return fmt::format("(int2)({}, {})", bare(place.texel.lane(lane)), bare(place.row.lane(lane)));
}

/// Without a sampler, Mesa's Adreno compiler keeps the coordinates as integers and halves as halves.
std::string read_texel(Source& source, const Place& place, int lane) {
  if (place.may_miss) {
    source.require(
        "__constant sampler_t bordered = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | "
        "CLK_FILTER_NEAREST;");
  }
  return fmt::format("read_image{}({}, {}{})", image_suffix(source, place.array), place.array.name,
                     place.may_miss ? "bordered, " : "", coordinates(place, lane));
}

}  // namespace

std::string read_lane(Source& source, const Place& place, int lane) {
  if (place.array.space == Space::Image) {
    if (place.constant) return fmt::format("{}.s{}", read_texel(source, place, lane), *place.constant + lane);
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
    return fmt::format("vstore_half({}, {}, {});", bare(value), lane_index(place, lane), place.array.name);
  return assignment(element(place, lane), value);
}

std::optional<std::string> read_whole(Source& source, const Place& place) {
  const Array& array = place.array;
  if (array.space == Space::Image)
    return place.aligned ? std::optional(read_texel(source, place, 0)) : std::nullopt;
  if (place.lanes == 1) return read_lane(source, place, 0);
  if (auto whole = vector_element(source, place)) return whole;
  if (!is_one_access(place)) return std::nullopt;
  if (moves_halves_as_bits(source, place))
    return fmt::format("{}({})", define_halves_load(source, place.lanes), bare(first_address(place)));
  const char* function = !converts_half(source, array) ? "vload"
                         : place.aligned               ? "vloada_half"
                                                       : "vload_half";
  return fmt::format("{}{}(0, {})", function, place.lanes, bare(first_address(place)));
}

Term read(Source& source, const Place& place) {
  const Array& array = place.array;
  Term term{array.type.with_lanes(place.lanes)};
  if (const auto whole = read_whole(source, place)) {
    if (array.space == Space::Private || place.lanes == 1) return {term.type, *whole};
    return array.writable ? source.declare(term.type, *whole) : source.declare_once(term.type, *whole);
  }
  for (int lane = 0; lane < place.lanes; ++lane) term.lanes.push_back(read_lane(source, place, lane));
  return place.lanes == 1 ? Term{term.type, term.lanes[0]} : term;
}

void write(Source& source, const Place& place, const Term& value) {
  const Array& array = place.array;
  if (array.space == Space::Image && place.aligned) {
    std::string texel = bare(source.whole(value));
    // An image of halves may round floats toward zero.
    if (converts_half(source, array)) {
      source.require(
          "float4 nearest_halves(float4 v) { ushort4 h; vstore_half4(v, 0, (half*)&h); return vload_half4(0, "
          "(half*)&h); }");
      texel = fmt::format("nearest_halves({})", texel);
    }
    source.line(fmt::format("write_image{}({}, {}, {});", image_suffix(source, array), array.name,
                            coordinates(place, 0), texel));
    return;
  }
  if (place.lanes > 1 && array.space != Space::Image) {
    if (const auto whole = vector_element(source, place)) {
      source.line(assignment(*whole, source.whole(value)));
      return;
    }
    if (is_one_access(place) && moves_halves_as_bits(source, place)) {
      source.line(fmt::format("{}({}, {});", define_halves_store(source, place.lanes),
                              bare(source.whole(value)), bare(first_address(place))));
      return;
    }
    if (is_one_access(place)) {
      const char* function = !converts_half(source, array) ? "vstore"
                             : place.aligned               ? "vstorea_half"
                                                           : "vstore_half";
      source.line(fmt::format("{}{}({}, 0, {});", function, place.lanes, bare(source.whole(value)),
                              bare(first_address(place))));
      return;
    }
  }
  const Term held = place.lanes > 1 ? source.hold(value) : value;
  for (int lane = 0; lane < place.lanes; ++lane)
    source.line(write_lane(source, place, lane, held.lane(lane)));
}

}  // namespace tilewright::targets
