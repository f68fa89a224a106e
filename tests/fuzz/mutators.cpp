// Mutations that leave a file readable, so that inputs get past the parsers to the code behind them.
#include <fmt/core.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cstring>
#include <limits>

#include "tests/fuzz/fuzz.hpp"

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t room);

namespace tilewright::fuzz {
namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

template <typename List>
auto any_of(const List& list, Random& random) {
  return list[random() % list.size()];
}

int64_t changed_integer(int64_t value, Random& random) {
  const auto around = [&](uint64_t centre) { return static_cast<int64_t>(centre + random() % 3 - 1); };
  switch (random() % 6) {
    case 0: return around(value);
    case 1: return around(uint64_t{1} << random() % 32);
    case 2:
      return around(
          any_of(std::array<int64_t, 5>{INT32_MAX, INT32_MIN, UINT32_MAX, INT64_MAX, INT64_MIN}, random));
    default: return static_cast<int64_t>(random() % 12) - 3;
  }
}

float odd_float(Random& random) {
  using Limits = std::numeric_limits<float>;
  constexpr std::array kSizes = {0.0F,
                                 0.3F,
                                 1.0F,
                                 2.5F,
                                 1e-9F,
                                 3e9F,
                                 Limits::max(),
                                 Limits::denorm_min(),
                                 Limits::infinity(),
                                 Limits::quiet_NaN()};
  return any_of(kSizes, random) * (random() % 3 == 0 ? -1.0F : 1.0F);
}

/// The number or name at or after a random place; empty if there is none.
std::string_view any_token(std::string_view text, Random& random) {
  const auto is_part = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.';
  };
  const auto* first = std::find_if(text.begin() + random() % (text.size() + 1), text.end(), is_part);
  while (first != text.begin() && is_part(first[-1])) --first;
  return {first, std::find_if_not(first, text.end(), is_part)};
}

bool is_number(std::string_view token) { return token.find_first_of("-0123456789") == 0; }

/// The size of the bracketed part that opens at `first`.
size_t part_size(std::string_view text, size_t first) {
  size_t end = first;
  for (int depth = 0; end < text.size() && (end == first || depth > 0); ++end)
    depth += text[end] == '{' || text[end] == '[' ? 1 : (text[end] == '}' || text[end] == ']' ? -1 : 0);
  return end - first;
}

/// A field's tag is a letter only by chance, so what is all letters is taken for a name.
bool is_name(const std::string& bytes) {
  return std::ranges::all_of(bytes, [](unsigned char letter) { return std::isgraph(letter) != 0; });
}

void collect_names(const std::string& bytes, std::vector<std::string>& names, int depth) {
  UnknownFieldSet fields;
  if (is_name(bytes)) return names.push_back(bytes);
  if (depth > 12 || !fields.ParseFromString(bytes)) return;
  for (int index = 0; index < fields.field_count(); ++index) {
    if (fields.field(index).type() == UnknownField::TYPE_LENGTH_DELIMITED)
      collect_names(fields.field(index).length_delimited(), names, depth + 1);
  }
}

/// Swapping the file's names about makes cycles, dangling names and operands of the wrong kind.
void mutate_message(std::string& bytes, const std::vector<std::string>& names, Random& random) {
  UnknownFieldSet fields;
  if (is_name(bytes)) {
    if (names.empty() || random() % 4 == 0) return mutate_bytes(bytes, random);
    bytes = random() % 8 == 0 ? "" : any_of(names, random);
    return;
  }
  if (!fields.ParseFromString(bytes) || fields.empty()) return mutate_words(bytes, random);
  // Of two fields the one with more in it is the likelier to matter.
  const auto size_of = [&](int index) {
    const UnknownField& field = fields.field(index);
    return field.type() == UnknownField::TYPE_LENGTH_DELIMITED ? field.length_delimited().size() : 4;
  };
  const int one = static_cast<int>(random() % fields.field_count());
  const int other = static_cast<int>(random() % fields.field_count());
  const int index = size_of(one) * (1 + random() % 4) >= size_of(other) ? one : other;
  UnknownField& field = *fields.mutable_field(index);
  const uint32_t kind = random() % 24;
  if (kind == 0) {
    fields.DeleteSubrange(index, 1);
  } else if (kind == 1) {
    fields.AddField(UnknownField(field));
  } else if (field.type() == UnknownField::TYPE_VARINT) {
    field.set_varint(changed_integer(static_cast<int64_t>(field.varint()), random));
  } else if (field.type() == UnknownField::TYPE_FIXED32) {
    field.set_fixed32(std::bit_cast<uint32_t>(odd_float(random)));
  } else if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED) {
    mutate_message(*field.mutable_length_delimited(), names, random);
  }
  fields.SerializeToString(&bytes);
}

}  // namespace

