#include "runtime/archive.hpp"

#include <cstring>

#include "core/files.hpp"
#include "core/hash.hpp"
#include "ops/limits.hpp"
#include "runtime/mapped_file.hpp"
#include "runtime/pages.hpp"

namespace tilewright {
namespace {

constexpr size_t kWord = sizeof(uint64_t);
/// The signature, the version and the total size.
constexpr size_t kHeaderBytes = 3 * kWord;

size_t padding_after(size_t position) { return -position % Tensor::kAlignment; }

/// Everything but the hash. Returns the number of bytes.
uint64_t write_body(const Archive& archive, const ArchiveFormat& format, uint64_t total,
                    const ByteSink& sink) {
  uint64_t position = 0;
  const auto put = [&](std::span<const std::byte> bytes) {
    sink(bytes);
    position += bytes.size();
  };
  const auto put_word = [&](uint64_t word) { put(std::as_bytes(std::span(&word, 1))); };
  put(bytes_of(format.signature));
  put_word(format.version);
  put_word(total);
  put_word(archive.text.size());
  put(bytes_of(archive.text));
  put_word(archive.tensors.size());
  for (const Tensor& tensor : archive.tensors) {
    put_word(static_cast<uint64_t>(tensor.dtype()));
    put_word(tensor.shape().size());
    put(std::as_bytes(std::span(tensor.shape())));
    put(std::vector<std::byte>(padding_after(position)));
    put(tensor.bytes());
  }
  return position;
}

class Cursor {
 public:
  Cursor(std::string_view bytes, const ArchiveFormat& format) : bytes_(bytes), format_(format) {}

  size_t position() const { return position_; }

  std::string_view take(uint64_t count) {
    if (count > bytes_.size() - position_) throw InputError("the {} is truncated", format_.name);
    position_ += count;
    return bytes_.substr(position_ - count, count);
  }

  uint64_t word() {
    uint64_t value = 0;
    std::memcpy(&value, take(kWord).data(), kWord);
    return value;
  }

  uint64_t word_up_to(uint64_t limit) {
    const uint64_t value = word();
    if (value > limit) throw InputError("the {} is damaged: a tensor's type is out of range", format_.name);
    return value;
  }

 private:
  std::string_view bytes_;
  const ArchiveFormat& format_;
  size_t position_ = 0;
};

/// Needs only the first kHeaderBytes, so that a large foreign file is refused unread.
void check_header(std::string_view start, uint64_t size, const ArchiveFormat& format) {
  if (!start.starts_with(format.signature)) throw InputError("it is not a Tilewright {}", format.name);
  Cursor cursor(start, format);
  cursor.take(kWord);
  if (const uint64_t version = cursor.word(); version == 0 || version > format.version) {
    throw InputError("the {} is damaged or from a newer release: its format is {}, and this release reads {}",
                     format.name, version, format.version);
  }
  if (const uint64_t total = cursor.word(); total != size || total < kHeaderBytes + Hasher::kDigits) {
    throw InputError("the {} is {}: it has {} bytes, and should have {}", format.name,
                     size < total ? "truncated" : "damaged", size, total);
  }
}

Archive parse(const std::shared_ptr<std::byte>& memory, size_t size, const ArchiveFormat& format) {
  const std::string_view bytes = text_of({memory.get(), size});
  const std::string_view body = bytes.substr(0, size - Hasher::kDigits);
  if (!bytes.ends_with(hash_of(bytes_of(body))))
    throw InputError("the {} is damaged: its checksum does not match", format.name);
  Cursor cursor(body, format);
  cursor.take(kHeaderBytes);
  Archive archive{std::string(cursor.take(cursor.word()))};
  for (uint64_t count = cursor.word(); count > 0; --count) {
    TensorType type{static_cast<DType>(cursor.word_up_to(static_cast<uint64_t>(DType::Float64)))};
    type.shape.resize(cursor.word_up_to(kMaxTensorRank));
    for (int64_t& extent : type.shape) extent = static_cast<int64_t>(cursor.word_up_to(INT64_MAX));
    cursor.take(padding_after(cursor.position()));
    std::shared_ptr<std::byte> elements(memory, memory.get() + cursor.position());
    cursor.take(type.bytes());
    // The size of the data bounds the extents of all other tensors.
    if (type.bytes() == 0) check_limits(type.shape);
    archive.tensors.emplace_back(std::move(type), std::move(elements));
  }
  return archive;
}

std::string read_start(std::ifstream& file) {
  std::string start(kHeaderBytes, '\0');
  file.read(start.data(), std::ssize(start));
  start.resize(file.gcount());
  return start;
}

}  // namespace

uint64_t packed_size(const Archive& archive, const ArchiveFormat& format) {
  return write_body(archive, format, 0, [](auto) {}) + Hasher::kDigits;
}

void write_archive(const Archive& archive, const ArchiveFormat& format, const ByteSink& sink) {
  Hasher hasher;
  write_body(archive, format, packed_size(archive, format), [&](std::span<const std::byte> bytes) {
    hasher.add(bytes);
    sink(bytes);
  });
  sink(bytes_of(hasher.digest()));
}

std::string pack_archive(const Archive& archive, const ArchiveFormat& format) {
  std::string packed;
  packed.reserve(packed_size(archive, format));
  write_archive(archive, format, [&](std::span<const std::byte> bytes) { packed += text_of(bytes); });
  return packed;
}

void save_archive(const Archive& archive, const ArchiveFormat& format, const std::filesystem::path& path) {
  AtomicFile file(path);
  write_archive(archive, format, [&](std::span<const std::byte> bytes) { file.write(bytes); });
  file.commit();
}

Archive unpack_archive(std::string_view bytes, const ArchiveFormat& format) {
  check_header(bytes, bytes.size(), format);
  const std::shared_ptr<std::byte> memory = allocate_pages(bytes.size());
  std::memcpy(memory.get(), bytes.data(), bytes.size());
  return parse(memory, bytes.size(), format);
}

Archive unpack_in_place(const std::shared_ptr<std::byte>& memory, size_t size, const ArchiveFormat& format) {
  check_header(text_of({memory.get(), size}), size, format);
  return parse(memory, size, format);
}

Archive load_archive(const std::filesystem::path& path, const ArchiveFormat& format) {
  std::ifstream file = open_file(path);
  try {
    const std::streamoff size = file.seekg(0, std::ios::end).tellg();
    file.seekg(0);
    check_header(read_start(file), size, format);
    const auto mapped = std::make_shared<const MappedFile>(path);
    Archive archive = unpack_in_place({mapped, mapped->bytes().data()}, mapped->bytes().size(), format);
    archive.file = mapped;
    return archive;
  } catch (const InputError& error) {
    throw InputError("cannot load {}: {}", path.string(), error.what());
  }
}

bool has_signature(const std::filesystem::path& path, const ArchiveFormat& format) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;  // Reading a pipe would use it up.
  std::ifstream file(path, std::ios::binary);
  return read_start(file).starts_with(format.signature);
}

}  // namespace tilewright
