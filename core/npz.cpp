#include "core/npz.hpp"

#include <zip.h>

#include <list>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/npy.hpp"

namespace tilewright {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

constexpr std::string_view kSuffix = ".npy";
/// Deflate shrinks nothing further than this, so entries that claim more are damaged, or overlap.
constexpr uint64_t kMaxCompression = 1032;
constexpr size_t kFirstRead = size_t{64} << 10;

/// An archive over `source`, which the caller keeps as well.
Archive open_archive(const Source& source, int flags) {
  if (!source) throw std::bad_alloc();
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (!archive) throw InputError("it is a truncated or damaged .npz file");
  zip_source_keep(source.get());
  return archive;
}

std::string read_entry(zip_t* archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, entry.index, 0),
                                                                zip_fclose);
  if (!file) throw InputError("it cannot be unpacked: {}", zip_strerror(archive));
  // The stated size may be false, so memory is taken only as the data comes.
  std::string contents;
  bool is_whole = true;
  while (is_whole && contents.size() < entry.size) {
    const size_t done = contents.size();
    contents.resize(std::min<uint64_t>(entry.size, std::max(4 * done, kFirstRead)));
    is_whole = zip_fread(file.get(), &contents[done], contents.size() - done) == contents.size() - done;
  }
  // The checksum is compared by the read that meets the end.
  if (char past_end = 0; !is_whole || zip_fread(file.get(), &past_end, 1) != 0)
    throw InputError("it is damaged: {}", zip_file_strerror(file.get()));
  return contents;
}

TensorMap parse_npz(std::string_view contents) {
  if (contents.starts_with(kNpyMagic)) return {{kUnnamedArray, parse_npy(contents)}};
  if (!contents.starts_with("PK")) throw InputError("expected a .npz or .npy file, as NumPy saves them");
  const Source source(zip_source_buffer_create(contents.data(), contents.size(), 0, nullptr),
                      zip_source_free);
  const Archive archive = open_archive(source, ZIP_RDONLY);
  TensorMap tensors;
  uint64_t room = kMaxCompression * contents.size();
  for (int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), index, 0, &entry) != 0) throw InputError("it is a damaged .npz file");
    std::string name = entry.name;
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    try {
      if (entry.size > room) throw InputError("its size is damaged");
      room -= entry.size;
      if (!tensors.emplace(name, parse_npy(read_entry(archive.get(), entry))).second)
        throw InputError("it is there twice");
    } catch (const InputError& error) {
      throw InputError("array \"{}\": {}", name, error.what());
    }
  }
  return tensors;
}

}  // namespace

TensorMap read_npz(const std::filesystem::path& path) {
  const std::string contents = read_file(path);
  try {
    return parse_npz(contents);
  } catch (const InputError& error) {
    throw InputError("cannot read {}: {}", path.string(), error.what());
  }
}

void write_npz(const std::filesystem::path& path, const TensorMap& tensors) {
  if (tensors.empty()) {  // libzip writes nothing for an empty archive, and NumPy wants its closing record.
    write_file(path, "PK\5\6" + std::string(18, '\0'));
    return;
  }
  const Source packed(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  Archive archive = open_archive(packed, ZIP_TRUNCATE);
  const auto require = [&](bool succeeded) {
    if (!succeeded) throw InputError("cannot write {}: {}", path.string(), zip_strerror(archive.get()));
  };
  std::list<std::string> arrays;
  for (const auto& [name, tensor] : tensors) {
    const std::string& array = arrays.emplace_back(to_npy(tensor));
    Source source(zip_source_buffer(archive.get(), array.data(), array.size(), 0), zip_source_free);
    const int64_t index =
        zip_file_add(archive.get(), (name + std::string(kSuffix)).c_str(), source.get(), ZIP_FL_ENC_GUESS);
    require(index >= 0);
    std::ignore = source.release();  // The archive has taken it.
    require(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
  }
  require(zip_close(archive.get()) == 0);
  std::ignore = archive.release();

  AtomicFile file(path);
  std::vector<std::byte> chunk(size_t{1} << 16);
  int64_t count = zip_source_open(packed.get());
  while (count >= 0 && (count = zip_source_read(packed.get(), chunk.data(), chunk.size())) > 0)
    file.write(std::span(chunk).first(count));
  if (count < 0) throw InternalError("cannot read back the archive for {}", path.string());
  file.commit();
}

}  // namespace tilewright
