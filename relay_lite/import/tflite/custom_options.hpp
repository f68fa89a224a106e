// The options of a custom operator that keeps them in a FlexBuffer map.
#pragma once

#include "relay_lite/import/tflite/call.hpp"

namespace tilewright::importers::tflite {

/// A missing option with no default is an InputError.
class CustomOptions {
 public:
  /// Notes each option that is not among `known`.
  CustomOptions(const Call& call, std::initializer_list<std::string_view> known);

  double number(const char* key, std::optional<double> otherwise = {}) const;
  /// A whole number from `lowest` up.
  int64_t count(const char* key, std::optional<double> otherwise = {}, int64_t lowest = 1) const;
  Integers integers(const char* key) const;

 private:
  /// A copy, since the model's bytes may be unaligned.
  std::vector<uint8_t> bytes_;
};

}  // namespace tilewright::importers::tflite
