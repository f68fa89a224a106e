#include "relay_lite/import/ports.hpp"

#include <fmt/ranges.h>
#include <algorithm>

#include "relay_lite/import/cache_advice.hpp"
#include "relay_lite/import/importer.hpp"

namespace tilewright::importers {
namespace {

using Ranges = std::vector<Range>;

/// Starts the import again.
struct SharedDimension : std::exception {};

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

[[noreturn]] void refuse_name(const std::vector<DeclaredInput>& declared, const std::string& name) {
  std::string list;
  for (const DeclaredInput& input : declared) list += (list.empty() ? "" : ", ") + describe(input);
  throw InputError("the model has no input \"{}\"; it takes {}", name, list.empty() ? "none" : list);
}

Ranges fixed_ranges(const Shape& shape) {
  Ranges ranges;
  for (const int64_t extent : shape) ranges.push_back({extent});
  return ranges;
}

std::string text_of(const Ranges& ranges) {
  std::string text;
  for (const auto& [least, most] : ranges)
    text += (text.empty() ? "" : "x") +
            (least == most ? to_string(Shape{least}) : fmt::format("{}..{}", least, most));
  return text.empty() ? "scalar" : text;
}

/// The ranges by the names that the patterns stand for. A whole name comes before any pattern.
std::map<std::string, Ranges> stated_ranges(const LoadOptions& options,
                                            const std::vector<DeclaredInput>& declared,
                                            const std::set<std::string>& inputs,
                                            const std::set<std::string>& inner) {
  std::map<std::string, Ranges> patterns = options.ranges, stated;
  for (const auto& [name, shape] : options.shapes) {
    if (!patterns.emplace(name, fixed_ranges(shape)).second)
      throw InputError("\"{}\" has both a shape and a range", name);
  }
  for (const auto& [pattern, ranges] : patterns) {
    for (const auto& [least, most] : ranges) {
      if (least != most && (least < 0 || least > most || most > kMaxTensorElements))
        throw InputError("\"{}\" cannot have the range {}..{}: it must rise, and lie within 0..{}", pattern,
                         least, most, kMaxTensorElements);
    }
    const bool is_bound = inner.contains(pattern) && options.ranges.contains(pattern);
    const auto names = matching(pattern, is_bound ? inner : inputs);
    if (names.empty()) refuse_name(declared, pattern);
    for (const auto& entry : names) {
      if (entry.first != pattern && patterns.contains(entry.first)) continue;
      if (text_of(stated.emplace(entry.first, ranges).first->second) != text_of(ranges))
        throw InputError("two patterns give \"{}\" different shapes", entry.first);
    }
  }
  return stated;
}

/// Checks the ranges, and an example, against each other and against the declaration.
void check_given(const DeclaredInput& input, const Ranges* stated, const Tensor* example) {
  const Ranges given = stated != nullptr ? *stated : fixed_ranges(example->shape());
  const auto holds = [](const Range& range, int64_t extent) {
    return extent >= range.least && extent <= range.most;
  };
  if (example != nullptr && !std::ranges::equal(given, example->shape(), holds))
    throw InputError("input \"{}\" is {}, but its shape was given as {}", input.name,
                     to_string(example->type()), text_of(given));
  const bool is_free = stated != nullptr ? input.resizable : input.follows_example;
  const auto fits = [&](const Range& range, int64_t own) {
    return range.least >= 0 && (is_free || own == kDynamic || (range.least == own && range.most == own));
  };
  const DType dtype = example != nullptr ? example->dtype() : input.dtype;
  if (dtype != input.dtype ||
      !std::ranges::equal(given, input.shape.value_or(Shape(given.size(), kDynamic)), fits))
    throw InputError("input \"{}\" must be {}[{}], not {}[{}]", input.name, to_string(input.dtype),
                     declared_shape(input), to_string(dtype), text_of(given));
}

[[noreturn]] void refuse_unbound(const DeclaredInput& input, const std::optional<Ranges>& ranges,
                                 const std::string& advice) {
  Ranges suggestion = ranges.value_or(fixed_ranges({1, 3, 224, 224}));
  std::ranges::replace_if(suggestion, [](const Range& range) { return range.least < 0; }, Range{1});
  throw InputError(
      "input {} has an unbound dimension: give its shape with --shape, such as --shape {}={}, in which an "
      "extent may be a range like 1..512, or give arrays with --input{}",
      describe(input), input.name, text_of(suggestion), advice.empty() ? "" : "\n" + advice);
}

/// The output whose * stands for the same text, or else for the longest that ends like it.
std::string partner_of(const std::string& text, const std::map<std::string, std::string>& outputs) {
  std::string partner;
  int64_t longest = -1;
  for (const auto& [name, other] : outputs) {
    if (other == text) return name;
    const auto length = static_cast<int64_t>(std::min(text.size(), other.size()));
    if (!(text.ends_with(other) || other.ends_with(text)) || length < longest) continue;
    partner = length > longest ? name : "";
    longest = length;
  }
  return partner;
}

}  // namespace

std::map<std::string, std::string> matching(const std::string& pattern, const std::set<std::string>& names) {
  if (names.contains(pattern)) return {{pattern, ""}};
  const size_t star = pattern.find('*');
  if (star == std::string::npos) return {};
  std::map<std::string, std::string> found;
  const std::string_view front = std::string_view(pattern).substr(0, star),
                         back = std::string_view(pattern).substr(star + 1);
  for (const std::string& name : names) {
    if (name.size() >= front.size() + back.size() && name.starts_with(front) && name.ends_with(back))
      found[name] = name.substr(front.size(), name.size() - front.size() - back.size());
  }
  return found.empty() && front.ends_with('.') ? matching(std::string(pattern).erase(star - 1, 1), names)
                                               : found;
}

Graph Ports::import(const LoadOptions& options, const std::function<Graph(Ports&)>& import) {
  Ports ports(options);
  for (;;) {
    try {
      return import(ports);
    } catch (const SharedDimension&) {
      ports.inputs_.clear();
    }
  }
}

Terms Ports::bind_inputs(GraphBuilder& builder, const std::vector<DeclaredInput>& declared,
                         const std::set<std::string>& inner) {
  if (declared.size() > kMaxGraphPorts)
    throw InputError("the model is past the limit of {} inputs", kMaxGraphPorts);
  for (const DeclaredInput& input : declared) inputs_.push_back(input.name);
  const std::set<std::string> names(inputs_.begin(), inputs_.end());
  const std::map<std::string, Ranges> stated = stated_ranges(options_, declared, names, inner);
  for (const auto& [name, ranges] : stated) {
    if (!names.contains(name)) bounds_[name] = ranges;
  }
  for (const auto& entry : options_.inputs) {
    if (!names.contains(entry.first)) refuse_name(declared, entry.first);
  }
  const auto example_of = [&](const DeclaredInput& input) {
    return options_.inputs.contains(input.name) ? &options_.inputs.at(input.name) : nullptr;
  };

  // What the options say of each named dimension. A stated range counts for more than an example's extent.
  std::map<std::string, std::set<std::pair<int64_t, int64_t>>> ranged, exemplified;
  std::vector<std::optional<Ranges>> shapes;
  for (const DeclaredInput& input : declared) {
    const Ranges* own = stated.contains(input.name) ? &stated.at(input.name) : nullptr;
    if (own == nullptr && example_of(input) == nullptr) {
      shapes.push_back(input.shape ? std::optional(fixed_ranges(*input.shape)) : std::nullopt);
      continue;
    }
    check_given(input, own, example_of(input));
    const Ranges& given =
        *shapes.emplace_back(own != nullptr ? *own : fixed_ranges(example_of(input)->shape()));
    for (size_t axis = 0; axis < input.symbols.size(); ++axis) {
      if (!input.symbols[axis].empty())
        (own != nullptr ? ranged : exemplified)[input.symbols[axis]].emplace(given[axis].least,
                                                                             given[axis].most);
    }
  }

  Terms terms;
  for (const DeclaredInput& input : declared) {
    std::optional<Ranges>& ranges = shapes[terms.size()];
    if (!ranges) refuse_unbound(input, ranges, cache_advice(declared));
    Sizes sizes;
    for (Range& range : *ranges) {
      const std::string dimension = sizes.size() < input.symbols.size() ? input.symbols[sizes.size()] : "";
      const auto& shared = ranged.contains(dimension) ? ranged[dimension] : exemplified[dimension];
      const bool is_shared = shared.size() == 1;
      if (is_shared && (range.least < 0 || shared.begin()->first != shared.begin()->second))
        range = {shared.begin()->first, shared.begin()->second};
      std::string name = is_shared ? dimension : fmt::format("{}[{}]", input.name, sizes.size());
      while (aliases_.contains(name)) name = aliases_.at(name);
      sizes.emplace_back(Symbol{name.starts_with('#') ? "_" + name : name, range.least, range.most});
    }
    if (!is_static(sizes.most())) refuse_unbound(input, ranges, cache_advice(declared));
    if (example_of(input) != nullptr) check_given({input.name, input.dtype}, &*ranges, example_of(input));
    in_layer(builder, {input.name, "input"}, [&] {
      terms.push_back(
          builder.input(input.name, TensorType::of(input.dtype, sizes),
                        example_of(input) != nullptr ? std::optional(*example_of(input)) : std::nullopt));
    });
  }
  builder.on_equal_symbols = [this](const Symbol& kept, const Symbol& other) {
    const bool are_alike =
        kept.least == other.least && kept.most == other.most && kept.name[0] != '#' && other.name[0] != '#';
    if (are_alike && aliases_.emplace(other.name, kept.name).second) throw SharedDimension();
  };
  return terms;
}

Term Ports::bounded(Term term, const std::string& name) const {
  const auto found = bounds_.find(name);
  if (found == bounds_.end()) return term;
  Sizes sizes = term.sizes();
  const auto may_hold = [](const Range& range, const Size& size) {
    return range.least >= 0 && size.least() <= range.most && size.most() >= range.least;
  };
  if (!std::ranges::equal(found->second, sizes, may_hold))
    throw InputError("the tensor \"{}\" is {}, so it cannot have the shape {}", name, to_string(term.type()),
                     text_of(found->second));
  if (sizes.is_known()) return term;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!sizes[axis].is_known())
      sizes[axis] = term.builder().new_symbol("bound", found->second[axis].least, found->second[axis].most);
  }
  return term.builder().bound(term, sizes, name);
}

void Ports::bind_outputs(GraphBuilder& builder,
                         const std::vector<std::pair<std::string, Term>>& outputs) const {
  std::set<std::string> names, paired;
  for (const auto& [name, term] : outputs) {
    if (names.insert(name).second) builder.output(name, term);
  }
  for (const auto& [before, after] : options_.state) {
    const auto inputs = matching(before, {inputs_.begin(), inputs_.end()});
    const auto candidates = matching(after, names);
    if (inputs.empty())
      throw InputError("the model has no input \"{}\" to keep as state; it takes {}", before,
                       fmt::join(inputs_, ", "));
    for (const auto& [input, text] : inputs) {
      const std::string output = partner_of(text, candidates);
      if (output.empty())
        throw InputError("no one output matches \"{}\" for the state \"{}\"; the model gives {}", after,
                         input, fmt::join(names, ", "));
      if (options_.inputs.contains(input))
        throw InputError("\"{}\" is state, so it takes no array: give its shape with --shape", input);
      if (!paired.insert(input).second) throw InputError("the state \"{}\" is given twice", input);
      builder.keep_state({input, input, output});
    }
  }
}

}  // namespace tilewright::importers
