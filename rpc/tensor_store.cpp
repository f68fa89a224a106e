#include "rpc/tensor_store.hpp"

#include "core/files.hpp"
#include "core/hash.hpp"

namespace tilewright {
namespace {

/// Smaller tensors cost less to send than the round trip that asks for them.
constexpr size_t kSmallestHashed = size_t{32} << 10;
/// The tensors of a message up to this size are copied out of it, so that each can be dropped by itself.
/// Those of a larger one, such as a package, stay where they came, and all of it is held until the last has
/// been dropped.
constexpr int64_t kLargestCopiedMessage = int64_t{16} << 20;
constexpr std::string_view kMissingReply = R"({"missing":)";

std::string hash_tensor(const Tensor& tensor) {
  Hasher hasher;
  hasher.add(bytes_of(to_string(tensor.type())));
  hasher.add(tensor.bytes());
  return hasher.digest();
}

}  // namespace

// A tensor that is left out has its hash in the head, and an empty one in its place.
Archive send_by_hash(const Archive& request, const std::function<Archive(const Archive&)>& send) {
  Message message = parse_message(request);
  std::vector<std::string> hashes(message.tensors.size());
  for (size_t index = 0; index < hashes.size(); ++index) {
    if (message.tensors[index].bytes().size() < kSmallestHashed) continue;
    hashes[index] = hash_tensor(message.tensors[index]);
    message.tensors[index] = Tensor();
  }
  message.head["hashes"] = hashes;
  Archive reply = send(message.pack());
  if (!reply.text.starts_with(kMissingReply)) return reply;

  const Json missing = parse_message(reply).head["missing"];
  for (const size_t index : missing) message.tensors.at(index) = request.tensors.at(index);
  reply = send(message.pack());
  if (!reply.text.starts_with(kMissingReply)) return reply;
  // Others were evicted meanwhile.
  message.tensors = request.tensors;
  return send(message.pack());
}

std::optional<Archive> TensorStore::complete(Message& request) {
  if (!request.head.contains("hashes")) return std::nullopt;
  const std::vector<std::string> hashes = request.head["hashes"];
  request.head.erase("hashes");
  if (hashes.size() != request.tensors.size())
    throw InputError("a message's hashes do not match its tensors");

  const std::scoped_lock lock(mutex_);
  std::vector<size_t> missing, sent;
  for (size_t index = 0; index < hashes.size(); ++index) {
    if (hashes[index].empty()) continue;
    if (request.tensors[index].size() > 0) {
      sent.push_back(index);
    } else if (const auto found = by_hash_.find(hashes[index]); found != by_hash_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
      request.tensors[index] = found->second->tensor;
    } else {
      missing.push_back(index);
    }
  }
  keep(request, sent);
  if (missing.empty()) return std::nullopt;
  return Archive{to_text({{"missing", missing}})};
}

void TensorStore::keep(const Message& request, const std::vector<size_t>& sent) {
  std::shared_ptr<int64_t> whole = std::make_shared<int64_t>(0);
  for (const size_t index : sent) *whole += request.tensors[index].type().bytes();
  const bool copies = *whole <= kLargestCopiedMessage;
  if (!copies && *whole > capacity_bytes_) return;
  for (const size_t index : sent) {
    const Tensor& tensor = request.tensors[index];
    Entry entry{hash_tensor(tensor)};
    if (by_hash_.contains(entry.hash)) continue;
    entry.tensor = copies ? tensor.clone() : tensor;
    if (copies || whole.use_count() == 1) free_bytes_ -= copies ? tensor.type().bytes() : *whole;
    entry.held = copies ? std::make_shared<int64_t>(tensor.type().bytes()) : whole;
    by_hash_[entry.hash] = entries_.insert(entries_.begin(), entry);
  }
  whole.reset();
  for (; free_bytes_ < 0; entries_.pop_back()) {
    if (entries_.back().held.use_count() == 1) free_bytes_ += *entries_.back().held;
    by_hash_.erase(entries_.back().hash);
  }
}

}  // namespace tilewright
