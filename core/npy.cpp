#include "core/npy.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "core/error.hpp"
#include "core/files.hpp"

namespace tilewright {
namespace {

/// As many as NumPy allows.
constexpr size_t kMostAxes = 64;

/// NumPy's code for a dtype, without the byte order, such as "f4".
std::string type_code(DType dtype) {
  const char kind = dtype == DType::Bool ? 'b' : is_float(dtype) ? 'f' : is_signed(dtype) ? 'i' : 'u';
  return fmt::format("{}{}", kind, size_of(dtype));
}

/// What follows a key of the header, which is a Python dictionary.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = colon == std::string_view::npos ? colon : header.find_first_not_of(' ', colon + 1);
  if (start == std::string_view::npos) throw InputError("its header has no {}", key);
  return header.substr(start);
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == std::string_view::npos)
    throw InputError("its header has a damaged shape");
  Shape shape;
  for (text.remove_prefix(1);;) {
    text.remove_prefix(text.find_first_not_of(", L"));
    if (text.starts_with(')')) return shape;
    int64_t extent = 0;
    const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), extent);
    if (status != std::errc() || extent < 0 || shape.size() == kMostAxes)
      throw InputError("its header has a damaged shape");
    shape.push_back(extent);
    text.remove_prefix(end - text.data());
  }
}

DType parse_type_code(std::string_view code) {
  for (int index = 0; index <= static_cast<int>(DType::Float64); ++index) {
    if (!code.empty() && code.substr(1) == type_code(static_cast<DType>(index)))
      return static_cast<DType>(index);
  }
  throw InputError("its dtype is \"{}\"; expected bools, integers or floats", code);
}

/// Copies elements that are stored with the first axis innermost.
void copy_from_fortran_order(std::string_view data, Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const std::vector<int64_t> strides = dense_strides(shape);
  const int64_t size = size_of(tensor.dtype()), count = tensor.size();
  std::byte* const elements = tensor.bytes().data();
  for (int64_t stored = 0; stored < count; ++stored) {
    int64_t position = 0, rest = stored;
    for (size_t axis = 0; axis < shape.size(); rest /= shape[axis++])
      position += rest % shape[axis] * strides[axis];
    std::memcpy(elements + position * size, &data[stored * size], size);
  }
}

}  // namespace

Tensor parse_npy(std::string_view contents) {
  if (!contents.starts_with(kNpyMagic) || contents.size() < 12) throw InputError("it is not a NumPy array");
  const size_t length_bytes = contents[6] == 1 ? 2 : 4;
  uint32_t header_length = 0;
  std::memcpy(&header_length, &contents[8], length_bytes);
  contents.remove_prefix(8 + length_bytes);
  if (header_length > contents.size()) throw InputError("it is truncated");
  const std::string_view header = contents.substr(0, header_length), data = contents.substr(header_length);

  const std::string_view quoted = value_of(header, "descr");
  const std::string_view code = quoted.substr(1, quoted.find(quoted[0], 1) - 1).substr(0, 16);
  const TensorType type{parse_type_code(code), parse_shape(value_of(header, "shape"))};
  if (std::ssize(data) < type.bytes())
    throw InputError("it is truncated: {} needs {} bytes, and has {}", to_string(type), type.bytes(),
                     data.size());

  Tensor tensor(type);
  const std::span<std::byte> bytes = tensor.bytes();
  if (bytes.empty()) return tensor;
  if (value_of(header, "fortran_order").starts_with("True")) {
    copy_from_fortran_order(data, tensor);
  } else {
    std::memcpy(bytes.data(), data.data(), bytes.size());
  }
  if (code[0] == '>') {
    const int64_t size = size_of(type.dtype);
    for (auto element = bytes.begin(); element != bytes.end(); element += size)
      std::reverse(element, element + size);
  }
  if (type.dtype == DType::Bool) {
    for (std::byte& value : bytes) value = std::min(value, std::byte{1});
  }
  return tensor;
}

std::string to_npy(const Tensor& tensor) {
  std::string extents;
  for (const int64_t extent : tensor.shape()) extents += fmt::format("{},", extent);
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                  size_of(tensor.dtype()) == 1 ? '|' : '<', type_code(tensor.dtype()), extents);
  // The data starts on a multiple of 64 bytes, after a line end.
  constexpr size_t kPreamble = 10;
  header.resize((kPreamble + header.size() + 64) / 64 * 64 - kPreamble, ' ');
  header.back() = '\n';
  std::string contents(kNpyMagic);
  contents += {'\1', '\0', static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  contents += header;
  contents += text_of(tensor.bytes());
  return contents;
}

}  // namespace tilewright
