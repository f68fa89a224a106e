#include "targets/lower.hpp"
#include "ir/half_words.hpp"
#include "ir/intrinsics.hpp"

namespace tilewright::targets {

using namespace Halide::Internal;

namespace {

/// Rewrites each quotient and remainder by a live size. `rule` takes the index, the size and whether it is a
/// remainder.
Stmt rewrite_divisions(const Stmt& body, const std::function<Expr(const Expr&, const Size&, bool)>& rule) {
  const auto apply = [&](const auto& division, bool is_remainder) -> Expr {
    const auto* repeated = division.b.template as<Broadcast>();
    const auto divisor = ir::size_in(repeated != nullptr ? repeated->value : division.b);
    return divisor && divisor->second == ir::SizeUse::Divisor ? rule(division.a, divisor->first, is_remainder)
                                                              : &division;
  };
  return rewrite<Mod>(rewrite<Div>(body, [&](const Div& division) { return apply(division, false); }),
                      [&](const Mod& division) { return apply(division, true); });
}

/// Dividing first by the constant factor shows the simplifier that all the lanes of a vector have one
/// quotient.
Expr without_factor(const Expr& index, const Size& divisor, bool is_remainder) {
  const auto factor = static_cast<int>(divisor.divisor());
  return is_remainder ? index / factor % (divisor / factor) * factor + index % factor
                      : index / factor / (divisor / factor);
}

Expr by_reciprocal(const Expr& index, const Size& divisor, bool is_remainder) {
  const auto widened = [&](const Size& size) { return Halide::cast(index.type(), ir::value_of(size)); };
  const Expr quotient = ir::call(ir::kQuotientCall, index.type(),
                                 {index, widened(divisor.reciprocal()), widened(divisor.bits())});
  return is_remainder ? ir::call(ir::kRemainderCall, index.type(), {index, quotient, widened(divisor)})
                      : quotient;
}

Stmt name_scalars(const Stmt& body, Sizes& scalars) {
  return rewrite<Variable>(body, [&](const Variable& variable) -> Expr {
    const auto size = ir::size_in(&variable);
    if (!size) return &variable;
    if (std::ranges::count(scalars, size->first) == 0) scalars.push_back(size->first);
    return ir::counter(ir::scalar_name(std::ranges::find(scalars, size->first) - scalars.begin()));
  });
}

}  // namespace

LoweredKernel lower(const ir::Pipeline& pipeline, const ir::Kernel& kernel) {
  std::set<std::string> read, written;
  for (const Load* load : nodes_in<Load>(kernel.body)) read.insert(load->name);
  for (const Store* store : nodes_in<Store>(kernel.body)) written.insert(store->name);
  Sizes conditions;
  Stmt body = rewrite<Variable>(rewrite_divisions(kernel.body, without_factor),
                                [&](const Variable& variable) -> Expr {
                                  const auto size = ir::size_in(&variable);
                                  if (!size || size->second != ir::SizeUse::Spare) return &variable;
                                  if (std::ranges::count(conditions, size->first) == 0)
                                    conditions.push_back(size->first);
                                  return ir::value_of(size->first);
                                });
  const Stmt outline = body = simplify_correlated_differences(simplify(body));
  body = simplify(vectorize_loops(unroll_loops(body), {}));
  body = simplify(remove_dead_allocations(flatten_nested_ramps(remove_likelies(body))));
  LoweredKernel lowered{.body = rewrite_divisions(body, by_reciprocal), .conditions = conditions};
  lowered.body = name_scalars(lowered.body, lowered.scalars);
  Sizes listed = lowered.scalars;
  lowered.outline = name_scalars(outline, listed);
  for (int buffer = 0; buffer < std::ssize(pipeline.buffers); ++buffer) {
    if (written.contains(ir::buffer_name(buffer))) lowered.written.insert(buffer);
    if (read.contains(ir::buffer_name(buffer)) || read.contains(ir::words_name(ir::buffer_name(buffer))) ||
        lowered.written.contains(buffer))
      lowered.buffers.push_back(buffer);
  }
  return lowered;
}

}  // namespace tilewright::targets
