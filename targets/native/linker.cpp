#include "targets/native/linker.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "core/error.hpp"
#include "core/files.hpp"

namespace tilewright::targets {
namespace {

void run(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ);
      error != 0) {
    throw DeviceError("cannot run {}, which links CPU kernels (it comes with lld): {}", command[0],
                      std::generic_category().message(error));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) throw DeviceError("{} failed to link the CPU kernels", command[0]);
}

}  // namespace

Linker::~Linker() {
  std::error_code ignored;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
}

std::filesystem::path Linker::add(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (folder_.empty()) {
    std::string pattern = std::filesystem::temp_directory_path() / "tilewright-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr)
      throw DeviceError("cannot create {}: {}", pattern, std::generic_category().message(errno));
    folder_ = pattern;
  }
  objects_.push_back(folder_ / (name + ".o"));
  return objects_.back();
}

std::vector<std::byte> Linker::link() const {
  if (objects_.empty()) return {};
  const std::string library = folder_ / "kernels.so";
  std::vector<std::string> command = objects_;
  // Threads add their objects in any order, and a package should come out the same each time.
  std::ranges::sort(command);
  command.insert(command.begin(),
                 {"ld.lld", "-shared", "--strip-all", "-z", "max-page-size=65536", "-o", library});
  run(command);
  const std::string contents = read_file(library);
  return {bytes_of(contents).begin(), bytes_of(contents).end()};
}

}  // namespace tilewright::targets
