// The loop in which a thread of an OwnPanel multiplies by weights of 4 or 8 bits.
//
// A step takes whole words, and their scale is applied to its sum and not to each weight. Two integers become
// two halves at once, when they are put under a fixed exponent.
#include <cmath>

#include "ir/elementwise.hpp"
#include "schedules/opencl/own_panel.hpp"

namespace tilewright::schedules {
namespace {

using Halide::Internal::Ramp;
using Halide::Internal::Reinterpret;
using Halide::Internal::Shuffle;

/// A half with these bits is `base`, and each further unit of its mantissa adds `unit`. That is as small as
/// a real weight's step, so a sum of halves has the same room as with weights that were scaled.
struct Exponent {
  explicit Exponent(int bits)
      : unit(std::ldexp(1.0F, -bits - 3)), base(1024 * unit), pattern(Halide::float16_t(base).to_bits()) {}

  float unit, base;
  uint32_t pattern;
};

class WordLoops {
 public:
  WordLoops(const Group& group, const Tile& sum)
      : group_(group),
        nest_(group.nest),
        tile_(group.tile),
        c_(group.c),
        sum_(sum),
        in_half_(takes_words_in_half(tile_)),
        type_(Halide::Float(in_half_ ? 16 : 32)),
        bits_(c_.narrow.value().bits),
        terms_(32 / bits_),
        length_(4 * tile_.unroll),
        exponent_(bits_),
        keeps_order_(machine_of(tile_.target).pairs_halves) {}

  void run() {
    const Size steps = c_.depth / length_;
    nest_.loop(LoopKind::Serial, ceil_div(steps, tile_.slices), [&](const Expr& turn) {
      const Expr step = turn * tile_.slices + group_.slice;
      nest_.when(step < steps, [&] { multiply(step * length_); });
    });
    if (in_half_) nest_.update(sum_, [&](const Coordinates& at) { return sum_(at) * (1 / exponent_.unit); });
  }

 private:
  /// Flipping its sign bit adds this to an integer.
  int lift() const { return 1 << (bits_ - 1); }

  /// The word's four bytes at the bottom of four 16-bit fields. A GPU that multiplies halves in pairs needs
  /// them in order, as the lhs is. Any other gets 0, 2, 1, 3, which costs less.
  Expr fields_of(const Expr& word) const {
    const Expr bits = Halide::reinterpret<uint32_t>(word);
    if (!keeps_order_) return Shuffle::make_concat({bits, bits >> 8});
    const Expr bytes = Reinterpret::make(Halide::UInt(8, 4), bits);
    return Reinterpret::make(Halide::UInt(32, 2), Halide::cast(Halide::UInt(16, 4), bytes));
  }

  /// One column's weights for a step, in units of the exponent's. See ir::NarrowPanels for their order in a
  /// word.
  Tile unpack_halves(const Tile& words, int column, const Expr& zero) {
    constexpr uint32_t kBothFields = 0x10001;
    const Expr mask(((1U << bits_) - 1) * kBothFields), flips((exponent_.pattern | lift()) * kBothFields);
    Tile right{nest_.allocate(Halide::Float(16), length_, te::Space::Private, "right"), {{length_ / 2}, 2}};
    for (int word = 0; word < length_ / terms_; ++word) {
      const ir::Array fields = nest_.allocate(Halide::UInt(32), 2, te::Space::Private, "fields");
      const Expr both = Ramp::make(0, 1, 2);
      nest_.assign(fields, both, fields_of(words({word}, column)));
      for (int first = 0; first < terms_; first += 4) {
        const Expr halves = Reinterpret::make(Halide::Float(16, 4), (fields[both] >> first & mask) ^ flips);
        nest_.assign(right.array, Ramp::make(word * terms_ + first, 1, 4),
                     Halide::strict_float(halves - zero));
      }
    }
    return right;
  }

