// A LiteRT delegate that runs a whole model through its package, or else leaves all of it to LiteRT.
#pragma once

#include <mutex>

#include "runtime/litert/node.hpp"

namespace tilewright::litert {

/// It serves any number of interpreters, and each gets a session of its own.
class Delegate {
 public:
  /// What became of the last interpreter.
  struct Report {
    bool is_used = false;
    std::string text;
  };

  /// A package that cannot be loaded is only reported.
  Delegate(const std::filesystem::path& package, SessionOptions options);

  /// What LiteRT knows as a TfLiteDelegate.
  DelegateRecord* record() { return &record_; }
  static Delegate& of(const void* record) {
    return *static_cast<Delegate*>(static_cast<const DelegateRecord*>(record)->data);
  }
  Report report();

 private:
  Status take_over(Context& context);
  /// Null for a subgraph that is no entry point, such as a loop's body. It throws why it cannot take a model.
  std::unique_ptr<SessionNode> node_for(Context& context, const IntArray& plan);

  DelegateRecord record_{};
  std::filesystem::path path_;
  SessionOptions options_;
  std::optional<Package> package_;
  std::string load_error_;

  std::mutex mutex_;
  Report report_{false, "no interpreter has been given the delegate"};
  /// The start of the model's file in the last interpreter that had it.
  const std::byte* file_ = nullptr;
  /// It waits here for LiteRT to call `init`.
  std::unique_ptr<SessionNode> node_;
};

}  // namespace tilewright::litert
