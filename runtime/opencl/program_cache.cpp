#include "runtime/opencl/program_cache.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"
#include "runtime/cache_folder.hpp"

namespace tilewright::opencl {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".bin";
constexpr uint32_t kDefaultMegabytes = 256;

fs::path entry_name(const std::string& key) { return key + std::string(kExtension); }

/// An entry is this checksum and then the binary.
std::string checksum(const std::string& key, std::string_view binary) {
  Hasher hasher;
  hasher.add(bytes_of(entry_name(key).string()));
  hasher.add(bytes_of(binary));
  return hasher.digest();
}

bool is_entry(const fs::path& file) {
  const std::string key = file.stem().string();
  return file.extension() == kExtension && key.size() == Hasher::kDigits &&
         key.find_first_not_of("0123456789abcdef") == std::string::npos;
}

uintmax_t capacity_bytes() {
  uint32_t megabytes = kDefaultMegabytes;
  if (const char* setting = std::getenv("TILEWRIGHT_CACHE_MB")) {
    const char* const end = setting + std::strlen(setting);
    if (std::from_chars(setting, end, megabytes).ptr != end) megabytes = kDefaultMegabytes;
  }
  return uintmax_t{megabytes} << 20U;
}

}  // namespace

fs::path default_cache_folder(const DeviceProfile& device) {
  // PoCL has a cache of its own, and compiles every kernel a second time when asked for a binary.
  const bool has_its_own = device.platform_name == "Portable Computing Language";
  return has_its_own && std::getenv(kCacheVariable) == nullptr ? fs::path() : user_cache_folder();
}

std::optional<std::string> ProgramCache::find(const std::string& key) const {
  if (!is_enabled()) return std::nullopt;
  const fs::path entry = folder_ / entry_name(key);
  try {
    const std::string contents = read_file(entry);
    if (contents.size() <= Hasher::kDigits) return std::nullopt;
    std::string binary = contents.substr(Hasher::kDigits);
    if (!contents.starts_with(checksum(key, binary))) return std::nullopt;
    // Many file systems keep no access times.
    std::error_code ignored;
    fs::last_write_time(entry, fs::file_time_type::clock::now(), ignored);
    return binary;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

bool ProgramCache::has(const std::string& key) const {
  std::error_code ignored;
  return is_enabled() && fs::exists(folder_ / entry_name(key), ignored);
}

void ProgramCache::store(const std::string& key, const std::string& binary) {
  if (!is_enabled() || binary.empty()) return;
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  try {
    write_file(folder_ / entry_name(key), checksum(key, binary) + binary);
    has_grown_ = true;
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the next start builds the program again.
  }
}

void ProgramCache::trim() const {
  if (!has_grown_) return;
  struct Entry {
    fs::file_time_type used;
    uintmax_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code failure;
  for (fs::directory_iterator file(folder_, failure), end; !failure && file != end; file.increment(failure)) {
    // Another process may be trimming too.
    std::error_code gone;
    if (!is_entry(file->path())) continue;
    const uintmax_t bytes = file->file_size(gone);
    if (!gone) entries.push_back({file->last_write_time(gone), bytes, file->path()});
  }
  std::ranges::sort(entries, std::greater{}, &Entry::used);
  const uintmax_t capacity = capacity_bytes();
  uintmax_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > capacity) fs::remove(entry.path, failure);
  }
}

}  // namespace tilewright::opencl
