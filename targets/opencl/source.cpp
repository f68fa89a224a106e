#include "targets/opencl/source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "core/files.hpp"
#include "core/hash.hpp"

namespace tilewright::targets {
namespace {

bool is_atom(const std::string& text) {
  return std::ranges::all_of(text,
                             [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '.'; });
}

/// Higher binds tighter. Those that readers mix up come last, and keep their parentheses.
int precedence_of(std::string_view symbol) {
  if (symbol == "*" || symbol == "/" || symbol == "%") return 4;
  if (symbol == "+" || symbol == "-") return 3;
  if (symbol == "<" || symbol == "<=" || symbol == "==" || symbol == "!=") return 2;
  return symbol == "&&" ? 1 : 0;
}

/// That of the loosest operator outside any brackets, where operators have a space on either side.
int loosest_in(const std::string& text) {
  int loosest = 5, depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    depth += text[at] == '(' || text[at] == '[' ? 1 : text[at] == ')' || text[at] == ']' ? -1 : 0;
    if (depth > 0 || text[at] != ' ') continue;
    const size_t end = std::min(text.find(' ', at + 1), text.size());
    loosest = std::min(loosest, precedence_of(std::string_view(text).substr(at + 1, end - at - 1)));
    at = end;
  }
  return loosest;
}

}  // namespace

std::string bare(const std::string& text) {
  int depth = 0;
  for (size_t at = 0; at + 1 < text.size(); ++at) {
    depth += text[at] == '(' ? 1 : text[at] == ')' ? -1 : 0;
    if (depth == 0) return text;
  }
  return depth == 0 ? text : text.substr(1, text.size() - 2);
}

std::string operation(const std::string& left, std::string_view symbol, const std::string& right) {
  const int own = precedence_of(symbol);
  const auto operand = [&](const std::string& text, bool may_tie) {
    const std::string inner = bare(text);
    const int loosest = loosest_in(inner);
    return loosest == 5 || (own > 0 && (loosest > own || (loosest == own && may_tie))) ? inner : text;
  };
  return fmt::format("({} {} {})", operand(left, own != 2), symbol, operand(right, own == 1));
}

std::string assignment(const std::string& target, const std::string& value) {
  const std::string whole = bare(value), start = target + " + ";
  const bool adds = whole.starts_with(start) && loosest_in(whole.substr(start.size())) > precedence_of("+");
  return adds ? fmt::format("{} += {};", target, whole.substr(start.size()))
              : fmt::format("{} = {};", target, whole);
}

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

void Source::line(const std::string& text) {
  const std::string name = std::exchange(unset_, {});
  if (!name.empty() && text.starts_with(name + " = ")) {
    body_.resize(body_.rfind(name));
  } else {
    body_.append(2 * blocks_.size(), ' ');
  }
  body_.append(text).append("\n");
}

void Source::declare_variable(Halide::Type type, const std::string& name) {
  line(fmt::format("{} {};", type_name(type), name));
  unset_ = name;
}

std::string Source::opaque(int number) {
  require(
      "#define OPAQUE(number) ((number) + (int)get_global_offset(1))  // Adds 0, unknown to the compiler.");
  return fmt::format("OPAQUE({})", number);
}

void Source::open(const std::string& heading) {
  line(heading + " {");
  blocks_.emplace_back();
}

void Source::close() {
  blocks_.pop_back();
  line("}");
}

void Source::require(const std::string& text) {
  if (std::ranges::count(required_, text) > 0) return;
  required_.push_back(text);
  // With the guard, the sources of several launches also compile as one file, which is how `inspect` prints
  // them.
  preamble_ += text.starts_with('#') ? text + "\n"
                                     : fmt::format("#ifndef HELPER_{0}\n#define HELPER_{0}\n{1}\n#endif\n",
                                                   hash_of(bytes_of(text)).substr(0, 8), text);
}

Term Source::declare(Halide::Type type, const std::string& value) {
  Term term{type, new_name(type.is_float() ? "v" : type.is_bool() ? "test" : "n")};
  line(fmt::format("const {} {} = {};", type_name(type), term.text, bare(value)));
  return term;
}

Term Source::declare_once(Halide::Type type, const std::string& value) {
  for (const auto& block : blocks_) {
    if (const auto found = block.find(value); found != block.end()) return found->second;
  }
  return blocks_.back()[value] = declare(type, value);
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
  if (term.is_uniform()) return fmt::format("(({})({}))", type_name(term.type), bare(term.lanes[0]));
  // Lanes of one vector are picked from it together.
  const std::string vector = term.lanes[0].substr(0, term.lanes[0].size() - 1);
  std::string picked = vector;
  std::vector<std::string> lanes;
  for (const std::string& lane : term.lanes) {
    if (lane.size() == vector.size() + 1 && lane.starts_with(vector)) picked += lane.back();
    lanes.push_back(bare(lane));
  }
  if (vector.ends_with(".s") && picked.size() == vector.size() + lanes.size()) return picked;
  return fmt::format("(({})({}))", type_name(term.type), fmt::join(lanes, ", "));
}

}  // namespace tilewright::targets
