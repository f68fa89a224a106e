#include "targets/opencl/source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

namespace tilewright::targets {
namespace {

bool is_atom(const std::string& text) {
  return std::ranges::all_of(text,
                             [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '.'; });
}

}  // namespace

std::string Term::lane(int index) const {
  if (!lanes.empty()) return lanes[index];
  return type.is_scalar() ? text : fmt::format("{}.s{:x}", text, index);
}

bool Term::is_uniform() const {
  return !lanes.empty() && std::ranges::count(lanes, lanes[0]) == std::ssize(lanes);
}

std::string Source::storage_name(Halide::Type type) {
  if (type.is_float()) {
    if (type.bits() == 64) require_extension("cl_khr_fp64");
    if (type.bits() == 16 && half_arithmetic_) require_extension("cl_khr_fp16");
    return type.bits() == 64 ? "double" : type.bits() == 32 ? "float" : "half";
  }
  if (type.is_bool()) return "bool";
  const char* name = type.bits() == 64   ? "long"
                     : type.bits() == 32 ? "int"
                     : type.bits() == 16 ? "short"
                                         : "char";
  return (type.is_uint() ? "u" : "") + std::string(name);
}

std::string Source::type_name(Halide::Type type) {
  const std::string element =
      storage_name(type.is_float() && type.bits() == 16 && !half_arithmetic_ ? Halide::Float(32) : type);
  return type.is_scalar() ? element : element + std::to_string(type.lanes());
}

void Source::line(const std::string& text) { body_.append(2 * depth_, ' ').append(text).append("\n"); }

void Source::open(const std::string& heading) {
  line(heading + " {");
  ++depth_;
}

void Source::close() {
  --depth_;
  line("}");
}

void Source::require(const std::string& text) {
  if (required_.insert(text).second) preamble_ += text + "\n";
}

Term Source::declare(Halide::Type type, const std::string& value) {
  Term term{type, new_name('v')};
  line(fmt::format("const {} {} = {};", type_name(type), term.text, value));
  return term;
}

Term Source::hold(const Term& term) {
  if (term.lanes.empty()) return is_atom(term.text) ? term : declare(term.type, term.text);
  Term held{term.type};
  for (size_t lane = 0; lane < term.lanes.size(); ++lane) {
    const bool repeats = lane > 0 && term.lanes[lane] == term.lanes[lane - 1];
    held.lanes.push_back(repeats ? held.lanes.back() : hold({term.type.element_of(), term.lanes[lane]}).text);
  }
  return held;
}

std::string Source::whole(const Term& term) {
  if (term.lanes.empty()) return term.text;

  return fmt::format("(({})({}))", type_name(term.type),
                     term.is_uniform() ? term.lanes[0] : fmt::format("{}", fmt::join(term.lanes, ", ")));
}

}  // namespace tilewright::targets
