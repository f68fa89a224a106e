#include "relay_lite/import/fourier.hpp"

#include <cmath>
#include <numbers>

#include "relay_lite/import/importer.hpp"

namespace tilewright::importers {
namespace {

constexpr int64_t kLongestTransform = 4096;

}  // namespace

Term fourier_transform(Term x, int64_t length, int64_t bins, bool inverse) {
  const int64_t parts = x.extent(-1);
  if (!is_float(x.dtype()) || x.rank() < 2 || parts < 1 || parts > 2)
    throw InputError("{} is neither a real nor a complex signal", to_string(x.type()));
  if (length < 1 || length > kLongestTransform)
    throw InputError("the transform's length must be from 1 to {}, not {}", kLongestTransform, length);
  x = slice(x, -2, 0, length);
  const int64_t samples = x.extent(-2);
  // Exact at quarter turns, so that what should cancel does.
  std::vector<double> exact(4 * length);
  for (int64_t step = 0; step < 4 * length; ++step)
    exact[step] =
        step % (2 * length) == length
            ? 0
            : std::cos(std::numbers::pi / 2 * static_cast<double>(step) / static_cast<double>(length));
  const Tensor cosines = Tensor::from({4 * length}, exact).cast(x.dtype());
  const std::byte* const first = cosines.bytes().data();
  const int64_t width = size_of(x.dtype());
  Tensor matrix = blank_table({x.dtype(), {samples * parts, bins * 2}});
  std::byte* entry = matrix.bytes().data();
  for (int64_t row = 0; row < samples * parts; ++row) {
    for (int64_t column = 0; column < bins * 2; ++column) {
      // An imaginary input is a quarter turn ahead, and an imaginary output is read a quarter turn behind.
      const int64_t turned = 4 * (row / parts * (column / 2) % length);
      const int64_t quarters = row % parts - column % 2 + 8;
      const int64_t step = ((inverse ? turned : -turned) + quarters * length) % (4 * length);
      entry = std::copy_n(first + step * width, width, entry);
    }
  }
  const Term shape = concat({slice(shape_of(x), 0, 0, -2), x.builder().integers({bins, 2})}, 0);
  return reshape_as(matmul(reshape(x, {-1, samples * parts}), x.builder().table(matrix)), shape);
}

}  // namespace tilewright::importers
