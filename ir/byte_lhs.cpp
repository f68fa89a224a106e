#include "ir/byte_lhs.hpp"

#include "ir/elementwise.hpp"
#include "ir/staging.hpp"
#include "ops/te/algebra.hpp"

namespace tilewright::ir {
namespace {

/// With fewer channels, a vector of them would be mostly empty.
constexpr int kFewestCopiedBytes = 8;

/// A word from the place of its tap's first byte.
using WordReader = std::function<Expr(const Point& point, const Expr& word)>;

Expr repeated(const Expr& byte) {
  return Halide::reinterpret<int32_t>(Halide::cast<uint32_t>(Halide::reinterpret<uint8_t>(byte)) *
                                      Expr(0x01010101U));
}

class WordMaker {
 public:
  WordMaker(const Instance& instance, bool flips)
      : instance_(instance),
        operands_(*instance.operands),
        form_(*instance.form),
        source_(byte_lhs(instance).value()),
        type_(compute_type(operands_.graph().type(source_.stored).dtype)),
        axis_(position_of(form_.lhs.read->operands, form_.depth)),
        flips_(flips) {}

  /// In the type of the stored bytes.
  Expr zero() const {
    if (!source_.zero) return literal(type_, 0);
    return Halide::cast(
        type_, operands_.at(*source_.zero, Coordinates(operands_.graph().type(*source_.zero).rank(), 0)));
  }

  Expr flipped_zero() const {
    return Halide::cast<int32_t>(zero()) + (!flips_ ? 0 : type_.is_int() ? 128 : -128);
  }

  bool is_direct(bool copies) const {
    return form_.depth->count.is_multiple_of(4) && operands_.lies_in_words(source_.stored, axis_) &&
           !(copies && (flips_ || !form_.lhs.guards.empty()));
  }

  Expr direct(const Point& point, const Expr& word) const {
    const Coordinates place = instance_.lhs_place(point);
    const Expr loaded = only_if(instance_.is_inside(place),
                                operands_.word_at(source_.stored, place, axis_, word), repeated(zero()));
    return flips_ ? loaded ^ repeated(Halide::cast<uint8_t>(128)) : loaded;
  }

  /// Channels that lie together are copied as bytes. Any others are joined into words, so that a vector runs
  /// along the pixels.
  std::pair<Map, WordReader> copied() const {
    const Staging bytes(instance_, true, 4);
    const bool joins = bytes.shape[axis_].most() < kFewestCopiedBytes;
    Staging words = bytes;
    words.shape[axis_] = ceil_div(bytes.shape[axis_], 4);
    for (size_t axis = 0; axis < words.shape.size(); ++axis)
      words.layout.strides[axis] = axis == axis_ ? 1 : bytes.layout.strides[axis] / 4;
    const int scratch = joins ? operands_.add_scratch(DType::Int32, bytes.elements / 4)
                              : operands_.add_scratch(DType::UInt8, bytes.elements);

    const auto copy = [*this, bytes, words, scratch, joins](const Coordinates& at, const Expr& inside) {
      if (!joins)
        return operands_.store(scratch, flatten(at, bytes.layout.strides),
                               byte_at(bytes.place_of(at), inside));
      Expr word = Halide::cast<uint32_t>(0);
      for (int index = 0; index < std::min<int64_t>(4, bytes.shape[axis_].most()); ++index) {
        Coordinates channel = at;
        channel[axis_] = at_most(at[axis_] * 4 + index, bytes.shape[axis_] - 1);
        word = word | Halide::cast<uint32_t>(byte_at(bytes.place_of(channel), inside)) << 8 * index;
      }
      return operands_.store(scratch, flatten(at, words.layout.strides), Halide::reinterpret<int32_t>(word));
    };
    Map map = (joins ? words : bytes).map(copy);
    map.element_bytes = joins ? 4 : 1;
    return {map, [*this, words, scratch](const Point& point, const Expr& word) {
              Coordinates at = words.coordinates_at(point);
              at[axis_] = Halide::Internal::simplify(at[axis_] / 4) + word;
              return operands_.load_word(scratch, flatten(at, words.layout.strides));
            }};
  }

