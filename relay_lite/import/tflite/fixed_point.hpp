// TFLite's integer arithmetic for 8-bit models. One rounding that differs early in such a model grows to many
// steps by its end, so the layers that make up most of one round exactly as TFLite's reference kernels do.
// Each layer gives an absent term unless its operands and its output are all quantised to 8 bits.
#pragma once

#include "relay_lite/import/tflite/call.hpp"

namespace tilewright::importers::tflite {

/// Multiplies int32 values by real factors, one for all or one a channel, and rounds as TFLite does.
/// Without `keeps_negatives`, a negative result may be one too high.
Term rescale(Term x, const std::vector<double>& factors, bool keeps_negatives = true);

/// Where a convolution or a fully connected layer has its operands.
struct LinearInputs {
  size_t data = 0, weights = 1, bias = 2;
};

/// Computes a channels-last result from (data, weights, bias), which are all floats or all integers.
using LinearLayer = std::function<Term(Term, Term, Term)>;

Term fixed_point_linear(const Call& call, const LinearInputs& inputs, int activation,
                        const LinearLayer& layer);

/// Add, Sub or Mul of the first two inputs.
Term fixed_point_binary(const Call& call, ops::BinaryKind kind, int activation);

}  // namespace tilewright::importers::tflite