void mutate_bytes(std::string& bytes, Random& /*random*/) {
  const size_t size = bytes.size();
  bytes.resize(size + 32);
  bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
}

void mutate_words(std::string& bytes, Random& random) {
  const size_t width = any_of(std::array<size_t, 6>{1, 2, 4, 4, 4, 8}, random);
  if (bytes.size() < width) return mutate_bytes(bytes, random);
  const auto any_word = [&] { return &bytes[random() % (bytes.size() / width) * width]; };
  char* const word = any_word();
  int64_t value = 0;
  std::memcpy(&value, random() % 8 == 0 ? any_word() : word, width);
  value = width == 4 && random() % 8 == 0 ? std::bit_cast<uint32_t>(odd_float(random))
                                          : changed_integer(value, random);
  std::memcpy(word, &value, width);
}

void mutate_text(std::string& text, Random& random) {
  const char separator = text.starts_with('{') ? ',' : ' ';
  if (const size_t first = text.find_first_of("{[", random() % (text.size() + 1));
      first != std::string::npos && random() % 6 == 0) {
    const std::string part = text.substr(first, part_size(text, first));
    const size_t other = text.find(part[0], random() % text.size());
    const std::array<std::string, 4> versions = {
        part + separator + part, part[0] == '{' ? "{}" : "[]",
        other == std::string::npos ? "null" : text.substr(other, part_size(text, other)),
        part.substr(0, 1) + '1' + separator + part.substr(1)};
    text.replace(first, part.size(), any_of(versions, random));
    return;
  }
  // Keys are most of the text, and changing one only loses a field.
  const auto is_key = [&](std::string_view token) {
    const size_t next = text.find_first_not_of("\\\" ", token.data() + token.size() - text.data());
    return next != std::string::npos && (text[next] == ':' || text[next] == '{');
  };
  std::string_view token = any_token(text, random), other = any_token(text, random);
  for (int tries = 0; tries < 6 && is_key(token); ++tries) token = any_token(text, random);
  for (int tries = 0; tries < 6 && (is_key(other) || is_number(other)); ++tries)
    other = any_token(text, random);
  std::string replacement(other);
  if (is_number(token)) {
    const int64_t value = std::strtoll(std::string(token).c_str(), nullptr, 10);
    replacement = random() % 10 == 0 ? fmt::format("{}", odd_float(random))
                                     : std::to_string(changed_integer(value, random));
  } else if (token == "true" || token == "false") {
    replacement = token == "true" ? "false" : "true";
  } else if (random() % 4 == 0) {
    replacement = token;
    mutate_bytes(replacement, random);
  }
  text.replace(token.data() - text.data(), token.size(), replacement);
}

void mutate_protobuf(std::string& bytes, Random& random) {
  std::vector<std::string> names;
  collect_names(bytes, names, 0);
  mutate_message(bytes, names, random);
}

void mutate_caffe(std::string& input, Random& random) {
  std::string text = input.substr(0, input.find('\0'));
  std::string weights = input.substr(std::min(text.size() + 1, input.size()));
  random() % 6 == 0 ? mutate_protobuf(weights, random) : mutate_text(text, random);
  input = text + '\0' + weights;
}

}  // namespace tilewright::fuzz
