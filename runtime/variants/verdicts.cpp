#include "runtime/variants/verdicts.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/files.hpp"
#include "core/hash.hpp"
#include "runtime/cache_folder.hpp"
#include "runtime/host.hpp"

namespace tilewright {
namespace {

/// A file's first line, by Outcome. The reason follows it.
constexpr std::array<std::string_view, 4> kWords = {"unknown\n", "passed\n", "failed\n", "running\n"};
constexpr size_t kLongestFile = 4096;

std::string key_of(const Package& variant, const std::optional<DeviceProfile>& device) {
  Hasher hasher;
  const auto add = [&](const std::string& text) { hasher.add(bytes_of(text + '\n')); };
  add(device ? device->platform_name + device->device_name + device->device_version + device->driver_version
             : host_processor());
  add(variant.variant_name);
  for (const Program& program : variant.programs) add(program.source);
  hasher.add(variant.native_library);
  if (variant.self_test) {
    for (const auto& [name, output] : variant.self_test->outputs) hasher.add(output.expected.bytes());
  }
  return hasher.digest();
}

}  // namespace

// A running test holds a shared lock on the file, which the system drops when the process dies.
Verdict::Verdict(const Package& variant, const std::optional<DeviceProfile>& device,
                 const SessionOptions& options) {
  const std::filesystem::path cache = options.cache_folder.value_or(user_cache_folder());
  if (cache.empty()) return;
  const std::filesystem::path folder = cache / "self-tests";
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  descriptor_ = open((folder / key_of(variant, device)).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0) return;
  const bool is_alone = flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
  std::string text(kLongestFile, '\0');
  text.resize(std::max<ssize_t>(pread(descriptor_, text.data(), text.size(), 0), 0));
  flock(descriptor_, LOCK_UN);
  for (const Outcome outcome : {Passed, Failed, NeverReturned}) {
    if (!text.starts_with(kWords[outcome]) || (outcome == NeverReturned && !is_alone)) continue;
    earlier_ = outcome;
    reason_ = text.substr(kWords[outcome].size());
  }
}

Verdict::~Verdict() {
  if (is_running_) write(Unknown);
  if (descriptor_ >= 0) close(descriptor_);
}

void Verdict::begin() {
  if (descriptor_ >= 0) flock(descriptor_, LOCK_SH);
  is_running_ = true;
  write(NeverReturned);
}

void Verdict::end(Outcome outcome, const std::string& reason) {
  is_running_ = false;
  write(outcome, reason);
}

void Verdict::write(Outcome outcome, const std::string& reason) const {
  if (descriptor_ < 0) return;
  const std::string text = std::string(kWords[outcome]) + reason;
  // A driver may take the whole phone down, so the file must reach the disk.
  if (pwrite(descriptor_, text.data(), text.size(), 0) == std::ssize(text) &&
      ftruncate(descriptor_, std::ssize(text)) == 0)
    fdatasync(descriptor_);
}

}  // namespace tilewright
