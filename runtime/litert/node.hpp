// The one node that takes the place of all a subgraph's own.
#pragma once

#include "runtime/litert/abi.hpp"
#include "runtime/session.hpp"

namespace tilewright::litert {

class SessionNode {
 public:
  /// `entry` is a position among the package's entry points.
  SessionNode(Session session, size_t entry, std::map<std::string, int64_t> tensors)
      : session_(std::move(session)), entry_(entry), tensors_(std::move(tensors)) {}

  /// All but its `init`, which must return a SessionNode from `new`.
  static Registration registration();

 private:
  /// Checks the inputs' sizes, and gives the outputs theirs.
  void prepare(Context& context, const NodeRecord& node) const;
  void invoke(Context& context, const NodeRecord& node);
  const Entry& entry() const { return *entries_of(session_.package())[entry_]; }
  /// Null for an output that is an input or a constant, which LiteRT has already.
  TensorRecord* output_of(const Context& context, const NodeRecord& node, const std::string& name) const;

  Session session_;
  size_t entry_;
  std::map<std::string, int64_t> tensors_;
};

}  // namespace tilewright::litert
