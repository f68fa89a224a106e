#include "relay_lite/import/onnx/heads.hpp"

#include "core/error.hpp"

namespace tilewright::importers::onnx {

Term split_heads(Term x, int64_t heads) {
  if (x.rank() != 3 || heads < 1 || x.extent(2) % heads != 0)
    throw InputError("{} does not hold {} heads", to_string(x.type()), heads);
  return move_axis(reshape(x, {x.size(0), x.size(1), heads, x.extent(2) / heads}), 2, 1);
}

Term merge_heads(Term x) {
  return reshape(move_axis(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Term grouped_product(Term a, Term b) {
  if (a.rank() != 4 || b.rank() != 4 || b.extent(1) == 0 || a.extent(1) % b.extent(1) != 0)
    throw InputError("the heads of {} do not divide among those of {}", to_string(a.type()),
                     to_string(b.type()));
  if (a.extent(1) == b.extent(1)) return matmul(a, b);
  return reshape(matmul(reshape(a, {a.size(0), b.extent(1), a.extent(1) / b.extent(1), a.size(2), a.size(3)}),
                        unsqueeze(b, {2})),
                 {a.size(0), a.size(1), a.size(2), b.size(3)});
}

Term rotated(Term x, Term cosines, Term sines, bool interleaved) {
  const int64_t size = 2 * cosines.extent(-1);
  if (x.rank() != 4 || size > x.extent(3))
    throw InputError("cannot turn {} elements of each head of {}", size, to_string(x.type()));
  const Term real = interleaved ? slice(x, 3, 0, size, 2) : slice(x, 3, 0, size / 2);
  const Term imaginary = interleaved ? slice(x, 3, 1, size, 2) : slice(x, 3, size / 2, size);
  // In this form, whole heads are one kernel.
  if (!interleaved && size == x.extent(3))
    return x * concat({cosines, cosines}, -1) + concat({imaginary, real}, 3) * concat({-sines, sines}, -1);
  const Terms turned = {real * cosines - imaginary * sines, real * sines + imaginary * cosines};
  const Term front =
      interleaved ? reshape(stack(turned, -1), {x.size(0), x.size(1), x.size(2), size}) : concat(turned, 3);
  return concat({front, slice(x, 3, size, kEnd)}, 3);
}

}  // namespace tilewright::importers::onnx
