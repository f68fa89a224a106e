// Fourier transforms, their windows, and mel filters.
#include <cmath>
#include <numbers>

#include "relay_lite/import/fourier.hpp"
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

Outputs convert_dft(const Call& call) {
  const int64_t axis = call[0].axis(call.opset() < 20 ? call.integer("axis", 1)
                                                      : (call.optional(2) ? fixed_integer(call[2]) : -2));
  if (axis == call[0].rank() - 1) throw InputError("the last axis holds the real and imaginary parts");
  Term x = move_axis(call[0], axis, -2);
  const bool inverse = call.flag("inverse");
  const bool one_sided = call.flag("onesided");
  const int64_t length = call.optional(1) ? fixed_integer(call[1])
                                          : (inverse && one_sided ? 2 * (x.extent(-2) - 1) : x.extent(-2));
  if (!inverse) return move_axis(fourier_transform(x, length, one_sided ? length / 2 + 1 : length), -2, axis);
  if (one_sided) {
    // Each bin between the ends also stands for its mirror image.
    x = slice(x, -2, 0, length / 2 + 1);
    const Term bins = unsqueeze(iota(call.builder(), x.extent(-2)), {1});
    x = select(equal(bins, 0) | equal(bins * 2, static_cast<double>(length)), x, x * 2);
  }
  const Term y = fourier_transform(x, length, length, true) / static_cast<double>(length);
  return move_axis(one_sided ? slice(y, -1, 0, 1) : y, -2, axis);
}

Outputs convert_stft(const Call& call) {
  const Term signal = call[0].rank() == 2 ? unsqueeze(call[0], {2}) : call[0];
  const int64_t step = fixed_integer(call[1]);
  const int64_t length = call.optional(3) ? fixed_integer(call[3]) : call[2].extent(0);
  if (step < 1 || length < 1 || length > signal.size(1).most())
    throw InputError("frames of {} every {} do not suit {}", length, step, to_string(signal.type()));
  const Term starts =
      iota(call.builder(), max((signal.size(1) - length) / step + 1, 1)) * static_cast<double>(step);
  const Term frames = gather(signal, unsqueeze(starts, {1}) + iota(call.builder(), length), 1);
  return fourier_transform(call.optional(2) ? frames * unsqueeze(call[2], {1}) : frames, length,
                           call.flag("onesided", true) ? length / 2 + 1 : length);
}

/// a - b cos(angle) + c cos(2 angle).
Term cosine_window(const Call& call, double a, double b, double c) {
  const int64_t size = fixed_integer(call[0]);
  const auto period = static_cast<double>(call.flag("periodic", true) ? size : size - 1);
  const Term angles = iota(call.builder(), size, DType::Float64) * (2 * std::numbers::pi / period);
  const Term window = a - unary(ops::UnaryKind::Cos, angles) * b + unary(ops::UnaryKind::Cos, angles * 2) * c;
  return cast(window, call.dtype("output_datatype", DType::Float32));
}

/// Triangles between edges that are evenly spaced in mels, and rounded down to whole bins.
Outputs convert_mel_matrix(const Call& call) {
  const auto scalar = [&](size_t input) { return fixed_number(call[input]); };
  const int64_t filters = fixed_integer(call[0]);
  check_node_count(filters);
  const double low = std::log1p(scalar(3) / 700);
  const double high = std::log1p(scalar(4) / 700);
  const Term mels =
      iota(call.builder(), filters + 2, DType::Float64) * ((high - low) / static_cast<double>(filters + 2)) +
      low;
  const Term edges = floor((exp(mels) - 1) * 700 * (scalar(1) + 1) / scalar(2));
  const Term left = slice(edges, 0, 0, -2), centre = slice(edges, 0, 1, -1), right = slice(edges, 0, 2, kEnd);
  const Term bins = unsqueeze(iota(call.builder(), fixed_integer(call[1]) / 2 + 1, DType::Float64), {1});
  const Term slope =
      select(less(bins, centre), (bins - left) / (centre - left), (right - bins) / (right - centre));
  return cast(select(equal(bins, centre), 1, relu(slope)), call.dtype("output_datatype", DType::Float32));
}

}  // namespace

Operators signal_operators() {
  using C = const Call&;
  constexpr std::string_view kLength = "Up to 4,096 points";
  return {
      {"BlackmanWindow", [](C c) -> Outputs { return cosine_window(c, 0.42, 0.5, 0.08); }},
      {"DFT", convert_dft, kLength},
      {"HammingWindow", [](C c) -> Outputs { return cosine_window(c, 25.0 / 46, 21.0 / 46, 0); }},
      {"HannWindow", [](C c) -> Outputs { return cosine_window(c, 0.5, 0.5, 0); }},
      {"MelWeightMatrix", convert_mel_matrix},
      {"STFT", convert_stft, kLength},
  };
}

}  // namespace tilewright::importers::onnx
