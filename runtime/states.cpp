#include "runtime/states.hpp"

#include "core/error.hpp"

namespace tilewright {

View States::view_of(size_t state) const {
  View view = package_.states[state].view;
  view.type = held_[state].type.value();
  return view;
}

void States::prepare(const Entry& entry, SizeReader& reader) {
  // The layers of a model mostly have states of one type, which need only be read once.
  const StateUse* last = nullptr;
  const auto read = [&](const StateUse& use) {
    const TensorType& type = held_[use.state].type.value();
    if (use.before == type ||
        (last != nullptr && last->before == use.before && held_[last->state].type == type))
      return;
    reader.read(fmt::format("the state \"{}\"", package_.states[use.state].name), use.before, type);
    last = &use;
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
  const StateUse* last = nullptr;
  for (const StateUse& use : entry.state_uses) {
    held_[use.state] =
        last != nullptr && last->after == use.after ? held_[last->state] : Held{use.after.at(sizes), true};
    last = &use;
  }
}

TensorMap States::values() {
  TensorMap tensors;
  for (size_t state = 0; state < held_.size(); ++state) {
    if (held_[state].type) tensors[package_.states[state].name] = storage_.read(view_of(state));
  }
  return tensors;
}

}  // namespace tilewright
