#include "rpc/message.hpp"

#include <algorithm>

#include "runtime/build_error.hpp"
#include "runtime/pages.hpp"
#include "runtime/requirements.hpp"

namespace tilewright {
namespace {

const Tensor& tensor_at(const Message& message, const Json& position) {
  if (!position.is_number_integer() || position.get<size_t>() >= message.tensors.size())
    throw InputError("a message lacks one of its tensors");
  return message.tensors[position.get<size_t>()];
}

Json error_head(std::string_view kind, const std::exception& error) {
  return {{"error", kind}, {"message", error.what()}};
}

Json current_error_head() {
  try {
    throw;
  } catch (const LimitError& error) {
    Json head = error_head("limit", error);
    head["limit"] = {error.limit.name, error.limit.needed, error.limit.available};
    if (error.step) head["step"] = *error.step;
    return head;
  } catch (const BuildError& error) {
    Json head = error_head("device", error);
    head["unbuilt_steps"] = error.steps;
    return head;
  } catch (const CrashError& error) {
    return error_head("crash", error);
  } catch (const TimeoutError& error) {
    return error_head("timeout", error);
  } catch (const ConnectionError& error) {
    return error_head("connection", error);
  } catch (const DeviceError& error) {
    return error_head("device", error);
  } catch (const std::bad_alloc&) {
    return error_head("device", DeviceError("out of host memory"));
  } catch (const InputError& error) {
    return error_head("input", error);
  } catch (const Json::exception& error) {
    return error_head("input", error);
  } catch (const std::exception& error) {
    return error_head("internal", error);
  }
}

}  // namespace

Json Message::put(const TensorMap& named) {
  Json positions = Json::object();
  for (const auto& [name, tensor] : named) {
    positions[name] = tensors.size();
    tensors.push_back(tensor);
  }
  return positions;
}

Json Message::put_list(const std::vector<Tensor>& list) {
  Json positions = Json::array();
  for (const Tensor& tensor : list) {
    positions.push_back(tensors.size());
    tensors.push_back(tensor);
  }
  return positions;
}

TensorMap Message::get(const Json& positions) const {
  TensorMap named;
  for (const auto& [name, position] : positions.items()) named[name] = tensor_at(*this, position);
  return named;
}

std::vector<Tensor> Message::get_list(const Json& positions) const {
  std::vector<Tensor> list;
  for (const Json& position : positions) list.push_back(tensor_at(*this, position));
  return list;
}

Message parse_message(const Archive& archive) {
  return read_json(archive.text, "a message is damaged", [&](Json head) {
    if (!head.is_object()) throw InputError("a message is damaged: expected a JSON object");
    return Message{std::move(head), archive.tensors};
  });
}

Inbox::Inbox(uint64_t size) : size_(size) {
  try {
    memory_ = allocate_pages(size);
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): `open` reports it.
  }
}

void Inbox::append(std::span<const std::byte> bytes) {
  bytes = bytes.first(std::min<uint64_t>(bytes.size(), size_ - received_));
  if (memory_) std::ranges::copy(bytes, memory_.get() + received_);
  received_ += bytes.size();
}

Archive Inbox::open() const {
  if (!memory_) throw DeviceError("out of host memory for a message of {} MB", size_ / 1'000'000);
  return unpack_in_place(memory_, received_, kMessageFormat);
}

Archive current_error_reply() { return {to_text(current_error_head())}; }

Message parse_reply(const Archive& reply) {
  Message message = parse_message(reply);
  const Json& head = message.head;
  if (!head.contains("error")) return message;
  const std::string kind = head["error"], text = head.at("message");
  if (kind == "limit") {
    const Json& limit = head.at("limit");
    throw LimitError(text, head.contains("step") ? std::optional(head["step"].get<size_t>()) : std::nullopt,
                     {limit.at(0), limit.at(1), limit.at(2)});
  }
  if (head.contains("unbuilt_steps"))
    throw BuildError(text, head["unbuilt_steps"].get<std::vector<size_t>>());
  if (kind == "crash") throw CrashError("{}", text);
  if (kind == "timeout") throw TimeoutError("{}", text);
  if (kind == "connection") throw ConnectionError("{}", text);
  if (kind == "device") throw DeviceError("{}", text);
  if (kind == "input") throw InputError("{}", text);
  throw InternalError("{}", text);
}

}  // namespace tilewright
