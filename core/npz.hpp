// NumPy's files. Every failure is an InputError that names the file.
#pragma once

#include <filesystem>

#include "core/tensor.hpp"

namespace tilewright {

/// Reads what numpy.savez or savez_compressed wrote, in either byte order and either memory order. A .npy
/// file gives one array, under the name that savez gives an unnamed one.
TensorMap read_npz(const std::filesystem::path& path);

/// That name.
inline constexpr const char* kUnnamedArray = "arr_0";

/// Replaces the file atomically.
void write_npz(const std::filesystem::path& path, const TensorMap& tensors);

}  // namespace tilewright