  /// The same as whole numbers in float32.
  Tile unpack_floats(const Tile& words, int column, const Expr& zero) {
    return nest_.hold({{length_}, 1, "right"}, [&](const Coordinates& at) {
      return Halide::cast<float>(ir::integer_in(words({at[0] / terms_}, column), at[0], bits_) - zero);
    });
  }

  void multiply(const Expr& start) {
    const int lanes = PanelSteps(tile_).lhs_lanes;
    const Tile left =
        nest_.hold({{length_ / lanes, tile_.tile_rows}, lanes, "left"}, [&](const Coordinates& at) {
          return Halide::cast(type_,
                              c_.lhs(group_.batch, group_.pixel(at[1]), 0, start + at[0] * lanes + lane()));
        });
    for (int vector = 0; vector < tile_.tile_vectors; ++vector) {
      const auto of_columns = [&](const ir::PackedRhs::Reader& read, const Expr& k) {
        return read(group_.batch, group_.own_panel(), k, vector * tile_.lanes + lane());
      };
      const Tile words = nest_.hold({{length_ / terms_}, tile_.lanes, "words"}, [&](const Coordinates& at) {
        return of_columns(group_.rhs.word, start + at[0] * terms_);
      });
      const Tile scales = nest_.hold({{}, tile_.lanes, "scales"}, of_columns(group_.rhs.scale, start));
      Expr zero = of_columns(group_.rhs.zero, start);
      if (in_half_)
        zero = Halide::cast(type_, Halide::cast<float>(zero + lift()) * exponent_.unit + exponent_.base);
      const Tile zeros = nest_.hold({{}, tile_.lanes, "zeros"}, zero);
      for (int column = 0; column < tile_.lanes; ++column) {
        const Tile right = in_half_ ? unpack_halves(words, column, zeros({}, column))
                                    : unpack_floats(words, column, zeros({}, column));
        nest_.loop(LoopKind::Unrolled, tile_.tile_rows, [&](const Expr& row) {
          add(left, right, row, sum_.index({vector, row}, column), scales({}, column));
        });
      }
    }
  }

  void add(const Tile& left, const Tile& right, const Expr& row, const Expr& place, const Expr& scale) {
    const int lanes = right.shape.lanes;
    Expr dot = ir::literal(type_, 0);
    for (int index = 0; index < length_ / lanes; ++index) {
      const Expr term = lanes == 1     ? Expr(index)
                        : keeps_order_ ? 2 * index + lane()
                                       : index / 2 * 4 + index % 2 + 2 * lane();
      dot = c_.accumulate(dot, left.array[row * length_ + term], right({index}));
    }
    const Expr total = across_lanes(nest_.hold({{}, lanes}, dot), {}, std::plus<Expr>());
    nest_.assign(sum_.array, place, c_.accumulate(sum_.array[place], total, scale));
  }

  const Group& group_;
  LoopNest& nest_;
  const GroupTile& tile_;
  const ir::Contraction& c_;
  const Tile& sum_;
  bool in_half_;
  /// Of the factors.
  Halide::Type type_;
  /// Of an integer; the integers of a word; and those of a step.
  int bits_, terms_, length_;
  Exponent exponent_;
  bool keeps_order_;
};

}  // namespace

bool suits_word_loops(const GroupTile& tile) {
  const ir::Contraction& c = tile.c;
  const int length = 4 * tile.unroll;
  return c.narrow && c.operand == DType::Float32 && c.taps == 1 && !c.lines && c.lhs_is_packed &&
         length % c.narrow->terms() == 0 && c.narrow->block % length == 0 &&
         c.depth.is_multiple_of(int64_t{length} * tile.parts);
}

bool takes_words_in_half(const GroupTile& tile) {
  // One row's time goes into unpacking, which halves speed up only where they come in pairs. Float32 then
  // rounds less for nothing.
  return tile.c.half_products && (tile.tile_rows > 1 || machine_of(tile.target).pairs_halves);
}

void multiply_words(const Group& group, const Tile& sum) {
  group.nest.in_threads([&] { WordLoops(group, sum).run(); });
}

}  // namespace tilewright::schedules
