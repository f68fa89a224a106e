// The activations that recurrent and fused operators name in an attribute.
#pragma once

#include "relay_lite/import/importer.hpp"

namespace tilewright::importers::onnx {

using Activation = std::function<Term(Term)>;

/// Gives an activation's parameter, or else the default. It is called only if the activation has that one.
using ActivationParameter = std::function<double(double otherwise)>;

/// The name is an operator's, in any case. An unknown one is an InputError.
Activation named_activation(std::string name, const ActivationParameter& first,
                            const ActivationParameter& second);

}  // namespace tilewright::importers::onnx
