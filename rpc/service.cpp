#include "rpc/service.hpp"

#include "ops/json_numbers.hpp"
#include "runtime/host.hpp"
#include "runtime/native/cores.hpp"
#include "runtime/package_file.hpp"

namespace tilewright {
namespace {

/// The JSON library would wrap a number that does not fit.
int count_in(const Json& object, const char* key) {
  const int64_t count = object.at(key);
  if (count < 0 || count > INT32_MAX) throw InputError("a request's {} cannot be {}", key, count);
  return static_cast<int>(count);
}

BenchPlan bench_plan(const Json& plan) {
  return {count_in(plan, "warmup_runs"), count_in(plan, "runs"), plan.at("seconds"), plan.at("profile")};
}

class InProcess : public Channel {
 public:
  explicit InProcess(Reporter reporter) : reporter_(std::move(reporter)) {}

  Archive call(const Archive& request, double /*timeout_seconds*/) override {
    if (!service_) service_.emplace(reporter_);
    return service_->handle(parse_message(request)).pack();
  }
  void reset() override { service_.reset(); }

 private:
  Reporter reporter_;
  std::optional<Service> service_;
};

}  // namespace

std::unique_ptr<Channel> open_in_process(const Reporter& reporter) {
  return std::make_unique<InProcess>(reporter);
}

Message Service::handle(const Message& request) {
  const Json& head = request.head;
  check_numbers(
      head, {"max_kernel_ms", "cutoff_ms", "effort_ms", "seconds", "relative", "per_element", "absolute"});
  const std::string action = head.at("do");
  if (action == "describe")
    return {MachineInfo{list_devices(), host_processor(), host_platform(), host_features(), usual_threads()}};
  if (action == "run" || action == "measure" || action == "bench")
    session().use_entry(head.value("entry", ""));
  if (action == "run") return run(request);
  if (action == "reset" || action == "states") {
    if (action == "reset") session().reset();
    Message reply;
    reply.head["states"] = reply.put(session().states());
    return reply;
  }
  if (action == "run_step") return run_step(request);
  if (action == "measure") return measure(request);
  if (action == "bench")
    return {run_bench(session(), request.get(head.at("inputs")), bench_plan(head.at("plan")))};
  if (action != "load") throw InputError("unknown request \"{}\"", action);
  load(request);
  return {{{"private_bytes", session().private_bytes()}, {"choice", session().choice()}}};
}

Session& Service::session() {
  if (!session_) throw ConnectionError("the worker has been restarted, and no longer holds the package");
  return *session_;
}

void Service::load(const Message& request) {
  session_.reset();
  const Json& head = request.head;
  Package package = package_from_archive({head.at("package"), request.tensors});
  SessionOptions options{.threads = count_in(head, "threads"),
                         .device = head.at("device"),
                         .max_kernel_ms = head.at("max_kernel_ms"),
                         .max_launches_in_flight = count_in(head, "max_launches_in_flight"),
                         .guarded = head.at("guarded"),
                         .reporter = reporter_,
                         .seed = head.value("seed", uint64_t{0}),
                         .variant = head.value("variant", "")};
  if (head.contains("simulate")) options.simulate = head["simulate"].get<DeviceProfile>();
  if (!head.at("cache").get<bool>()) options.cache_folder = "";

  const std::string device = options.device + '\n' + (package.device ? package.device->device_name : "");
  if (device == context_device_) options.opencl_context = context_.get();
  session_.emplace(std::move(package), options);
  guarded_ = options.guarded;
  if (std::shared_ptr<void> context = session_->gpu_context()) {
    context_ = std::move(context);
    context_device_ = device;
  }
}

Message Service::run(const Message& request) {
  if (guarded_) session().poison();
  Message reply;
  reply.head["outputs"] = reply.put(session().run(request.get(request.head.at("inputs"))));
  return reply;
}

Message Service::run_step(const Message& request) {
  const size_t index = request.head.at("step");
  const Package& package = session().package();
  if (index >= package.steps.size()) throw InputError("the package has no step {}", index);
  const Step& step = package.steps[index];
  const std::vector<Tensor> inputs = request.get_list(request.head.at("inputs"));
  session().use_entry("");
  session().set_sizes(request.head.value("sizes", SizeValues()));
  auto next = inputs.begin();
  for (const View& view : step.inputs) {
    if (package.buffers[view.buffer].constant) continue;
    if (next == inputs.end()) throw InputError("step {} takes more than {} inputs", index, inputs.size());
    session().write(view, *next++);
  }
  session().run_step(index);
  std::vector<Tensor> outputs;
  outputs.reserve(step.outputs.size());
  for (const View& view : step.outputs) outputs.push_back(session().read(view));
  session().set_sizes(package.preset);
  Message reply;
  reply.head = {{"outputs", reply.put_list(outputs)}, {"overran", !session().overrun_buffers(index).empty()}};
  return reply;
}

Message Service::measure(const Message& request) {
  // A session makes do with another device, but its times would be recorded as this one's.
  const std::optional<DeviceProfile>& wanted = session().package().device;
  const std::optional<DeviceProfile>& used = session().device();
  if (wanted && used && !wanted->simulated && wanted->device_name != used->device_name) {
    throw DeviceError("the worker cannot see {}, and will not time {} in its place", wanted->device_name,
                      used->device_name);
  }
  const Json& head = request.head;
  const Measurement measurement = run_trial(session(), {.inputs = request.get(head.at("inputs")),
                                                        .expected = request.get(head.at("expected")),
                                                        .tolerances = head.at("tolerances"),
                                                        .cutoff_ms = head.at("cutoff_ms"),
                                                        .effort_ms = head.at("effort_ms"),
                                                        .evict_bytes = head.at("evict_bytes"),
                                                        .return_outputs = head.at("return_outputs"),
                                                        .profile = head.at("profile")});
  Message reply;
  reply.head = {{"wrong", measurement.outcome != Outcome::Ok},
                {"milliseconds", measurement.milliseconds},
                {"step_milliseconds", measurement.step_milliseconds},
                {"detail", measurement.detail},
                {"outputs", reply.put(measurement.outputs)}};
  return reply;
}

}  // namespace tilewright
