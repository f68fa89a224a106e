#include "ops/te/schedule.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "core/error.hpp"
#include "ops/libraries.hpp"
#include "ops/limits.hpp"
#include "ops/te/operator.hpp"

namespace tilewright::te {
namespace {

/// All but the reference.
constexpr std::span kTargets = std::span(kLibraryNames).subspan<1>();
constexpr size_t kMostKnobs = 32;
constexpr size_t kMostKnobValues = 256;
constexpr size_t kMostDirectives = 1000;
constexpr size_t kMostLoops = 100;
constexpr int64_t kMostLanes = 64;
constexpr int64_t kMostPadding = 64;

/// The names of knobs and schedules go into tuning records and command lines.
void expect_word(const char* what, const std::string& name) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  if (name.empty() || name.size() > 64 || name.find_first_not_of(kLetters) != std::string::npos)
    throw InputError("the name of a {} is up to 64 ASCII letters, digits and _, not \"{}\"", what, name);
}

int64_t saturating_product(int64_t a, int64_t b) {
  return std::clamp<int64_t>(std::clamp(a, -kMaxTensorElements, kMaxTensorElements) *
                                 std::clamp(b, -kMaxTensorElements, kMaxTensorElements),
                             -kMaxTensorElements, kMaxTensorElements);
}

const char* participle(LoopKind kind) {
  return std::array{"the place of a copy", "unrolled", "vectorised", "bound to blocks", "bound to threads"}
      .at(static_cast<size_t>(kind));
}

bool depends_on(const Stage& stage, const Stage& source, std::set<const Stage*>& seen) {
  if (!stage.body || !seen.insert(&stage).second) return false;
  return std::ranges::any_of(nodes_of(stage.body), [&](const Node* node) {
    return node->source && (node->source.get() == &source || depends_on(*node->source, source, seen));
  });
}

}  // namespace

int64_t Amount::value(const std::map<std::string, int64_t>& config) const {
  int64_t product = saturating_product(number, 1);
  for (const std::string& knob : knobs) product = saturating_product(product, config.at(knob));
  return product;
}

Amount operator*(Amount a, const Amount& b) {
  a.number = saturating_product(a.number, b.number);
  a.knobs.insert(a.knobs.end(), b.knobs.begin(), b.knobs.end());
  return a;
}

Schedule::Schedule(const Operator& op, std::string target, std::string name)
    : target_(std::move(target)), name_(std::move(name)), stages_(op.stages()) {
  if (std::ranges::count(kTargets, target_) == 0)
    throw InputError("a schedule is for one of {}, not \"{}\"", fmt::join(kTargets, ", "), target_);
  expect_word("schedule", name_);
  for (const StageRef& stage : stages_) states_.emplace_back(*stage);
}

Amount Schedule::knob(std::string name, std::vector<int64_t> values, std::optional<int64_t> initial) {
  expect_word("knob", name);
  if (std::ranges::count(knobs_, name, &Knob::name) > 0) throw InputError("there are two knobs \"{}\"", name);
  if (knobs_.size() == kMostKnobs) throw InputError("a schedule has at most {} knobs", kMostKnobs);
  if (values.empty() || values.size() > kMostKnobValues || std::ranges::min(values) < 0)
    throw InputError("the knob \"{}\" needs 1 to {} values, none negative", name, kMostKnobValues);
  const int64_t first = initial.value_or(values[0]);
  const std::set<int64_t> sorted(values.begin(), values.end());
  if (!sorted.contains(first))
    throw InputError("the knob \"{}\" must be one of {}, not {}", name, fmt::join(sorted, ", "), first);
  knobs_.push_back({name, {sorted.begin(), sorted.end()}, first});
  Amount amount;
  amount.knobs = {std::move(name)};
  return amount;
}

int Schedule::position_of(const StageRef& stage) const {
  const auto found = std::ranges::find(stages_, stage);
  if (found == stages_.end())
    throw InputError("stage \"{}\": it is no part of this schedule's operator", stage ? stage->name : "");
  return static_cast<int>(found - stages_.begin());
}

std::vector<Loop> Schedule::loops(const StageRef& stage) const {
  std::vector<Loop> result;
  for (const int loop : states_[position_of(stage)].order) result.push_back({stage, loop});
  if (!stage->body) throw InputError("stage \"{}\": a placeholder has no loops", stage->name);
  return result;
}

void Schedule::add_on_loops(Directive directive, const std::vector<Loop>& loops) {
  if (loops.empty()) throw InputError("a directive needs a loop");
  directive.stage = position_of(loops[0].stage);
  for (const Loop& loop : loops) {
    if (position_of(loop.stage) != directive.stage) {
      throw InputError("stage \"{}\": its loops cannot be mixed with those of \"{}\"", loops[0].stage->name,
                       loop.stage->name);
    }
    directive.loops.push_back(loop.index);
  }
  add(directive);
}

