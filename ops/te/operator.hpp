// A user's operator: an algorithm, and any schedules for it. It is a value, and no registry knows of it.
#pragma once

#include "ops/graph.hpp"
#include "ops/te/schedule.hpp"

namespace tilewright::te {

class Operator {
 public:
  /// `inputs` are placeholders, among them all that `output` depends on.
  Operator(std::string name, const std::vector<StageRef>& inputs, const StageRef& output);

  /// From opt level 2 on, its target uses this in place of the generic template. Of several for one target
  /// the first is the default, and the tuner tries them all. One with the same target and name is replaced.
  void add(const Schedule& schedule);
  /// The same with these knobs fixed, in each schedule that has them.
  Operator pinned(const std::map<std::string, int64_t>& config) const;

  const std::string& name() const { return name_; }
  /// The inputs, and then each stage after those that it reads.
  const std::vector<StageRef>& stages() const { return stages_; }
  std::span<const StageRef> inputs() const { return std::span(stages_).first(inputs_); }
  const StageRef& output() const { return stages_.back(); }
  /// The one stage of this name.
  const StageRef& stage(const std::string& name) const;
  const std::vector<Schedule>& schedules() const { return schedules_; }
  /// Operations on floats, or on integers that depend on the data.
  int64_t flops() const;

  /// The primitive that stands for the operator as it is now, for GraphBuilder::add.
  Op primitive() const { return ops::Custom{std::make_shared<const Operator>(*this)}; }
  /// A graph of this operator alone, with its placeholders' and its output's names.
  Graph graph() const;
  /// The shape rule.
  TensorType result_for(std::span<const TensorType> arguments) const;

 private:
  std::string name_;
  std::vector<StageRef> stages_;
  size_t inputs_;
  std::vector<Schedule> schedules_;
};

}  // namespace tilewright::te
