// Random numbers are a hash of each element's position, so every target and the reference draw the same ones.
#include <bit>
#include <cmath>
#include <numbers>

#include "relay_lite/builder.hpp"

namespace tilewright::build {
namespace {

/// MurmurHash3's finaliser, which is in the public domain.
Term mixed(Term bits) {
  const auto folded = [](Term x, int shift) {
    return binary(ops::BinaryKind::Xor, x, binary(ops::BinaryKind::ShiftRight, x, shift));
  };
  return folded(folded(folded(bits, 16) * 0x85EBCA6BU, 13) * 0xC2B2AE35U, 16);
}

}  // namespace

Term random_uniform(GraphBuilder& builder, Term extents, double seed) {
  Term key = builder.scalar(std::bit_cast<uint32_t>(static_cast<float>(seed)), DType::UInt32);
  for (const Term& part : builder.random_keys()) key = mixed(key + cast(part, DType::UInt32) + 0x9E3779B9U);
  const Term count = reduce(ops::ReduceKind::Product, cast(extents, DType::Int64), {0}, false);
  const Size known = builder.sizes_in(count)[0];
  const Term positions = known.is_known() ? builder.add(ops::Positions{known}, {})
                                          : range(builder.number(0), count, builder.number(1));
  const Term bits = mixed(binary(
      ops::BinaryKind::Xor, mixed(cast(reshape_as(positions, extents), DType::UInt32) + key), mixed(~key)));
  return (cast(binary(ops::BinaryKind::ShiftRight, bits, 9), DType::Float32) + 0.5) * std::ldexp(1.0, -23);
}

Term random_normal(GraphBuilder& builder, Term extents, double seed) {
  const Term radius = sqrt(log(random_uniform(builder, extents, seed)) * -2);
  return radius * unary(ops::UnaryKind::Cos, random_uniform(builder, extents, seed) * (2 * std::numbers::pi));
}

// The largest of the logits plus Gumbel noise is a fair draw.
Term random_classes(Term logits, const Size& count, double seed) {
  GraphBuilder& builder = logits.builder();
  const Term noise =
      log(-log(random_uniform(builder, builder.sizes({logits.size(0), count, logits.size(1)}), seed)));
  return squeeze(builder.add(ops::ArgReduce{2}, {unsqueeze(cast(logits, DType::Float32), {1}) - noise}), {2});
}

}  // namespace tilewright::build
