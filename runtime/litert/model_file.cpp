#include "runtime/litert/model_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/hash.hpp"

namespace tilewright::litert {
namespace {

/// With another model, those bytes may not all exist. Sent through a pipe, they give an error and not a
/// crash.
bool is_at(const TfliteOrigin& origin, const std::byte* start) {
  constexpr int64_t kPiece = 65536;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    throw DeviceError("the process has no file descriptors left");
  Hasher hasher;
  std::vector<std::byte> piece(kPiece);
  int64_t done = 0;
  while (done < origin.bytes) {
    const ssize_t sent = write(ends[1], start + done, std::min(kPiece, origin.bytes - done));
    if (sent <= 0 || read(ends[0], piece.data(), sent) != sent) break;
    hasher.add(std::span(piece).first(sent));
    done += sent;
  }
  for (const int end : ends) close(end);
  return done == origin.bytes && hasher.digest() == origin.hash;
}

}  // namespace

const std::byte* find_file(const Context& context, const TfliteOrigin& origin) {
  const auto exists = [&](int64_t index) { return static_cast<size_t>(index) < context.tensor_count; };
  if (!exists(origin.anchor) ||
      !std::ranges::all_of(origin.tensors, [&](const auto& port) { return exists(port.second); }))
    return nullptr;
  const TensorRecord& anchor = context.tensors[origin.anchor];
  const void* const place = origin.anchor_is_name ? static_cast<const void*>(anchor.name) : anchor.data;
  if (place == nullptr) return nullptr;
  const std::byte* const start = static_cast<const std::byte*>(place) - origin.anchor_offset;
  return is_at(origin, start) ? start : nullptr;
}

bool lies_in_file(const Context& context, const TfliteOrigin& origin, const std::byte* start) {
  const auto is_inside = [&](const void* place) {
    return reinterpret_cast<uintptr_t>(place) - reinterpret_cast<uintptr_t>(start) <
           static_cast<uintptr_t>(origin.bytes);
  };
  const auto points_inside = [&](const TensorRecord& tensor) {
    return is_inside(tensor.name) || is_inside(tensor.data);
  };
  return start != nullptr &&
         std::ranges::any_of(std::span(context.tensors, context.tensor_count), points_inside) &&
         is_at(origin, start);
}

}  // namespace tilewright::litert
