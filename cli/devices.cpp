// tilewright devices
#include "cli/describe.hpp"
#include "cli/flags.hpp"
#include "cli/terminal.hpp"
#include "runtime/profiles.hpp"
#include "targets/target_string.hpp"

namespace tilewright::cli {
namespace {

struct DevicesFlags : Flags {
  bool profiles = false;
};

Json device_json(const DeviceProfile& device, const Json& selector) {
  Json json = device;
  json.update({{selector.is_string() ? "id" : "index", selector},
               {"name", device.device_name},
               {"target", to_string(library_for(device))}});
  return json;
}

/// The OpenCL devices, and then the processor.
Json machine_json(const Flags& flags, const std::optional<Remote>& agent) {
  const MachineInfo machine = Runner::open(agent).describe();
  if (machine.devices.empty()) terminal_reporter().note("no OpenCL device was found, so auto uses the CPU");
  if (const std::string why = agent ? "" : why_no_devices(); !why.empty()) terminal_reporter().note(why);
  Json devices = Json::array();
  for (size_t index = 0; index < machine.devices.size(); ++index) {
    if (flags.device.empty() || index == select_device(machine.devices, flags.device))
      devices.push_back(device_json(machine.devices[index], index));
  }
  devices.push_back({{"name", machine.processor},
                     {"target", "cpu"},
                     {"kind", "cpu"},
                     {"platform", machine.platform},
                     {"features", machine.features},
                     {"compute_units", machine.cores}});
  for (Json& device : devices) {
    if (agent) device["remote"] = agent->url;
  }
  return devices;
}

void print_devices(const Json& devices) {
  std::vector<std::vector<std::string>> rows = {{"device", "name", "kind", "units", "target", "platform"}};
  for (const Json& device : devices) {
    std::string platform = device.value("platform", device.value("device_version", ""));
    if (device.contains("remote")) platform += " at " + device["remote"].get<std::string>();
    rows.push_back({device.contains("index") ? device["index"].dump() : device.value("id", "-"),
                    device["name"], device["kind"], device["compute_units"].dump(), device["target"],
                    platform});
  }
  print_table(rows);
}

int list(const DevicesFlags& flags) {
  Json devices = Json::array();
  if (flags.profiles) {
    for (const auto& [id, profile] : shipped_profiles()) devices.push_back(device_json(profile, id));
  } else if (!flags.simulate.empty()) {
    const DeviceProfile profile = find_profile(flags.simulate);
    devices.push_back(device_json(profile, flags.simulate));
    if (!profile.assumed.empty()) terminal_reporter().note("assumed values: " + to_text(profile.assumed));
  } else if (flags.remotes.empty()) {
    devices = machine_json(flags, std::nullopt);
  } else {
    for (const Remote& agent : flags.agents()) {
      for (const Json& device : machine_json(flags, agent)) devices.push_back(device);
    }
  }
  if (flags.json) {
    print_json({{"devices", devices}});
  } else {
    print_devices(devices);
  }
  return kSuccess;
}

}  // namespace

void add_devices(Command& program) {
  const auto flags = std::make_shared<DevicesFlags>();
  Command command =
      program.subcommand("devices", "List the devices, and the schedule library that each would get");
  flags->add_machine_flags(command);
  command.flag("--profiles", flags->profiles, "List the profiles that --simulate knows");
  command.action([flags] { return list(*flags); });
}

}  // namespace tilewright::cli
