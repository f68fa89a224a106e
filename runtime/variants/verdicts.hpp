// What a variant's self-test showed on one device and driver, kept in a file of the cache folder.
#pragma once

#include "runtime/session.hpp"

namespace tilewright {

/// Nothing here fails: a verdict that cannot be kept is found again at the next start.
class Verdict {
 public:
  enum Outcome { Unknown, Passed, Failed, NeverReturned };

  /// Without a device, it is about this processor.
  Verdict(const Package& variant, const std::optional<DeviceProfile>& device, const SessionOptions& options);
  Verdict(const Verdict&) = delete;
  Verdict& operator=(const Verdict&) = delete;
  /// Takes back a `begin` that has no `end`: the process is still alive.
  ~Verdict();

  /// A test that another session is running at this moment is Unknown.
  Outcome earlier() const { return earlier_; }
  const std::string& reason() const { return reason_; }
  bool is_kept() const { return descriptor_ >= 0; }

  /// If the process dies from here on, the next start finds NeverReturned.
  void begin();
  void end(Outcome outcome, const std::string& reason = {});

 private:
  void write(Outcome outcome, const std::string& reason = {}) const;

  int descriptor_ = -1;
  Outcome earlier_ = Unknown;
  std::string reason_;
  bool is_running_ = false;
};

}  // namespace tilewright
