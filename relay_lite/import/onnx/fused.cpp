// The operators that ONNX Runtime's optimiser fuses, which stay in the models that it saves.
#include "relay_lite/import/onnx/activations.hpp"
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

/// The fourth input is added before the activation.
Outputs convert_fused_conv(const Call& call) {
  const Term y = call.optional(3) ? convolution(call) + call[3] : convolution(call);
  const std::vector<double> parameters = call.numbers("activation_params");
  if (!call.has("activation")) return y;
  const auto parameter = [&](size_t index) {
    return [&parameters, index](double otherwise) {
      return index < parameters.size() ? parameters[index] : otherwise;
    };
  };
  return named_activation(call.text("activation"), parameter(0), parameter(1))(y);
}

Outputs convert_fused_gemm(const Call& call) {
  const Term y = general_product(call);
  if (!call.has("activation")) return y;
  const auto parameter = [&](const char* name) {
    return [&call, name](double otherwise) { return call.number(name, otherwise); };
  };
  const std::string name = call.text("activation");
  return named_activation(name, parameter("activation_alpha"),
                          parameter(name == "Selu" ? "activation_gamma" : "activation_beta"))(y);
}

/// With `transBatch`, an operand's rows come before its batch axes.
Outputs convert_fused_matmul(const Call& call) {
  const auto operand = [&](size_t index, std::string_view batch_flag, std::string_view flag) {
    const bool rows_first = call.flag(batch_flag), transposed = call.flag(flag);
    if (call[index].rank() < 2) return call[index];
    const Term x = rows_first ? move_axis(call[index], 0, -2) : call[index];
    return transposed ? move_axis(x, -1, -2) : x;
  };
  return matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB")) *
         call.number("alpha", 1);
}

}  // namespace

Operators fused_operators() {
  return {{"com.microsoft.FusedConv", convert_fused_conv},
          {"com.microsoft.FusedGemm", convert_fused_gemm},
          {"com.microsoft.FusedMatMul", convert_fused_matmul},
          {"com.microsoft.TransposeMatMul", convert_fused_matmul}};
}

}  // namespace tilewright::importers::onnx
