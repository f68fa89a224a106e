#include "relay_lite/import/importer.hpp"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cerrno>
#include <fstream>
#include <set>

#include "core/files.hpp"

namespace tilewright::importers {
namespace {

/// protobuf and FlatBuffers both stop here.
constexpr int64_t kMaxFileBytes = (int64_t{1} << 31) - 1;

}  // namespace

void in_layer(GraphBuilder& builder, const Layer& layer, const std::function<void()>& convert) {
  const Layer outer = builder.layer();
  builder.set_layer(layer);
  try {
    convert();
  } catch (const InputError& error) {
    builder.set_layer(outer);
    const std::string prefix = to_string(layer) + ": ";
    if (std::string_view(error.what()).starts_with(prefix)) throw;
    throw InputError("{}{}", prefix, error.what());
  }
  builder.set_layer(outer);
}

void mention_resized(const std::map<std::string, Shape>& resized, const std::function<void()>& convert) {
  try {
    convert();
  } catch (const InputError& error) {
    std::string message = error.what();
    for (const auto& [name, shape] : resized)
      message +=
          fmt::format("\ninput \"{}\" was resized: the model's own file expects {}", name, to_string(shape));
    throw InputError("{}", message);
  }
}

void refuse_unsupported(std::string_view format, const std::vector<Layer>& layers) {
  constexpr size_t kNamesShown = 5;
  if (layers.empty()) return;
  std::map<std::string, std::vector<std::string>> names;
  for (const Layer& layer : layers) names[layer.type].push_back(layer.name);
  std::string list;
  for (const auto& [type, nodes] : names) {
    list += fmt::format("\n  {}:", type);
    for (size_t index = 0; index < std::min(nodes.size(), kNamesShown); ++index)
      list += fmt::format("{} \"{}\"", index == 0 ? "" : ",", nodes[index]);
    if (nodes.size() > kNamesShown) list += fmt::format(" and {} more", nodes.size() - kNamesShown);
  }
  throw InputError(
      "the model uses unsupported {} operators, in these nodes:{}\ndocs/operators.md lists the supported "
      "ones; --outputs cuts a model before a node",
      format, list);
}

Tensor tensor_from_bytes(const TensorType& type, std::span<const std::byte> bytes) {
  check_limits(type.shape);
  if (type.bytes() != std::ssize(bytes))
    throw InputError("{} needs {} bytes, but the file holds {}", to_string(type), type.bytes(), bytes.size());
  // Any non-zero byte is true.
  Tensor tensor({type.dtype == DType::Bool ? DType::UInt8 : type.dtype, type.shape});
  std::ranges::copy(bytes, tensor.bytes().begin());
  return tensor.cast(type.dtype);
}

Tensor tensor_from_bits(const TensorType& type, std::span<const std::byte> bytes, int bits, int64_t run) {
  check_limits(type.shape);
  const int64_t runs = type.bytes() == 0 ? 0 : type.bytes() / run, pitch = (run * bits + 7) / 8;
  if (std::ssize(bytes) != runs * pitch)
    throw InputError("{} in {} bits needs {} bytes, but the file holds {}", to_string(type.shape), bits,
                     runs * pitch, bytes.size());
  Tensor tensor(type);
  std::byte* next = tensor.bytes().data();
  const int mask = (1 << bits) - 1, sign = type.dtype == DType::Int8 ? 1 << (bits - 1) : 0;
  for (int64_t index = 0; index < runs; ++index) {
    for (int64_t bit = 0; bit < run * bits; bit += bits)
      *next++ = static_cast<std::byte>(
          ((std::to_integer<int>(bytes[index * pitch + bit / 8]) >> bit % 8 & mask) ^ sign) - sign);
  }
  return tensor;
}

Tensor from_bfloat16(const Tensor& bits) {
  Tensor tensor({DType::Float32, bits.shape()});
  std::ranges::transform(bits.values<uint16_t>(), tensor.values<float>().begin(),
                         [](uint32_t upper) { return std::bit_cast<float>(upper << 16U); });
  return tensor;
}

Tensor blank_table(const TensorType& type) {
  if (type.bytes() > kMaxTableBytes) {
    throw InputError("{} is past the limit of {} MiB for tables and sparse tensors", to_string(type),
                     kMaxTableBytes >> 20);
  }
  return Tensor(type);
}

Term densified(GraphBuilder& builder, const Shape& shape, const Integers& offsets, const Tensor& values) {
  if (values.size() != std::ssize(offsets))
    throw InputError("a sparse tensor has {} values for {} positions", values.size(), offsets.size());
  Tensor dense = blank_table({values.dtype(), shape});
  const int64_t width = size_of(values.dtype()), count = dense.size();
  const std::byte* value = values.bytes().data();
  std::byte* const elements = dense.bytes().data();
  for (const int64_t offset : offsets) {
    if (offset < 0 || offset >= count)
      throw InputError("a sparse {} has no element {}", to_string(dense.type()), offset);
    std::copy_n(value, width, elements + offset * width);
    value += width;
  }
  return builder.table(std::move(dense));
}

Tensor fixed_value(Term term) {
  if (const std::optional<Tensor> value = term.builder().fix(term)) return *value;
  const std::string name = term.builder().graph().value(term.id()).name;
  throw InputError(
      "the value of {} decides a shape, so it must be a constant, or a small input given with --input",
      name.empty() ? "an input" : '"' + name + '"');
}

Integers fixed_integers(Term term) { return fixed_value(term).to_integers(); }

Sizes known_sizes(Term term) {
  const bool is_short_list = is_short(term.shape()) && !is_float(term.dtype());
  Sizes sizes = is_short_list ? term.builder().sizes_in(term) : Sizes{Size::unknown()};
  return sizes.is_known() ? sizes : Sizes(fixed_integers(term));
}

int64_t fixed_integer(Term term) { return fixed_integers(reshape(term, {}))[0]; }

double fixed_number(Term term) { return fixed_value(reshape(term, {})).to_doubles()[0]; }

bool is_all(Term flags, bool value) {
  const std::optional<Tensor> known = flags.constant();
  return known && std::ranges::count(known->values<bool>(), !value) == 0;
}

std::string lower_extension(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return extension;
}

void refuse_lookalikes(std::span<const std::byte> bytes, const std::filesystem::path& path) {
  const std::string_view text = text_of(bytes);
  const std::string extension = lower_extension(path);
  if (text.empty()) throw InputError("the file is empty");
  if (text.starts_with("version https://git-lfs"))
    throw InputError("this is a Git LFS pointer, not the model itself: fetch the model with `git lfs pull`");
  const bool zip = text.starts_with("PK\x03\x04");
  const bool torch_archive = zip && text.substr(0, 1024).find(".pkl") != std::string_view::npos;
  if (torch_archive || text.starts_with("\x80\x02\x8a\x0a") || extension == ".pt" || extension == ".pth" ||
      extension == ".ptl")
    throw InputError(
        "this is a PyTorch file: export the model to ONNX with torch.onnx.export, and pass that");
  if (zip || text.starts_with("\x1f\x8b"))
    throw InputError(
        "this is an archive, not an ONNX, TFLite or Caffe model: if it holds one, unpack it first");
  if (text.starts_with("\x89HDF"))
    throw InputError(
        "this is an HDF5 file: convert the model to ONNX, TFLite or a .caffemodel, and pass that");
  const std::string_view start = text.substr(std::min(text.find_first_not_of(" \r\n"), text.size()));
  if (start.starts_with("<!DOCTYPE") || start.starts_with("<!doctype") || start.starts_with("<html"))
    throw InputError("this is a web page, not an ONNX, TFLite or Caffe model: download the raw file");
}

std::vector<std::byte> read_model_file(const std::filesystem::path& path, int64_t offset,
                                       std::optional<int64_t> count) {
  std::ifstream file = open_file(path);
  std::error_code failure;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path, failure));
  if (failure) throw InputError("cannot read {}: {}", path.string(), failure.message());
  if (offset < 0 || offset > size || count.value_or(0) < 0 || count.value_or(0) > size - offset)
    throw InputError("{} is truncated: it has {} bytes, and {} are wanted from byte {}", path.string(), size,
                     count.value_or(0), offset);
  if (!count && size - offset > kMaxFileBytes)
    throw InputError("{} is past the limit of 2 GiB for a model file", path.string());
  std::vector<std::byte> bytes(count.value_or(size - offset));

  if (!file.seekg(offset).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes)))
    throw InputError("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  return bytes;
}

}  // namespace tilewright::importers
