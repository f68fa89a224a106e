#include "autotune/build_process.hpp"

#include "ops/graph_json.hpp"
#include "runtime/package_file.hpp"

namespace tilewright {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Choice, schedule, config)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CpuProfile, name, platform, features, vector_bytes, vector_registers,
                                   threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Target, library, cpu, opt_level, precision, fp32_layers, winograd_tile,
                                   refused_schedules)

namespace {

/// A build may wait this many times its limit for a core.
constexpr double kLongestStretch = 100;

std::filesystem::path usual_program() {
  const std::filesystem::path program = installed_program("tilewright");
  if (!exists(program))
    throw InputError("tuning starts the program {} to generate its candidates, and it is missing",
                     program.string());
  return program;
}

class Unwanted : public std::exception {};

}  // namespace

BuildProcess::BuildProcess(const std::filesystem::path& program)
    : process_(program.empty() ? usual_program() : program, /*by_hash=*/false, kLongestStretch) {}

std::optional<Built> BuildProcess::build(const Workload& workload, const Target& target, const Choice& choice,
                                         double timeout_seconds, const std::function<bool()>& is_wanted) {
  Message request;
  request.head = {{"graph", graph_to_json(workload.graph, request.tensors)},
                  {"inputs", workload.inputs},
                  {"output", workload.output},
                  {"other_outputs", workload.other_outputs},
                  {"shares_weights", workload.shares_weights},
                  {"in_place", workload.is_in_place},
                  {"samples", workload.samples},
                  {"target", target},
                  {"choice", choice}};
  if (target.is_gpu()) request.head["device"] = target.device;
  Archive reply;
  try {
    reply = process_.call(request.pack(), timeout_seconds, [&] {
      if (!is_wanted()) throw Unwanted();
    });
  } catch (const Unwanted&) {
    return std::nullopt;
  } catch (const TimeoutError&) {
    return Built{TrialStatus::TimedOut, "lowering did not finish in time"};
  } catch (const CrashError& error) {
    return Built{TrialStatus::Crashed, fmt::format("lowering failed, as {}", error.what())};
  }
  try {
    const Message message = parse_reply(reply);
    return Built{.package = std::make_shared<const Package>(
                     package_from_archive({message.head.at("package"), message.tensors}))};
  } catch (const std::exception& error) {
    return Built{TrialStatus::Failed, error.what()};
  }
}

void serve_builds(const std::function<Package(const Workload&, const Target&, const Choice&)>& build) {
  serve_parent([&](const Message& request) {
    const Json& head = request.head;
    const Workload workload{graph_from_json(head.at("graph").get<std::string>(), request.tensors),
                            head.at("inputs"),
                            head.at("output"),
                            head.at("shares_weights"),
                            head.at("in_place"),
                            head.at("samples"),
                            head.at("other_outputs")};
    Target target = head.at("target");
    if (target.is_gpu()) head.at("device").get_to(target.device);
    Archive package = package_to_archive(build(workload, target, head.at("choice")));
    return Message{{{"package", package.text}}, std::move(package.tensors)};
  });
}

}  // namespace tilewright
