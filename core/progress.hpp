// How long operations report to their caller.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace tilewright {

/// Both callbacks are optional, and are never called from two threads at once. Either may throw to cancel.
struct Reporter {
  /// `done` of `total` units of `activity` are finished.
  std::function<void(std::string_view activity, int64_t done, int64_t total)> on_progress;
  /// Something that the user should know, such as a fallback.
  std::function<void(std::string_view message)> on_note;

  void progress(std::string_view activity, int64_t done, int64_t total) const {
    if (on_progress) on_progress(activity, done, total);
  }
  void note(std::string_view message) const {
    if (on_note) on_note(message);
  }
};

}  // namespace tilewright