 private:
  Expr byte_at(const Coordinates& place, const Expr& inside) const {
    const Expr byte =
        Halide::reinterpret<uint8_t>(only_if(inside, operands_.at(source_.stored, place), zero()));
    return flips_ ? byte ^ Halide::cast<uint8_t>(128) : byte;
  }

  Instance instance_;
  Operands& operands_;
  const Form& form_;
  ByteLhs source_;
  Halide::Type type_;
  /// Of the depth, among the lhs's.
  size_t axis_;
  bool flips_;
};

}  // namespace

std::optional<ByteLhs> byte_lhs(const Instance& instance) {
  const Form& form = *instance.form;
  if (!form.lhs.read || !form.depth) return std::nullopt;
  // A group's channels must start a word.
  const te::Affine channel(form.lhs.read->operands[position_of(form.lhs.read->operands, form.depth)]);
  const auto starts_words = [&](const te::Expr& term) {
    return term == form.depth || channel.coefficient(term) % 4 == 0;
  };
  if (channel.offset != 0 || channel.live != 0 || !std::ranges::all_of(channel.terms, starts_words))
    return std::nullopt;

  const Graph& graph = instance.operands->graph();
  ByteLhs lhs{instance.source_of(form.lhs.read)};
  const auto producer = [&](ValueId value) {
    return instance.operands->is_input(value) || graph.value(value).constant
               ? nullptr
               : &graph.nodes()[graph.value(value).producer];
  };
  const auto widened = [&](ValueId value) {
    const Node* node = producer(value);
    return node != nullptr && is_any_of<ops::Cast>(node->op) && graph.type(value).dtype == DType::Int16
               ? node->inputs[0]
               : value;
  };
  if (const Node* node = producer(lhs.stored); node != nullptr && is_any_of<ops::Binary>(node->op)) {
    if (std::get<ops::Binary>(node->op).kind != ops::BinaryKind::Sub ||
        graph.type(lhs.stored).dtype != DType::Int16 ||
        graph.type(node->inputs[0]) != graph.type(lhs.stored) ||
        graph.type(node->inputs[1]).sizes().product() != 1)
      return std::nullopt;
    lhs = {node->inputs[0], widened(node->inputs[1])};
  }
  lhs.stored = widened(lhs.stored);
  const DType dtype = graph.type(lhs.stored).dtype;
  if ((dtype != DType::Int8 && dtype != DType::UInt8) || !instance.operands->is_input(lhs.stored))
    return std::nullopt;
  if (!lhs.zero) return lhs;
  // Padding is a byte, so the zero point must be one too.
  const std::optional<Tensor>& zero = graph.value(*lhs.zero).constant;
  const bool is_byte =
      zero ? zero->cast(dtype).to_integers() == zero->to_integers() : graph.type(*lhs.zero).dtype == dtype;
  return is_byte ? std::optional(lhs) : std::nullopt;
}

LhsWords lhs_words(const Instance& instance, const std::optional<Lines>& lines, bool flips, bool copies) {
  const Form& form = *instance.form;
  const WordMaker maker(instance, flips);
  LhsWords words{.lines = lines, .zero = maker.flipped_zero()};
  WordReader read = std::bind_front(&WordMaker::direct, maker);
  if (!maker.is_direct(copies)) std::tie(words.copy, read) = maker.copied();
  words.at = [=, &form](const Expr& batch, const Expr& row, const Expr& tap, const Expr& k) {
    return read(Point().walk(form.batches, batch).walk(form.rows, row).walk(form.taps, tap), k);
  };
  if (!lines) return words;
  words.lines->has_edges &= !words.copy;
  // No line may be skipped, as its zero points are taken off again.
  words.lines->exists = [](const Expr&, const Expr&, const Expr&) { return Halide::Internal::const_true(); };
  words.lines->lhs = [=, &form](const Expr& batch, const Expr& line, const Expr& x, const Expr& tap,
                                const Expr& k) {
    return read(Point()
                    .walk(form.batches, batch)
                    .walk({form.rows.begin(), form.rows.end() - 1}, line)
                    .set(form.rows.back(), x)
                    .walk(form.taps, tap),
                k);
  };
  return words;
}

}  // namespace tilewright::ir
