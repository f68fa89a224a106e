// NVIDIA's driver builds one program at a time in each process, however many threads ask.
#pragma once

#include "runtime/session.hpp"

namespace tilewright {

/// Has up to `most_workers` processes build the package's programs into the user's cache, if enough of them
/// are missing there. Whatever fails is left for the session that loads the package to meet.
void build_ahead(const Package& package, const SessionOptions& options, int most_workers);

}  // namespace tilewright