std::pair<Loop, Loop> Schedule::split(const Loop& loop, const Amount& factor) {
  add_on_loops({.action = Action::Split, .amount = factor}, {loop});
  const int made = static_cast<int>(states_[position_of(loop.stage)].loops.size());
  return {{loop.stage, made - 2}, {loop.stage, made - 1}};
}

Loop Schedule::fuse(const Loop& outer, const Loop& inner) {
  add_on_loops({Action::Fuse}, {outer, inner});
  return {outer.stage, static_cast<int>(states_[position_of(outer.stage)].loops.size()) - 1};
}

void Schedule::reorder(const std::vector<Loop>& loops) { add_on_loops({Action::Reorder}, loops); }
void Schedule::vectorize(const Loop& loop) { add_on_loops({Action::Vectorize}, {loop}); }
void Schedule::unroll(const Loop& loop) { add_on_loops({Action::Unroll}, {loop}); }

void Schedule::bind(const Loop& loop, Binding binding) {
  add_on_loops({binding == Binding::Block ? Action::Block : Action::Thread}, {loop});
}

void Schedule::stage(const StageRef& tensor, const Loop& at, const Staging& staging) {
  add_on_loops({.action = Action::Stage, .source = position_of(tensor), .staging = staging}, {at});
}

void Schedule::prefetch(const Loop& loop, const Amount& copies) {
  add_on_loops({.action = Action::Prefetch, .amount = copies}, {loop});
}

void Schedule::compute_inline(const StageRef& stage) { add({Action::Inline, position_of(stage)}); }
void Schedule::compute_root(const StageRef& stage) { add({Action::Root, position_of(stage)}); }

void Schedule::add(const Directive& directive) {
  for (const int position : {directive.stage, directive.source}) {
    if (position < 0 || position >= std::ssize(stages_)) throw InputError("there is no stage {}", position);
  }
  try {
    check(directive);
  } catch (const InputError& error) {
    throw InputError("stage \"{}\": {}", stages_[directive.stage]->name, error.what());
  }
  directives_.push_back(directive);
  StageState& state = states_[directive.stage];
  (directive.action == Action::Inline ? state.is_inline : state.is_root) = true;
  if (!directive.loops.empty()) state.apply(directive.action, directive.loops);
}

void Schedule::check(const Directive& directive) const {
  const Stage& stage = *stages_[directive.stage];
  const StageState& state = states_[directive.stage];
  const Action action = directive.action;
  if (directives_.size() == kMostDirectives || state.loops.size() > kMostLoops)
    throw InputError("it is past the limit of {} directives or {} loops", kMostDirectives, kMostLoops);
  if (!stage.body) throw InputError("a placeholder has no loops");
  if (action == Action::Inline ? state.is_root : state.is_inline)
    throw InputError("it cannot be inlined and also have loops of its own");

  const size_t expected = action >= Action::Inline ? 0 : (action == Action::Fuse ? 2 : 1);
  if (action != Action::Reorder && directive.loops.size() != expected)
    throw InputError("the directive takes {} loops, not {}", expected, directive.loops.size());
  for (const int index : directive.loops) {
    if (index < 0 || index >= std::ssize(state.loops)) throw InputError("it has no loop {}", index);
    const LoopTree::Loop& loop = state.loops[index];
    if (std::ranges::count(state.order, index) == 0)
      throw InputError("the loop \"{}\" is gone, as it was split or fused", loop.name);
    if (std::ranges::count(directive.loops, index) > 1)
      throw InputError("the loop \"{}\" is named twice", loop.name);
    if (action <= Action::Fuse && (loop.kind != LoopKind::Serial || loop.holds_copy)) {
      throw InputError("the loop \"{}\" is already {}, so it cannot be split or fused", loop.name,
                       participle(loop.kind));
    }
  }

  switch (action) {
    case Action::Split: return check_amount(directive.amount, "a split's factor", 1, kMaxTensorElements);
    case Action::Fuse: {
      const LoopTree::Loop& outer = state.loops[directive.loops[0]];
      const LoopTree::Loop& inner = state.loops[directive.loops[1]];
      if (std::ranges::search(state.order, directive.loops).empty())
        throw InputError("\"{}\" is not just inside \"{}\", so they cannot be fused", inner.name, outer.name);
      if (outer.reduces != inner.reduces)
        throw InputError("only one of \"{}\" and \"{}\" reduces, so they cannot be fused", outer.name,
                         inner.name);
      return;
    }
    case Action::Stage: return check_staging(directive);
    case Action::Prefetch: return check_amount(directive.amount, "a prefetch's copies", 0, 2);
    case Action::Inline:
      if (stage.reduces()) throw InputError("a reduction cannot be inlined");
      if (&stage == stages_.back().get()) throw InputError("the output cannot be inlined");
      return;
    case Action::Reorder:
    case Action::Root: return;
    default: return check_mark(directive);
  }
}

