// Sends each large tensor once. A request first names them by hash, and the receiver asks for those it lacks,
// so the sender keeps no record that a restart or an eviction could make wrong.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <optional>

#include "rpc/message.hpp"

namespace tilewright {

Archive send_by_hash(const Archive& request, const std::function<Archive(const Archive&)>& send);

/// The receiving side. Keeps the most recently used tensors that fit. Safe from any thread.
class TensorStore {
 public:
  explicit TensorStore(int64_t capacity_bytes)
      : capacity_bytes_(capacity_bytes), free_bytes_(capacity_bytes) {}

  /// Puts back the tensors that `request` names by hash. If it cannot, returns the reply that asks for them.
  std::optional<Archive> complete(Message& request);

 private:
  struct Entry {
    std::string hash;
    Tensor tensor;
    /// The bytes that are freed once the last entry with this pointer has gone.
    std::shared_ptr<int64_t> held;
  };
  using Entries = std::list<Entry>;

  void keep(const Message& request, const std::vector<size_t>& sent);

  std::mutex mutex_;
  int64_t capacity_bytes_, free_bytes_;
  /// The most recently used first.
  Entries entries_;
  std::map<std::string, Entries::iterator> by_hash_;
};

}  // namespace tilewright
