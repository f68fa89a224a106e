// What a package stores so that a session can try it.
#pragma once

#include "accuracy/checker.hpp"

namespace tilewright {

class SelfTestMaker {
 public:
  /// Runs the reference, on the first entry point that takes inputs of these names. Inputs that do not fit,
  /// or that could show no fault, are an InputError.
  SelfTestMaker(const Graph& graph, const TensorMap& inputs);

  SelfTest for_precision(Precision precision);

 private:
  Checker checker_;
};

}  // namespace tilewright
