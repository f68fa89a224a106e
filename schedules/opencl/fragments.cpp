#include "schedules/opencl/fragments.hpp"

#include "ir/half_words.hpp"
#include "ir/intrinsics.hpp"

namespace tilewright::schedules {
namespace {

using Halide::Internal::Ramp;
using Halide::Internal::Shuffle;

Expr vector_from(const Expr& first, int lanes) { return lanes == 1 ? first : Ramp::make(first, 1, lanes); }

Expr whole_vector(const Tile& tile, const Coordinates& at) {
  return tile.array[vector_from(tile.index(at, 0), tile.shape.lanes)];
}

}  // namespace

Expr half_pair(const Expr& low, const Expr& high) {
  return ir::call(ir::kHalfPairCall, Halide::UInt(32), {low, high});
}

Tile make_runs(LoopNest& nest, int count, const std::function<Expr(const Expr&, int)>& word_at, int words) {
  Tile runs{nest.allocate(Halide::UInt(32), int64_t{count} * words), {{count}, words}};
  nest.loop(LoopKind::Unrolled, count, [&](const Expr& index) {
    std::vector<Expr> all(words);
    for (int word = 0; word < words; ++word) all[word] = word_at(index, word);
    nest.assign(runs.array, vector_from(index * words, words), Shuffle::make_concat(all));
  });
  return runs;
}

Tile load_runs(LoopNest& nest, int count, const RunElement& element, int words) {
  const auto stored = [&](const Expr& index) {
    return ir::stored_word(element(index, 2 * lane()), element(index, 2 * lane() + 1));
  };
  if (stored(ir::counter("any")))
    return nest.hold({{count}, words}, [&](const Coordinates& at) { return stored(at[0]).value(); });
  const int lanes = std::min(4, 2 * words);
  const Tile floats = nest.hold({{2 * words / lanes, count}, lanes}, [&](const Coordinates& at) {
    return element(at[1], lanes * at[0] + lane());
  });
  const auto word_at = [&](const Expr& index, int word) {
    const Coordinates at = {2 * word / lanes, index};
    return half_pair(floats(at, 2 * word % lanes), floats(at, 2 * word % lanes + 1));
  };
  return make_runs(nest, count, word_at, words);
}

void multiply_fragments(LoopNest& nest, const MatrixUnit& unit, const Tile& sum, const Tile& left,
                        const Tile& right) {
  nest.loops(
      LoopKind::Unrolled, {sum.shape.extents[1] / 2, sum.shape.extents[0]}, [&](const Coordinates& at) {
        const Expr upper = 2 * at[0], lower = upper + 1, &vector = at[1];
        const Expr sums =
            Shuffle::make_concat({whole_vector(sum, {vector, upper}), whole_vector(sum, {vector, lower})});
        const ir::Array result = nest.allocate(Halide::Float(32), 8);
        nest.assign(
            result, Ramp::make(0, 1, 8),
            ir::call(ir::kMatrixProductCall, sums.type(),
                     {Halide::Internal::StringImm::make(std::string(unit.name)), whole_vector(left, {upper}),
                      whole_vector(left, {lower}), whole_vector(right, {2 * vector}),
                      whole_vector(right, {2 * vector + 1}), sums}));
        nest.for_each({{2}, 4}, [&](const Coordinates& half) {
          nest.assign(sum.array, sum.index({vector, upper + half[0]}), result[4 * half[0] + lane()]);
        });
      });
}

Tile transposed(LoopNest& nest, const std::vector<Tile>& bands) {
  const int words = bands[0].shape.lanes, count = static_cast<int>(bands.size());
  return make_runs(nest, 2 * words * count, [&](const Expr& column, int word) {
    Expr result;
    for (int band = 0; band < count; ++band) {
      const Expr first = bands[band]({2 * word}, column / 2 % words),
                 second = bands[band]({2 * word + 1}, column / 2 % words);
      const Expr pair = ir::call(ir::kHalvesOfCall, first.type(), {first, second, column % 2});
      result = band == 0 ? pair : Halide::select(column / 2 / words == band, pair, result);
    }
    return result;
  });
}

void put_in_order(LoopNest& nest, const Tile& sum, int band, const Tile& ordered) {
  nest.for_each({{4, sum.shape.extents[0], sum.shape.extents[1]}}, [&](const Coordinates& at) {
    const Expr place = at[0] % 2 * 2 * band + at[1] % band * 2 + at[0] / 2;
    nest.assign(ordered.array, ordered.index({at[1] / band * band + place / 4, at[2]}, place % 4),
                sum({at[1], at[2]}, at[0]));
  });
}

}  // namespace tilewright::schedules
