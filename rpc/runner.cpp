#include "rpc/runner.hpp"

#include <algorithm>
#include <thread>

#include "core/timing.hpp"
#include "rpc/message.hpp"
#include "runtime/package_file.hpp"

namespace tilewright {
namespace {

/// A machine that takes longer than this to list its devices is not going to.
constexpr double kDescribeSeconds = 10;

Message request_to(std::string_view action) { return {{{"do", action}}}; }

}  // namespace

Runner::Runner(std::unique_ptr<Channel> channel, double timeout_seconds, double reconnect_seconds)
    : channel_(std::move(channel)),
      timeout_seconds_(timeout_seconds),
      reconnect_seconds_(reconnect_seconds) {}

Runner Runner::open(const std::optional<Remote>& remote, const Reporter& reporter) {
  if (!remote) return Runner(open_in_process(reporter));
  return Runner(open_agent(*remote, reporter), remote->timeout_seconds, remote->reconnect_seconds);
}

// Never retried: it is the first request, and a mistyped address should fail at once.
MachineInfo Runner::describe() {
  const double timeout = std::min(timeout_seconds_, kDescribeSeconds);
  return parse_reply(channel_->call(request_to("describe").pack(), timeout)).head;
}

Archive Runner::call(const Archive& request) {
  const auto attempt = [&](const Archive& sent) {
    Archive reply = channel_->call(sent, timeout_seconds_);
    parse_reply(reply);
    return reply;
  };
  try {
    return attempt(request);
  } catch (const ConnectionError&) {
    if (reconnect_seconds_ <= 0 || has_advanced_) throw;
  }
  reconnect();
  if (loaded_) attempt(*loaded_);
  return attempt(request);
}

void Runner::reconnect() {
  for (const Stopwatch waited;; std::this_thread::sleep_for(std::chrono::milliseconds(250))) {
    try {
      channel_->reset();
      describe();
      return;
    } catch (const ConnectionError& error) {
      if (waited.milliseconds() > reconnect_seconds_ * 1000)
        throw ConnectionError("the connection was lost, and was not back after {} s: {}", reconnect_seconds_,
                              error.what());
    }
  }
}

std::vector<int64_t> Runner::load(const Package& package, const SessionOptions& options) {
  Archive stored = package_to_archive(package);
  Message request = request_to("load");
  request.tensors = std::move(stored.tensors);
  request.head.update({{"package", std::move(stored.text)},
                       {"threads", options.threads},
                       {"device", options.device},
                       {"cache", options.cache_folder != std::filesystem::path()},
                       {"max_kernel_ms", options.max_kernel_ms},
                       {"max_launches_in_flight", options.max_launches_in_flight},
                       {"guarded", options.guarded},
                       {"variant", options.variant},
                       {"seed", options.seed & INT64_MAX}});
  if (options.simulate) request.head["simulate"] = *options.simulate;
  Archive packed = request.pack();
  loaded_.reset();
  entry_.clear();
  has_states_ = !package.states.empty();
  has_advanced_ = false;
  const Message reply = parse_message(call(packed));
  if (reconnect_seconds_ > 0) loaded_ = std::move(packed);
  choice_ = reply.head.value("choice", VariantChoice());
  return reply.head.at("private_bytes");
}

TensorMap Runner::run(const TensorMap& inputs) {
  Message request = request_to("run");
  request.head.update({{"inputs", request.put(inputs)}, {"entry", entry_}});
  const Message reply = parse_message(call(request.pack()));
  has_advanced_ = has_states_;
  return reply.get(reply.head.at("outputs"));
}

void Runner::reset() {
  has_advanced_ = false;
  call(request_to("reset").pack());
}

TensorMap Runner::states() {
  const Message reply = parse_message(call(request_to("states").pack()));
  return reply.get(reply.head.at("states"));
}

Runner::Result Runner::run_step(size_t step, const std::vector<Tensor>& inputs, const SizeValues& sizes) {
  Message request = request_to("run_step");
  request.head.update({{"step", step}, {"inputs", request.put_list(inputs)}, {"sizes", sizes}});
  const Message reply = parse_message(call(request.pack()));
  return {reply.get_list(reply.head.at("outputs")), reply.head.at("overran")};
}

Measurement Runner::measure(const Trial& trial) {
  Message request = request_to("measure");
  request.head.update({{"inputs", request.put(trial.inputs)},
                       {"expected", request.put(trial.expected)},
                       {"tolerances", trial.tolerances},
                       // JSON has no infinity.
                       {"cutoff_ms", std::min(trial.cutoff_ms, Trial().cutoff_ms)},
                       {"effort_ms", trial.effort_ms},
                       {"evict_bytes", trial.evict_bytes},
                       {"profile", trial.profile},
                       {"entry", trial.entry},
                       {"return_outputs", trial.return_outputs}});
  const Message reply = parse_message(call(request.pack()));
  return {reply.head.at("wrong").get<bool>() ? Outcome::Wrong : Outcome::Ok, reply.head.at("milliseconds"),
          reply.head.at("detail"), reply.get(reply.head.at("outputs")), reply.head.at("step_milliseconds")};
}

BenchResult Runner::bench(const TensorMap& inputs, const BenchPlan& plan) {
  Message request = request_to("bench");
  request.head.update({{"inputs", request.put(inputs)}, {"plan", plan}, {"entry", entry_}});
  return parse_message(call(request.pack())).head;
}

}  // namespace tilewright
