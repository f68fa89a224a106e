// What the three importers share.
#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>

#include "core/error.hpp"
#include "ops/limits.hpp"
#include "relay_lite/builder.hpp"
#include "relay_lite/import/import.hpp"
#include "relay_lite/import/ports.hpp"

namespace tilewright::importers {

using namespace build;

/// A row of an importer's table.
template <typename Converter>
struct Operator {
  std::string_view name;
  Converter* convert = nullptr;
  /// A limit that users should know, for the operator tables.
  std::string_view note;
};

/// An operator's name and its note.
using OperatorList = std::map<std::string, std::string>;

template <typename Converter>
OperatorList list_operators(const std::map<std::string_view, Operator<Converter>>& table) {
  OperatorList list;
  for (const auto& [name, entry] : table) list.emplace(name, entry.note);
  return list;
}

template <typename Converter>
std::map<std::string_view, Operator<Converter>> join_tables(
    std::initializer_list<std::vector<Operator<Converter>>> parts) {
  std::map<std::string_view, Operator<Converter>> table;
  for (const auto& part : parts) {
    for (const Operator<Converter>& entry : part) table.emplace(entry.name, entry);
  }
  return table;
}

/// A converter's outputs, in order. Those that the model does not ask for may be absent or left off.
template <typename Item>
struct ResultsOf {
  ResultsOf(Term term) : items{term} {}
  template <typename Part>
  ResultsOf(const std::vector<Part>& all) : items(all.begin(), all.end()) {}
  ResultsOf(std::initializer_list<Item> all) : items(all) {}
  std::vector<Item> items;
};

using Results = ResultsOf<Term>;

/// Runs `convert` with `layer` as the builder's, and makes any InputError start with that layer.
void in_layer(GraphBuilder& builder, const Layer& layer, const std::function<void()>& convert);

/// Runs `convert`, and makes any InputError name the shapes that `resized` inputs have in the model's own
/// file.
void mention_resized(const std::map<std::string, Shape>& resized, const std::function<void()>& convert);

/// Throws one InputError that lists all of `layers`, if there are any.
void refuse_unsupported(std::string_view format, const std::vector<Layer>& layers);

/// A tensor from little-endian bytes, which must be exactly as many as its type needs.
Tensor tensor_from_bytes(const TensorType& type, std::span<const std::byte> bytes);

/// An int8 or uint8 tensor from values of `bits` bits, the first in a byte's lowest. Each `run` of them
/// starts a byte.
Tensor tensor_from_bits(const TensorType& type, std::span<const std::byte> bytes, int bits, int64_t run);
/// The float32 values of bfloat16 ones, given as uint16.
Tensor from_bfloat16(const Tensor& bits);
/// Zeros for GraphBuilder::table. Too many of them are refused before they are allocated.
Tensor blank_table(const TensorType& type);

/// A sparse tensor made dense: `values` lie at `offsets`, counted in elements, and all others are 0.
Term densified(GraphBuilder& builder, const Shape& shape, const Integers& offsets, const Tensor& values);

/// The elements of an input that decides a shape. It is an InputError if they depend on the data.
Tensor fixed_value(Term term);
Integers fixed_integers(Term term);
/// The same for integers that may follow from extents with ranges.
Sizes known_sizes(Term term);
/// These take a term of one element.
int64_t fixed_integer(Term term);
double fixed_number(Term term);

/// Whether a bool term is a constant of which every element is `value`.
bool is_all(Term flags, bool value);

std::string lower_extension(const std::filesystem::path& path);

/// Names what people often pass in place of a model, with the way forward.
void refuse_lookalikes(std::span<const std::byte> bytes, const std::filesystem::path& path);

/// `count` bytes of a file from `offset`; by default all that follow.
std::vector<std::byte> read_model_file(const std::filesystem::path& path, int64_t offset = 0,
                                       std::optional<int64_t> count = {});

}  // namespace tilewright::importers
