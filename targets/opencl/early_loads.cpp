// Moves a kernel's first loads of constants to its start.
#include <algorithm>

#include "ir/intrinsics.hpp"
#include "targets/opencl/passes.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

/// The statements of the outermost level, in order. A let or an allocation stands there without its body.
void flatten(const Stmt& statement, std::vector<Stmt>& parts) {
  for (Stmt rest = statement; rest.defined();) {
    const Stmt whole = rest;
    if (const auto* block = whole.as<Block>()) {
      flatten(block->first, parts);
      rest = block->rest;
      continue;
    }
    parts.push_back(whole);
    const auto* let = whole.as<LetStmt>();
    const auto* allocation = whole.as<Allocate>();
    rest = let != nullptr ? let->body : allocation != nullptr ? allocation->body : Stmt();
  }
}

Stmt before(const Stmt& part, const Stmt& rest) {
  if (const auto* let = part.as<LetStmt>()) return LetStmt::make(let->name, let->value, rest);
  if (const auto* array = part.as<Allocate>())
    return Allocate::make(array->name, array->type, array->memory_type, array->extents, array->condition,
                          rest);
  return Block::make(part, rest);
}

class Chooser {
 public:
  Chooser(const std::vector<Stmt>& parts, const std::set<std::string>& constants)
      : parts_(parts), constants_(constants), is_early_(parts.size()) {}

  /// Marks each store that fills an untouched private array from constants, with all that it needs.
  std::vector<bool> choose() {
    int values = 0;
    for (size_t index = 0; index < parts_.size(); ++index) {
      const Stmt& part = parts_[index];
      if (const auto* let = part.as<LetStmt>()) {
        // Unrolling repeats names, and such a let must stay after the uses of the one before it.
        const Source source = lets_.contains(let->name) ? Source::Others : source_of(let->value);
        lets_[let->name] = {index, source};
      } else if (const auto* allocation = part.as<Allocate>()) {
        if (!arrays_.emplace(allocation->name, index).second) touched_.insert(allocation->name);
      } else if (const auto* store = part.as<Store>();
                 store != nullptr && loads_constants(*store) &&
                 values + store->value.type().lanes() <= ir::kMostEarlyValues) {
        values += store->value.type().lanes();
        is_early_[index] = is_early_[arrays_.at(store->name)] = true;
        mark_lets(store->value);
      } else if (only_asks(part)) {
        is_early_[index] = true;
        mark_lets(part);
      } else {
        for (const Load* load : nodes_in<Load>(part)) touched_.insert(load->name);
        for (const Store* other : nodes_in<Store>(part)) touched_.insert(other->name);
      }
    }
    return is_early_;
  }

 private:
  /// The latest that a value is made of.
  enum class Source { Indices, Constants, Others };

  Source source_of_lets(const IRHandle& value) const {
    Source source = Source::Indices;
    for (const Variable* variable : nodes_in<Variable>(value)) {
      if (const auto let = lets_.find(variable->name); let != lets_.end())
        source = std::max(source, let->second.source);
    }
    return source;
  }

  Source source_of(const Expr& value) const {
    Source source = source_of_lets(value);
    for (const Load* load : nodes_in<Load>(value))
      source = std::max(source, constants_.contains(load->name) ? Source::Constants : Source::Others);
    return source;
  }

  bool loads_constants(const Store& store) const {
    return arrays_.contains(store.name) && !touched_.contains(store.name) && is_const_one(store.predicate) &&
           nodes_in<Variable>(store.index).empty() && nodes_in<Load>(store.index).empty() &&
           source_of(store.value) == Source::Constants;
  }

  /// Whether it does nothing but ask for lines, at addresses that follow from indices.
  bool only_asks(const Stmt& part) const {
    const auto asks = std::ranges::count(nodes_in<Call>(part), ir::kAskCall, &Call::name);
    return asks > 0 && asks == std::ssize(nodes_in<Load>(part)) &&
           asks == std::ssize(nodes_in<Evaluate>(part)) && nodes_in<Store>(part).empty() &&
           source_of_lets(part) == Source::Indices;
  }

  void mark_lets(const IRHandle& value) {
    for (const Variable* variable : nodes_in<Variable>(value)) {
      const auto let = lets_.find(variable->name);
      if (let == lets_.end() || is_early_[let->second.part]) continue;
      is_early_[let->second.part] = true;
      mark_lets(parts_[let->second.part].as<LetStmt>()->value);
    }
  }

  const std::vector<Stmt>& parts_;
  const std::set<std::string>& constants_;
  std::vector<bool> is_early_;
  struct Binding {
    size_t part;
    Source source;
  };
  std::map<std::string, Binding> lets_;
  /// Where each private array is allocated.
  std::map<std::string, size_t> arrays_;
  /// Those that a statement which stays has read or written.
  std::set<std::string> touched_;
};

}  // namespace

Stmt load_constants_first(const Stmt& body, const std::set<std::string>& constants) {
  std::vector<Stmt> parts;
  flatten(body, parts);
  const std::vector<bool> is_early = Chooser(parts, constants).choose();
  const auto put_before = [&](bool early, Stmt rest) {
    for (size_t index = parts.size(); index-- > 0;) {
      if (is_early[index] == early) rest = before(parts[index], rest);
    }
    return rest;
  };
  const Stmt late = std::ranges::count(is_early, true) == 0 ? body : put_before(false, Evaluate::make(0));
  return put_before(true, Block::make(Evaluate::make(ir::call(kTurnCall, Halide::Int(32), {})), late));
}

}  // namespace tilewright::targets
