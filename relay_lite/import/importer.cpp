#include "relay_lite/import/importer.hpp"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <fstream>
#include <set>

#include "core/files.hpp"

namespace tilewright::importers {
namespace {

/// protobuf and FlatBuffers both stop here.
constexpr int64_t kMaxFileBytes = (int64_t{1} << 31) - 1;

/// Such as "batchx3x224x224", with the symbols in braces.
std::string declared_shape(const DeclaredInput& input) {
  if (!input.shape) return "any shape";
  std::string text;
  for (size_t axis = 0; axis < input.shape->size(); ++axis) {
    const bool named = axis < input.symbols.size() && !input.symbols[axis].empty();
    text += (axis == 0 ? "" : "x") +
            (named ? "{" + input.symbols[axis] + "}" : to_string(Shape{(*input.shape)[axis]}));
  }
  return text.empty() ? "scalar" : text;
}

std::string describe(const DeclaredInput& input) {
  return fmt::format("\"{}\" {}[{}]", input.name, to_string(input.dtype), declared_shape(input));
}

void expect_input(const std::vector<DeclaredInput>& declared, const std::string& name) {
  if (std::ranges::find(declared, name, &DeclaredInput::name) != declared.end()) return;
  std::string list;
  for (const DeclaredInput& input : declared) list += (list.empty() ? "" : ", ") + describe(input);
  throw InputError("the model has no input \"{}\"; it takes {}", name, list.empty() ? "none" : list);
}

/// The shape that the options give an input, checked against its declaration.
std::optional<Shape> given_shape(const DeclaredInput& input, const LoadOptions& options) {
  const auto stated = options.shapes.find(input.name);
  const auto example = options.inputs.find(input.name);
  const bool is_stated = stated != options.shapes.end();
  const bool has_example = example != options.inputs.end();
  if (!is_stated && !has_example) return std::nullopt;
  const TensorType given = has_example ? example->second.type() : TensorType{input.dtype, stated->second};
  if (is_stated && given.shape != stated->second)
    throw InputError("input \"{}\" is {}, but its shape was given as {}", input.name, to_string(given),
                     to_string(stated->second));
  const bool free = is_stated ? input.resizable : input.follows_example;
  const auto fits = [&](int64_t extent, int64_t bound) {
    return extent >= 0 && (free || bound == kDynamic || extent == bound);
  };
  if (given.dtype != input.dtype ||
      !std::ranges::equal(given.shape, input.shape.value_or(given.shape), fits)) {
    throw InputError("input \"{}\" must be {}[{}], not {}", input.name, to_string(input.dtype),
                     declared_shape(input), to_string(given));
  }
  return given.shape;
}

}  // namespace

Terms bind_inputs(GraphBuilder& builder, const std::vector<DeclaredInput>& declared,
                  const LoadOptions& options) {
  if (declared.size() > kMaxGraphPorts)
    throw InputError("the model is past the limit of {} inputs", kMaxGraphPorts);
  for (const auto& entry : options.shapes) expect_input(declared, entry.first);
  for (const auto& entry : options.inputs) expect_input(declared, entry.first);

  std::vector<std::optional<Shape>> shapes;
  std::map<std::string, std::set<int64_t>> symbols;
  for (const DeclaredInput& input : declared) {
    const std::optional<Shape>& shape = shapes.emplace_back(given_shape(input, options));
    for (size_t axis = 0; shape && axis < input.symbols.size(); ++axis) {
      if (!input.symbols[axis].empty()) symbols[input.symbols[axis]].insert((*shape)[axis]);
    }
  }

  Terms terms;
  for (const DeclaredInput& input : declared) {
    std::optional<Shape> shape = shapes[terms.size()] ? shapes[terms.size()] : input.shape;
    for (size_t axis = 0; shape && axis < input.symbols.size(); ++axis) {
      const std::set<int64_t>& extents = symbols[input.symbols[axis]];
      if (extents.size() == 1) (*shape)[axis] = *extents.begin();
    }
    if (!shape || !is_static(*shape)) {
      Shape suggestion = shape.value_or(Shape{1, 3, 224, 224});
      std::ranges::replace(suggestion, kDynamic, int64_t{1});
      throw InputError(
          "input {} has an unbound dimension: give its shape with --shape, such as --shape {}={}, or give "
          "arrays with --input",
          describe(input), input.name, to_string(suggestion));
    }
    const auto example = options.inputs.find(input.name);
    in_layer(builder, {input.name, "input"}, [&] {
      terms.push_back(
          builder.input(input.name, {input.dtype, *shape},
                        example == options.inputs.end() ? std::nullopt : std::optional(example->second)));
    });
  }
  return terms;
}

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

int64_t fixed_integer(Term term) { return fixed_integers(reshape(term, {}))[0]; }

double fixed_number(Term term) { return fixed_value(reshape(term, {})).to_doubles()[0]; }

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
