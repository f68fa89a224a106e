// Packages as .twp files and as bytes. Whatever cannot be read or written is an InputError.
//
// A stored package leaves out its kernel steps' graphs, which would hold the weights a second time. It holds
// code, and its checksum detects damage alone: load only packages that you would run as programs.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "runtime/archive.hpp"
#include "runtime/package.hpp"

namespace tilewright {

/// Version 2 adds launches' scalars, the primitives of quantisation, live sizes, loops, states, entry points,
/// recipes, variants and self-tests.
inline constexpr ArchiveFormat kPackageFormat{"TWPACKG\n", 2, "package"};

/// Replaces the file atomically.
void save_package(const Package& package, const std::filesystem::path& path);
/// Maps the file, which must not be written to while the package or a session of it lives.
Package load_package(const std::filesystem::path& path);

/// What save_package writes.
std::string package_to_bytes(const Package& package);
/// Copies what it needs, so `bytes` may go afterwards.
Package package_from_bytes(std::span<const std::byte> bytes);

/// The plan as text, with the weights and the native code apart, for those who send each tensor only once.
Archive package_to_archive(const Package& package);
Package package_from_archive(const Archive& archive);

}  // namespace tilewright
