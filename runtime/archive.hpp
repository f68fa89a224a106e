// The container under packages, reproducers and messages: a text and some tensors, versioned and checksummed.
//
// Little-endian 64-bit words: an 8-byte signature, the version, the total size, the text's size, the text,
// the number of tensors, and for each its dtype, rank, extents and elements. The elements start on multiples
// of 64 bytes, so that they are used where they lie. The last 32 bytes are the hash of all the others.
#pragma once

#include <filesystem>
#include <functional>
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

class MappedFile;

struct Archive {
  std::string text;
  std::vector<Tensor> tensors;
  /// Where the tensors lie, if it was loaded.
  std::shared_ptr<const MappedFile> file;
};

using ByteSink = std::function<void(std::span<const std::byte>)>;

/// Hands the archive to `sink` piece by piece, with no copy of its tensors. That makes `packed_size` bytes.
void write_archive(const Archive& archive, const ArchiveFormat& format, const ByteSink& sink);
uint64_t packed_size(const Archive& archive, const ArchiveFormat& format);

std::string pack_archive(const Archive& archive, const ArchiveFormat& format);

/// Replaces the file atomically.
void save_archive(const Archive& archive, const ArchiveFormat& format, const std::filesystem::path& path);

/// Anything foreign, newer, truncated or altered is an InputError. The tensors share one copy of `bytes`.
Archive unpack_archive(std::string_view bytes, const ArchiveFormat& format);

/// The same with no copy: the tensors lie in `memory`, which starts on a multiple of 64 bytes.
Archive unpack_in_place(const std::shared_ptr<std::byte>& memory, size_t size, const ArchiveFormat& format);

/// Maps the file.
Archive load_archive(const std::filesystem::path& path, const ArchiveFormat& format);

/// Whether the file can be read, and starts with the format's signature.
bool has_signature(const std::filesystem::path& path, const ArchiveFormat& format);

}  // namespace tilewright
