#include "runtime/recipe.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "core/error.hpp"
#include "core/parallel.hpp"

namespace tilewright {
namespace {

constexpr int64_t kRun = 256;
/// Winograd's F(4,3) makes 36 weights of 9.
constexpr int64_t kMostResults = 64;
using Run = std::array<double, kRun>;

/// Up to kRun elements from `first` on, of each term.
std::vector<Run> read_terms(const Tensor& source, int64_t first, int64_t count) {
  std::vector<Run> terms(source.shape()[0]);
  const int64_t length = source.size() / std::ssize(terms);
  dispatch(source.dtype(), [&]<typename T>(T) {
    const T* from = source.values<T>().data() + first;
    for (int64_t term = 0; term < std::ssize(terms); ++term)
      std::transform(from + term * length, from + term * length + count, terms[term].begin(),
                     [](T value) { return static_cast<float>(value); });
  });
  return terms;
}

/// `source` is [term, panel, step, column].
Tensor mix(const Tensor& source, const Tensor& mixing, const std::optional<Tensor>& scales) {
  const int64_t length = source.size() / source.shape()[0], width = source.shape()[3],
                panel = source.shape()[2] * width;
  Tensor result({DType::Float32, {length * mixing.shape()[0]}});
  parallel_for((length + kRun - 1) / kRun, [&](int64_t run) {
    const int64_t first = run * kRun, count = std::min(kRun, length - first);
    std::vector<Run> terms = read_terms(source, first, count);
    for (int64_t index = 0; scales && index < count; ++index) {
      const float scale = scales->values<float>()[(first + index) / panel * width + (first + index) % width];
      for (Run& term : terms) term[index] *= scale;
    }
    const double* factor = mixing.values<double>().data();
    for (int64_t row = 0; row < mixing.shape()[0]; ++row) {
      Run sum{};
      for (const Run& term : terms) {
        const double weight = *factor++;
        if (weight == 0) continue;
        for (int64_t index = 0; index < kRun; ++index) sum[index] += weight * term[index];
      }
      std::copy_n(sum.begin(), count, result.values<float>().begin() + row * length + first);
    }
  });
  return result;
}

void require(bool holds) {
  if (!holds) throw InputError("the package is damaged: the parts of a constant do not fit together");
}

Shape packed_shape(const Recipe& recipe) {
  if (!recipe.packing) return recipe.source.values.shape();
  const WeightPacking& packing = *recipe.packing;
  if (!recipe.mixing) return {packing.elements()};
  const int64_t terms = recipe.mixing->shape()[1];
  require(terms > 0 && packing.batches % terms == 0 && (packing.run == 1 || !recipe.scales));
  return {terms, packing.batches / terms * packing.blocks(), packing.steps, packing.block};
}

}  // namespace

int64_t Recipe::size() const {
  require(!packing || can_pack(source, *packing));
  if (!mixing) return element_count(packed_shape(*this));
  const Shape& matrix = mixing->shape();
  require(mixing->dtype() == DType::Float64 && matrix.size() == 2 && matrix[0] <= kMostResults);
  const Shape shape = packed_shape(*this);
  require(shape.size() == 4 && element_count(shape) > 0 && matrix[1] == shape[0] &&
          (!scales || scales->type() == TensorType{DType::Float32, {shape[1], shape[3]}}));
  return element_count(shape) / shape[0] * matrix[0];
}

Recipe Recipe::packed() const {
  if (!packing) return *this;
  return {{pack(source, *packing).reshaped(packed_shape(*this))}, {}, mixing, scales};
}

Tensor Recipe::expand(DType dtype) const {
  const Tensor values = packed().source.values;
  if (!mixing) return values.reshaped({values.size()}).cast(dtype);
  // The result is the same whether the package holds the source rounded or not.
  return mix(is_float(values.dtype()) ? values.cast(dtype) : values, *mixing, scales).cast(dtype);
}

}  // namespace tilewright
