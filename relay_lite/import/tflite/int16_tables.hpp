// TFLite's approximations of tanh, the logistic function and softmax for int16 activations. They lie up to 60
// steps from the true functions, so a model's answers are TFLite's only if they are followed. Each function
// gives an absent term unless its input and its output are quantised to 16 bits.
#pragma once

#include "relay_lite/import/tflite/call.hpp"

namespace tilewright::importers::tflite {

/// Tanh or Sigmoid, as TFLite's default kernels compute them.
Term int16_curve(const Call& call, ops::UnaryKind kind);

Term int16_softmax(const Call& call, double beta);

}  // namespace tilewright::importers::tflite
