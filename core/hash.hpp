// Checksums and content keys (XXH3, 128 bits). They detect damage, and are no defence against forgery.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

namespace tilewright {

class Hasher {
 public:
  /// The length of a digest.
  static constexpr size_t kDigits = 32;

  Hasher();
  ~Hasher();
  void add(std::span<const std::byte> bytes);
  /// The hash of all that was added, in hexadecimal.
  std::string digest() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

std::string hash_of(std::span<const std::byte> bytes);

}  // namespace tilewright
