// The inputs and outputs of one entry point: what the caller has given or bound, and the sizes that follow.
#pragma once

#include <map>
#include <string>

#include "ops/live_sizes.hpp"
#include "runtime/binding.hpp"
#include "runtime/executor.hpp"

namespace tilewright {

/// Whatever does not fit the entry point is an InputError.
class Ports {
 public:
  /// Both must outlive it.
  Ports(const Entry& entry, Executor& executor) : preset(entry.preset), entry_(entry), executor_(executor) {}

  const Entry& entry() const { return entry_; }
  /// Without `wait`, the tensors must stay as they are until the device has finished.
  void set_inputs(const TensorMap& inputs, bool wait);
  void bind(const std::string& name, Binding binding);
  void set_shape(const std::string& name, const Shape& shape);
  void unbind(const std::string& name);

  /// What the inputs say of a run's sizes.
  SizeReader read_sizes() const;
  /// Once all the sizes are known: checks the inputs against them, and copies those that are bound.
  void before_steps();
  /// Copies the outputs that are bound.
  void after_steps();
  TensorMap outputs();

  /// As Entry::preset.
  SizeValues preset;

 private:
  /// Null if it has been neither set nor bound.
  const TensorType* type_of(const NamedView& input) const;
  Tensor bound_value(const Binding& binding);
  void copy_out(const Binding& binding);

  const Entry& entry_;
  Executor& executor_;
  std::map<std::string, Binding> bindings_;
  /// The inputs that `set_inputs` has given a value.
  std::map<std::string, TensorType> given_;
};

}  // namespace tilewright
