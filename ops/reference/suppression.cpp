#include <algorithm>
#include <cmath>

#include "ops/reference/reference.hpp"

namespace tilewright::reference {
namespace {

/// Intersection over union of two boxes, each given by two opposite corners. `margin` is added to each
/// length.
double overlap(const double* a, const double* b, double margin) {
  const auto area = [&](const double* box) {
    return (std::abs(box[2] - box[0]) + margin) * (std::abs(box[3] - box[1]) + margin);
  };
  double intersection = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    const double shared = std::min(a_high, b_high) - std::max(a_low, b_low);
    intersection *= shared < 0 ? 0 : shared + margin;
  }
  return intersection > 0 ? intersection / (area(a) + area(b) - intersection) : 0;
}

/// The boxes that score above the threshold, best first.
template <typename T>
std::vector<int64_t> ranked(std::span<const T> scores, double threshold) {
  std::vector<int64_t> order;
  for (int64_t box = 0; box < std::ssize(scores); ++box) {
    if (scores[box] > threshold) order.push_back(box);
  }
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return scores[a] > scores[b]; });
  return order;
}

}  // namespace

Tensor run(const ops::NonMaxSuppression& op, Inputs in, const TensorType&) {
  const std::vector<double> corners = in[0].to_doubles();
  // Scores are many and are only compared, so they are not widened.
  const bool wide = in[1].dtype() == DType::Float64;
  const Tensor scores = wide ? in[1] : in[1].cast(DType::Float32);
  const int64_t most = in[2].to_integers()[0];
  const double limit = in[3].to_doubles()[0];
  const double threshold = in[4].to_doubles()[0];
  const int64_t classes = in[1].shape()[1];
  const int64_t count = in[1].shape()[2];
  std::vector<int64_t> rows;
  for (int64_t list = 0; list * count < scores.size(); ++list) {
    const int64_t batch = list / classes;
    const double* const boxes = &corners[batch * count * 4];
    std::vector<int64_t> order = wide
                                     ? ranked(scores.values<double>().subspan(list * count, count), threshold)
                                     : ranked(scores.values<float>().subspan(list * count, count), threshold);
    if (op.candidates > 0 && std::ssize(order) > op.candidates) order.resize(op.candidates);
    std::vector<int64_t> kept;
    for (const int64_t box : order) {
      if (std::ssize(kept) >= most) break;
      // Rounded as the limit was, so that an overlap of exactly the limit is not above it.
      const auto hides = [&](int64_t other) {
        return static_cast<float>(overlap(boxes + 4 * box, boxes + 4 * other, op.in_pixels ? 1 : 0)) >
               static_cast<float>(limit);
      };
      if (std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      rows.insert(rows.end(), {batch, list % classes, box});
    }
  }
  return Tensor::from({std::ssize(rows) / 3, 3}, rows);
}

}  // namespace tilewright::reference
