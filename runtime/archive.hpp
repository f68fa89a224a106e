// The container under packages, reproducers and messages: a text and some tensors, versioned and checksummed.
//
// Little-endian 64-bit words: an 8-byte signature, the version, the total size, the text's size, the text,
// the number of tensors, and for each its dtype, rank, extents and elements. The elements start on multiples
// of 64 bytes, so that they are used where they lie. The last 32 bytes are the hash of all the others.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.hpp"

namespace tilewright {

struct ArchiveFormat {
  /// Eight bytes.
  std::string_view signature;
  /// What this release writes. It reads all from 1 up to that.
  uint64_t version = 1;
  /// For messages, such as "package".
  std::string_view name;
};

struct Archive {
  std::string text;
  std::vector<Tensor> tensors;
};

std::string pack_archive(const Archive& archive, const ArchiveFormat& format);

/// Replaces the file atomically.
void save_archive(const Archive& archive, const ArchiveFormat& format, const std::filesystem::path& path);

/// Anything foreign, newer, truncated or altered is an InputError. The tensors share one copy of `bytes`.
Archive unpack_archive(std::string_view bytes, const ArchiveFormat& format);

Archive load_archive(const std::filesystem::path& path, const ArchiveFormat& format);

/// Whether the file can be read, and starts with the format's signature.
bool has_signature(const std::filesystem::path& path, const ArchiveFormat& format);

}  // namespace tilewright