void Schedule::check_amount(const Amount& amount, const char* what, int64_t lowest, int64_t highest) const {
  std::map<std::string, int64_t> least;
  std::map<std::string, int64_t> most;
  for (const std::string& name : amount.knobs) {
    const auto knob = std::ranges::find(knobs_, name, &Knob::name);
    if (knob == knobs_.end()) throw InputError("the knob \"{}\" belongs to another schedule", name);
    least[name] = knob->values.front();
    most[name] = knob->values.back();
  }
  for (const int64_t value : {amount.value(least), amount.value(most)}) {
    if (value < lowest || value > highest)
      throw InputError("{} must be from {} to {}, not {}", what, lowest, highest, value);
  }
}

void Schedule::check_mark(const Directive& directive) const {
  const LoopTree::Loop& loop = states_[directive.stage].loops[directive.loops[0]];
  if (loop.kind != LoopKind::Serial)
    throw InputError("the loop \"{}\" is already {}", loop.name, participle(loop.kind));
  if (loop.reduces && directive.action != Action::Unroll) {
    throw InputError("the loop \"{}\" reduces, so it cannot be {}: its steps would race for one total",
                     loop.name, participle(kind_of(directive.action)));
  }
  if (directive.action == Action::Thread && target_ == "cpu")
    throw InputError("the CPU has no work-groups: bind \"{}\" to blocks, which its threads share", loop.name);
}

void Schedule::check_staging(const Directive& directive) const {
  const Stage& source = *stages_[directive.source];
  const Staging& staging = directive.staging;
  std::set<const Stage*> seen;
  if (!depends_on(*stages_[directive.stage], source, seen))
    throw InputError("it does not read \"{}\", so it cannot stage it", source.name);
  if (staging.space == Space::Local && target_ == "cpu")
    throw InputError("the CPU has no local memory: stage \"{}\" in private memory", source.name);
  check_amount(staging.vector, "a copy's vector", 1, kMostLanes);
  check_amount(staging.padding, "a copy's padding", 0, kMostPadding);
  std::vector<int> axes(source.type.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!staging.order.empty() && !std::ranges::is_permutation(staging.order, axes))
    throw InputError("the order of the copy of \"{}\" must list its {} axes once each", source.name,
                     axes.size());
  for (const Directive& earlier : directives_) {
    if (earlier.action == Action::Stage && earlier.stage == directive.stage &&
        earlier.source == directive.source && earlier.staging.space == staging.space) {
      throw InputError("it already stages \"{}\" in that memory", source.name);
    }
  }
}

void Schedule::check_complete() const {
  for (int stage = 0; stage < std::ssize(stages_); ++stage) {
    try {
      check_complete(stage);
    } catch (const InputError& error) {
      throw InputError("stage \"{}\": {}", stages_[stage]->name, error.what());
    }
  }
}

void Schedule::check_complete(int stage) const {
  const StageState& state = states_[stage];
  for (const int index : state.order) {
    const LoopTree::Loop& loop = state.loops[index];
    if (loop.kind != LoopKind::Vector) continue;
    if (index != state.order.back())
      throw InputError("the vectorised loop \"{}\" is not innermost", loop.name);
    if (loop.holds_copy) throw InputError("nothing can be staged at the vectorised loop \"{}\"", loop.name);
  }
  const auto depth = [&](const Directive& copy) { return std::ranges::find(state.order, copy.loops[0]); };
  for (const Directive& local : directives_) {
    if (local.stage != stage || local.action != Action::Stage || local.staging.space != Space::Local)
      continue;
    for (const Directive& other : directives_) {
      if (other.stage == stage && other.action == Action::Stage && other.source == local.source &&
          depth(other) < depth(local)) {
        throw InputError("its private copy of \"{}\" is made outside the local one",
                         stages_[local.source]->name);
      }
    }
  }
}

Schedule Schedule::pinned(const std::map<std::string, int64_t>& config) const {
  Schedule result = *this;
  for (const auto& [name, value] : config) {
    const auto knob = std::ranges::find(result.knobs_, name, &Knob::name);
    if (knob == result.knobs_.end()) continue;
    if (std::ranges::count(knob->values, value) == 0)
      throw InputError("the knob \"{}\" must be one of {}, not {}", name, fmt::join(knob->values, ", "),
                       value);
    *knob = {name, {value}, value};
  }
  return result;
}

}  // namespace tilewright::te
