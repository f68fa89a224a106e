#include "relay_lite/import/onnx/activations.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

namespace tilewright::importers::onnx {

Activation named_activation(std::string name, const ActivationParameter& first,
                            const ActivationParameter& second) {
  const auto softplus = [](Term x) { return unary(ops::UnaryKind::Softplus, x); };
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (name == "sigmoid") return sigmoid;
  if (name == "tanh") return build::tanh;
  if (name == "relu") return relu;
  if (name == "hardswish") return hard_swish;
  if (name == "softsign") return [](Term x) { return x / (abs(x) + 1); };
  if (name == "softplus") return softplus;
  if (name == "leakyrelu") return [a = first(0.01)](Term x) { return leaky_relu(x, a); };
  if (name == "thresholdedrelu") return [a = first(1)](Term x) { return select(less(a, x), x, 0); };
  if (name == "elu") return [a = first(1)](Term x) { return elu(x, a); };
  if (name == "selu")
    return [a = first(1.67326319), b = second(1.05070102)](Term x) { return elu(x, a) * b; };
  if (name == "affine") return [a = first(1), b = second(0)](Term x) { return x * a + b; };
  if (name == "clip") return [a = first(-HUGE_VAL), b = second(HUGE_VAL)](Term x) { return clip(x, a, b); };
  if (name == "scaledtanh") return [a = first(1), b = second(1)](Term x) { return tanh(x * b) * a; };
  if (name == "hardsigmoid")
    return [a = first(0.2), b = second(0.5)](Term x) { return hard_sigmoid(x, a, b); };
  if (name == "parametricsoftplus")
    return [=, a = first(1), b = second(1)](Term x) { return softplus(x * b) * a; };
  throw InputError("the activation \"{}\" is unknown", name);
}

}  // namespace tilewright::importers::onnx
