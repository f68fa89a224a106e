// Unrolls and vectorises a kernel's loops, with Halide's own passes.
#pragma once

#include <set>

#include "ir/loops.hpp"

namespace tilewright::targets {

using Halide::Expr;
using Halide::Internal::Stmt;

struct LoweredKernel {
  Stmt body;
  /// For people: the loops before they are unrolled and vectorised.
  Stmt outline;
  /// The positions in Pipeline::buffers of the buffers that it uses, ascending, and of those that it writes.
  std::vector<int> buffers;
  std::set<int> written;
  /// The values of its scalar arguments, and what must not be negative for it to run.
  Sizes scalars, conditions;
};

/// Loops over tasks, groups and threads are still loops of their kind, from 0.
LoweredKernel lower(const ir::Pipeline& pipeline, const ir::Kernel& kernel);

/// The nodes of one kind, each as often as it is used, outermost first.
template <typename Node>
std::vector<const Node*> nodes_in(const Halide::Internal::IRHandle& body) {
  struct : Halide::Internal::IRVisitor {
    using IRVisitor::visit;
    void visit(const Node* node) override { IRVisitor::visit(found.emplace_back(node)); }
    std::vector<const Node*> found;
  } finder;
  body.accept(&finder);
  return finder.found;
}

/// Replaces each node of one kind, innermost first, with what `rule` makes of it.
template <typename Node,
          typename Result = std::conditional_t<std::is_convertible_v<const Node*, Expr>, Expr, Stmt>>
Stmt rewrite(const Stmt& body, const std::type_identity_t<std::function<Result(const Node&)>>& rule) {
  struct : Halide::Internal::IRMutator {
    using IRMutator::visit;
    Result visit(const Node* node) override { return apply(*IRMutator::visit(node).template as<Node>()); }
    std::function<Result(const Node&)> apply;
  } rewriter;
  rewriter.apply = rule;
  return rewriter.mutate(body);
}

inline int constant_extent(const Halide::Internal::For& loop) {
  return static_cast<int>(Halide::Internal::as_const_int(loop.extent).value());
}

}  // namespace tilewright::targets
