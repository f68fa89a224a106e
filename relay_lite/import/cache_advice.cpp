#include "relay_lite/import/cache_advice.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace tilewright::importers {
namespace {

constexpr int kLongestPrompt = 512, kLongestPast = 1024;

/// One sequence, with `range` for each open extent after the batch. A cache's last extent is the size of a
/// head, which only the user knows.
std::string shape_flag(const std::string& name, const Shape& shape, const std::string& range) {
  std::vector<std::string> extents;
  for (const int64_t extent : shape)
    extents.push_back(extent != kDynamic ? std::to_string(extent) : extents.empty() ? "1" : range);
  if (shape.size() >= 4 && shape.back() == kDynamic && name.starts_with("'past"))
    extents.back() = "HEAD_SIZE";
  return fmt::format(" --shape {}={}", name, fmt::join(extents, "x"));
}

}  // namespace

std::string cache_advice(const std::vector<DeclaredInput>& inputs) {
  const auto is_past = [](const DeclaredInput& input) {
    return input.name.starts_with("past") && input.shape && input.shape->size() >= 4;
  };
  const auto past = std::ranges::find_if(inputs, is_past);
  if (past == inputs.end()) return {};
  std::string flags = past->name.starts_with("past_key_values.") ? "--state 'past_key_values.*=present.*'"
                                                                 : "--state 'past*=present*'";
  if (!is_static(*past->shape))
    flags += shape_flag("'past*'", *past->shape, fmt::format("0..{}", kLongestPast));
  for (const DeclaredInput& input : inputs) {
    if (is_past(input) || !input.shape || is_static(*input.shape)) continue;
    const bool spans_past = input.name.find("mask") != std::string::npos;
    flags += shape_flag(input.name, *input.shape,
                        fmt::format("1..{}", spans_past ? kLongestPast : kLongestPrompt));
  }
  return fmt::format("\"{}\" looks like a cache. To keep it on the device, give {}", past->name, flags);
}

}  // namespace tilewright::importers
