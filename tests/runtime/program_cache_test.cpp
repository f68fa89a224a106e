#include "runtime/opencl/program_cache.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include "core/files.hpp"
#include "core/hash.hpp"

namespace tilewright::opencl {
namespace {

namespace fs = std::filesystem;

TEST(ProgramCache, EvictsWhatWasUsedLongestAgoAndNothingForeign) {
  const fs::path folder = fs::path(testing::TempDir()) / ("evicted" + std::to_string(getpid()));
  const auto key = [](int number) { return hash_of(bytes_of(std::to_string(number))); };
  const std::string binary(400 << 10, 'x');
  ProgramCache cache(folder);
  for (int number = 0; number < 4; ++number) {
    cache.store(key(number), binary);
    fs::last_write_time(folder / (key(number) + ".bin"),
                        fs::file_time_type::clock::now() - std::chrono::hours(10 - number));
  }
  write_file(folder / "weights.bin", binary + binary + binary);
  EXPECT_EQ(cache.find(key(0)), binary);

  setenv("TILEWRIGHT_CACHE_MB", "1", 1);
  cache.trim();
  unsetenv("TILEWRIGHT_CACHE_MB");
  for (const int kept : {0, 3}) EXPECT_TRUE(cache.find(key(kept)));
  for (const int evicted : {1, 2}) EXPECT_FALSE(cache.find(key(evicted)));
  EXPECT_TRUE(exists(folder / "weights.bin"));
  fs::remove_all(folder);
}

}  // namespace
}  // namespace tilewright::opencl
