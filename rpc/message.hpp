// Requests and replies: JSON and tensors in an archive. A request's "do" names the Service's action.
#pragma once

#include "rpc/runner.hpp"
#include "runtime/json.hpp"

namespace tilewright {

/// Raised when a message, or the plan of a package inside one, changes its meaning.
inline constexpr ArchiveFormat kMessageFormat{"TWMESSG\n", 2, "message"};

struct Message {
  Json head = Json::object();
  std::vector<Tensor> tensors;

  /// Appends tensors, and returns their positions for the head.
  Json put(const TensorMap& named);
  Json put_list(const std::vector<Tensor>& list);
  TensorMap get(const Json& positions) const;
  std::vector<Tensor> get_list(const Json& positions) const;

  Archive pack() const { return {to_text(head), tensors}; }
};

Message parse_message(const Archive& archive);

/// Collects a packed message as it arrives, in the memory where its tensors will be used.
class Inbox {
 public:
  explicit Inbox(uint64_t size);

  /// Without the memory for the message this drops the bytes, so that the sender can finish and hear why.
  void append(std::span<const std::byte> bytes);
  /// Throws a DeviceError if there was no memory, and an InputError if the message is not whole.
  Archive open() const;

 private:
  uint64_t size_, received_ = 0;
  std::shared_ptr<std::byte> memory_;
};

/// The reply that stands for the exception being handled.
Archive current_error_reply();

/// Throws the error that a reply stands for, if it stands for one.
Message parse_reply(const Archive& reply);

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tolerance, relative, per_element, absolute)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MachineInfo, devices, processor, platform, features, cores)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BenchPlan, warmup_runs, runs, seconds, profile)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BenchResult, milliseconds, resident_milliseconds, step_milliseconds,
                                   threads)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VariantChoice::PassedOver, name, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VariantChoice, name, reason, passed_over)

}  // namespace tilewright
