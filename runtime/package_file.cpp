#include "runtime/package_file.hpp"

#include <malloc.h>
#include <zlib.h>

#include <map>
#include <utility>

#include "core/files.hpp"
#include "core/hash.hpp"
#include "ops/json_numbers.hpp"
#include "ops/limits.hpp"
#include "runtime/mapped_file.hpp"
#include "runtime/package_json.hpp"
#include "runtime/requirements.hpp"

namespace tilewright {
namespace {

/// `reference` is a position among the tensors, or a position and another type for the same bytes.
Tensor fetch(const Archive& archive, const Json& reference) {
  const size_t position = reference.is_object() ? reference.at("bytes_of") : reference;
  if (position >= archive.tensors.size()) throw InputError("the package is damaged: a tensor is missing");
  if (!reference.is_object()) return archive.tensors[position];
  const auto owner = std::make_shared<Tensor>(archive.tensors[position]);
  const TensorType type = reference.at("type");
  check_limits(type);
  if (!type.live.empty() || !is_static(type.shape) || type.bytes() != owner->type().bytes())
    throw InputError("the package is damaged: a tensor has the wrong size");
  return {type, std::shared_ptr<std::byte>(owner, owner->bytes().data())};
}

Package read_package(const Json& json, const Archive& archive) {
  check_numbers(json, {"max_kernel_ms", "relative", "per_element", "absolute"});
  const Fetch in_place = [&](const Json& reference) { return fetch(archive, reference); };
  std::map<Json, Tensor> copies;
  const Fetch copy = [&](const Json& reference) {
    if (!copies.contains(reference)) copies.emplace(reference, in_place(reference).clone());
    return copies.at(reference);
  };
  const Fetch& beside_a_device = archive.file || json.contains("other_variants") ? in_place : copy;
  const auto read = [&](const Json& stored) {
    Package variant = variant_from_json(stored, in_place, beside_a_device);
    variant.file = archive.file;
    return variant;
  };
  Package package = read(json);
  for (const Json& other : json.value("other_variants", Json::array()))
    package.other_variants.push_back(read(other));
  return package;
}

constexpr std::string_view kDeflated = "deflated";

/// The plans of several variants would outweigh a small model. The text becomes the last tensor, after its
/// size.
Archive for_a_file(const Package& package) {
  Archive archive = package_to_archive(package);
  if (package.other_variants.empty()) return archive;
  const std::string plan = std::exchange(archive.text, kDeflated);
  uLongf size = compressBound(plan.size());
  std::vector<uint8_t> deflated(size);
  if (compress2(deflated.data(), &size, reinterpret_cast<const Bytef*>(plan.data()), plan.size(),
                Z_BEST_COMPRESSION) != Z_OK)
    throw std::bad_alloc();
  deflated.resize(size);
  archive.tensors.push_back(Tensor::from({}, std::vector<uint64_t>{plan.size()}));
  archive.tensors.push_back(Tensor::from({std::ssize(deflated)}, deflated));
  return archive;
}

Archive inflated(Archive archive) {
  constexpr uint64_t kBestRatio = 1032;
  if (archive.text != kDeflated) return archive;
  if (archive.tensors.size() >= 2 && archive.tensors.end()[-2].type() == TensorType{DType::UInt64, {}}) {
    const std::span<const std::byte> deflated = archive.tensors.back().bytes();
    uLongf size = std::min(archive.tensors.end()[-2].values<uint64_t>()[0], kBestRatio * deflated.size());
    archive.text.resize(size);
    if (uncompress(reinterpret_cast<Bytef*>(archive.text.data()), &size,
                   reinterpret_cast<const Bytef*>(deflated.data()), deflated.size()) == Z_OK)
      return archive;
  }
  throw InputError("the package is damaged: its plan does not unpack");
}

/// What is worked out here, all the package's sessions share. Of several variants, most are never used.
Package ready_for_sessions(Archive archive) {
  archive = inflated(std::move(archive));
  Package package = package_from_archive(archive);
#ifdef __GLIBC__
  // Parsing took ten times the plan's size, which glibc would keep for itself.
  constexpr size_t kLargePlan = 500'000;
  if (archive.text.size() > kLargePlan) malloc_trim(0);
#endif
  for (Buffer& buffer : package.buffers) {
    if (!package.other_variants.empty() || buffer.memory != Memory::Host || !buffer.awaits_recipe()) continue;
    buffer.constant = buffer.recipe->expand(buffer.dtype);
    if (package.file) package.file->release(buffer.recipe->source.values.bytes());
  }
  // The checksum has read all of it.
  if (package.file && (uses_opencl(package) || !package.other_variants.empty()))
    package.file->release(package.file->bytes());
  return package;
}

}  // namespace

Archive package_to_archive(const Package& package) {
  Archive archive;
  // Steps share constants by their address. Variants were compiled apart, so there only the bytes can tell.
  std::map<std::string, size_t> positions;
  const Store store = [&](const Tensor& tensor) -> Json {
    const std::string key =
        package.other_variants.empty()
            ? fmt::format("{} {}", static_cast<const void*>(tensor.bytes().data()), to_string(tensor.type()))
            : hash_of(tensor.bytes());
    const auto [entry, is_new] = positions.try_emplace(key, archive.tensors.size());
    if (is_new) archive.tensors.push_back(tensor);
    if (archive.tensors[entry->second].type() == tensor.type()) return entry->second;
    return {{"bytes_of", entry->second}, {"type", tensor.type()}};
  };
  Json json = variant_to_json(package, store);
  for (const Package& other : package.other_variants)
    json["other_variants"].push_back(variant_to_json(other, store));
  archive.text = to_text(json);
  return archive;
}

Package package_from_archive(const Archive& archive) {
  return read_json(archive.text, "the package is damaged",
                   [&](const Json& json) { return read_package(json, archive); });
}

void save_package(const Package& package, const std::filesystem::path& path) {
  save_archive(for_a_file(package), kPackageFormat, path);
}

Package load_package(const std::filesystem::path& path) {
  return ready_for_sessions(load_archive(path, kPackageFormat));
}

std::string package_to_bytes(const Package& package) {
  return pack_archive(for_a_file(package), kPackageFormat);
}

Package package_from_bytes(std::span<const std::byte> bytes) {
  return ready_for_sessions(unpack_archive(text_of(bytes), kPackageFormat));
}

}  // namespace tilewright
