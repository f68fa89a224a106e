#include "relay_lite/import/fourier.hpp"

#include <cmath>
#include <numbers>

#include "core/error.hpp"

namespace tilewright::importers {
namespace {

constexpr int64_t kLongestTransform = 4096;

}  // namespace

Term fourier_transform(Term x, int64_t length, int64_t bins, bool inverse) {
  const int64_t parts = x.extent(-1);
  if (x.rank() < 2 || parts < 1 || parts > 2)
    throw InputError("{} is neither a real nor a complex signal", to_string(x.type()));
  if (length < 1 || length > kLongestTransform)
    throw InputError("the transform's length must be from 1 to {}, not {}", kLongestTransform, length);
  x = slice(x, -2, 0, length);
  const int64_t samples = x.extent(-2);
  // Exact at quarter turns, so that what should cancel does.
  std::vector<double> cosines(4 * length);
  for (int64_t step = 0; step < 4 * length; ++step)
    cosines[step] =
        step % (2 * length) == length
            ? 0
            : std::cos(std::numbers::pi / 2 * static_cast<double>(step) / static_cast<double>(length));
  Tensor matrix({DType::Float64, {samples * parts, bins * 2}});
  double* entry = matrix.values<double>().data();
  for (int64_t row = 0; row < samples * parts; ++row) {
    for (int64_t column = 0; column < bins * 2; ++column) {
      // An imaginary input is a quarter turn ahead, and an imaginary output is read a quarter turn behind.
      const int64_t turned = 4 * (row / parts * (column / 2) % length);
      const int64_t quarters = row % parts - column % 2 + 8;
      *entry++ = cosines[((inverse ? turned : -turned) + quarters * length) % (4 * length)];
    }
  }
  Shape shape = x.shape();
  shape[shape.size() - 2] = bins;
  shape.back() = 2;
  return reshape(matmul(reshape(x, {-1, samples * parts}), x.builder().constant(matrix.cast(x.dtype()))),
                 shape);
}

}  // namespace tilewright::importers
