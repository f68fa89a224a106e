#include "core/npz.hpp"

#include <gmock/gmock.h>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/metrics.hpp"
#include "core/npy.hpp"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Npz : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  const std::filesystem::path folder = testing::TempDir() + "npz" + std::to_string(getpid());
  const std::filesystem::path path = folder / "arrays.npz";
};

std::string npy(const std::string& header, const std::string& data) {
  return std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(header.size()) + '\0' + header + data;
}

TEST_F(Npz, KeepsEveryDtypeAndName) {
  TensorMap tensors = {{"scope/größe:0", Tensor::filled({DType::Float32, {}}, 2.5)},
                       {"empty", Tensor({DType::Int64, {0, 3}})}};
  for (int index = 0; index <= static_cast<int>(DType::Float64); ++index)
    tensors[std::to_string(index)] = Tensor::from<int32_t>({1, 3}, {0, 1, 9}).cast(static_cast<DType>(index));
  write_npz(path, tensors);
  const TensorMap found = read_npz(path);
  EXPECT_EQ(found.size(), tensors.size());
  for (const auto& [name, tensor] : tensors) EXPECT_EQ(compare(found.at(name), tensor).error, 0) << name;
  write_npz(path, {});
  EXPECT_TRUE(read_npz(path).empty());
}

TEST_F(Npz, ReadsBigEndianFortranOrder) {
  write_file(path, npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }",
                       {0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0}));
  EXPECT_THAT(read_npz(path).at(kUnnamedArray).to_integers(), ElementsAre(1, 2, 3, 4, 5, 256));
}

TEST(Tensor, AnyByteButZeroCastsAsTrue) {
  Tensor flags({DType::Bool, {2}});
  flags.bytes()[1] = std::byte{0xFE};
  EXPECT_THAT(flags.to_integers(), ElementsAre(0, 1));
}

TEST_F(Npz, SaysWhatIsWrong) {
  const auto refuses = [&](const std::string& contents, const char* words) {
    write_file(path, contents);
    EXPECT_THAT([&] { read_npz(path); }, ThrowsMessage<InputError>(HasSubstr(words)));
  };
  write_npz(path, {{"x", Tensor({DType::Float32, {100}})}});
  std::string whole = read_file(path);
  refuses(whole.substr(0, 300), "truncated");
  whole[300] ^= 1;
  refuses(whole, "damaged");
  // The central directory's entry claims about a thousand times the file's size, and then more than that.
  whole[300] ^= 1;
  const size_t stated_size = whole.find("PK\1\2") + 24;
  refuses(whole.replace(stated_size, 4, {0, 0, 8, 0}), "it is damaged");
  refuses(whole.replace(stated_size, 4, {0, 0, 0, 8}), "its size is damaged");
  refuses("1,2,3\n", "expected a .npz or .npy file");
  refuses(npy("{'descr': '|O', 'fortran_order': False, 'shape': (), }", ""), "\"|O\"");
  refuses(npy("{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999,), }", ""), "truncated");
  refuses(npy("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,), }", ""), "shape");
}

TEST_F(Npz, ReplacingAFileKeepsItsModeAndItsLinks) {
  write_file(path, "old");
  permissions(path, std::filesystem::perms::owner_all);
  create_symlink(path, folder / "link");
  write_file(folder / "link", "new");
  EXPECT_EQ(read_file(path), "new");
  EXPECT_EQ(status(path).permissions(), std::filesystem::perms::owner_all);
}

TEST_F(Npz, AnUnfinishedWriteLeavesTheOldFile) {
  write_file(path, "old");
  AtomicFile(path).write(bytes_of("new"));
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

}  // namespace
}  // namespace tilewright
