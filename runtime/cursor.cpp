#include "runtime/cursor.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ops/limits.hpp"
#include "runtime/descriptions.hpp"

namespace tilewright {

Cursor::Cursor(const Package& package, SizeTable& sizes, std::function<bool(const View&)> is_true)
    : package_(package), sizes_(sizes), is_true_(std::move(is_true)), entries_(entries_of(package)) {
  for (const Step& step : package.steps) conditions_.push_back(sizes.add(step.conditions));
  for (const Entry* entry : entries_) {
    auto& sides = rules_.emplace_back();
    for (const SizeRule& rule : entry->rules) sides.emplace_back(sizes.add(rule.left), sizes.add(rule.right));
  }
}

void Cursor::begin(size_t entry, const SizeValues& values) {
  entry_ = entry;
  position_ = entries_[entry]->first_step;
  loops_.clear();
  sizes_.forget_all();
  sizes_.set(values);
  check_rules();
}

std::optional<size_t> Cursor::next(size_t end) {
  for (;;) {
    if (!loops_.empty() && position_ == loops_.back().end) {
      ++loops_.back().trip;
      start_trip();
      continue;
    }
    if (position_ >= end) return std::nullopt;
    const size_t step = position_++;
    if (const Step& planned = package_.steps[step]; planned.kind == StepKind::Loop) {
      loops_.push_back(
          {step, position_ + planned.repeat.steps, 0, planned.repeat.limit.evaluate(sizes_.values())});
      start_trip();
    } else if (is_due(step)) {
      return step;
    }
  }
}

void Cursor::learn(const SizeValues& values) {
  sizes_.set(values);
  check_rules();
}

void Cursor::start_trip() {
  const Loop loop = loops_.back();
  const Step& step = package_.steps[loop.step];
  const std::string& counter = step.repeat.counter.symbol()->name;
  if (loop.trip < loop.limit && (step.inputs.empty() || is_true_(step.inputs[0]))) {
    sizes_.set(counter, loop.trip);
    position_ = loop.step + 1;
  } else {
    if (loop.trip == kMaxTensorElements)
      throw InputError("{}: the loop is past the limit of {} trips", describe_layers(step.layers), loop.trip);
    sizes_.forget(counter);
    if (!step.inputs.empty()) sizes_.set(step.repeat.trips.symbol()->name, loop.trip);
    position_ = loop.end;
    loops_.pop_back();
  }
  check_rules();
}

bool Cursor::is_due(size_t step) {
  if (package_.steps[step].variant > 0 && variant_has_run_) return false;
  variant_has_run_ =
      std::ranges::all_of(conditions_[step], [&](SizeTable::Slot slot) { return sizes_[slot] >= 0; });
  return variant_has_run_;
}

void Cursor::check_rules() {
  for (size_t index = 0; index < rules_[entry_].size(); ++index) {
    const auto [left, right] = rules_[entry_][index];
    const SizeRule& rule = entries_[entry_]->rules[index];
    if (!sizes_.is_set(left) || !sizes_.is_set(right) || rule.is_met(sizes_[left], sizes_[right])) continue;
    throw InputError("{}, but at these sizes they are {} and {}", rule.text, sizes_[left], sizes_[right]);
  }
}

}  // namespace tilewright
