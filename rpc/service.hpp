// The far end of a Runner: carries out its requests on one Session.
#pragma once

#include <optional>

#include "rpc/message.hpp"

namespace tilewright {

class Service {
 public:
  explicit Service(Reporter reporter = {}) : reporter_(std::move(reporter)) {}

  Message handle(const Message& request);

 private:
  void load(const Message& request);
  Message run(const Message& request);
  Message run_step(const Message& request);
  Message measure(const Message& request);
  Session& session();

  Reporter reporter_;
  /// A context takes longer to create than a kernel to build, so the next session on the same device gets it.
  std::shared_ptr<void> context_;
  std::string context_device_;
  std::optional<Session> session_;
  bool guarded_ = false;
};

}  // namespace tilewright
