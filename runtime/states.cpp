#include "runtime/states.hpp"

#include "core/error.hpp"

namespace tilewright {

View States::view_of(size_t state) const {
  View view = package_.states[state].view;
  view.type = held_[state].type.value();
  return view;
}

void States::prepare(const Entry& entry, SizeReader& reader) {
  const auto read = [&](const StateUse& use) {
    if (use.before == held_[use.state].type) return;
    reader.read(fmt::format("the state \"{}\"", package_.states[use.state].name), use.before,
                held_[use.state].type.value());
  };
  for (const StateUse& use : entry.state_uses) {
    if (held_[use.state].has_advanced) read(use);
  }
  for (const StateUse& use : entry.state_uses) {
    Held& held = held_[use.state];
    if (held.has_advanced) continue;
    const std::optional<Tensor>& initial = package_.states[use.state].initial;
    if (const TensorType type = initial ? initial->type() : starting_type(use.before, reader.values);
        type != held.type) {
      held.type = type;
      storage_.write(view_of(use.state), initial ? *initial : Tensor(type));
    }
    read(use);
  }
}

void States::advance(const Entry& entry, const SizeValues& sizes) {
  for (const StateUse& use : entry.state_uses) held_[use.state] = {use.after.at(sizes), true};
}

TensorMap States::values() {
  TensorMap tensors;
  for (size_t state = 0; state < held_.size(); ++state) {
    if (held_[state].type) tensors[package_.states[state].name] = storage_.read(view_of(state));
  }
  return tensors;
}

}  // namespace tilewright
