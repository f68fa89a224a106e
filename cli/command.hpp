// A command and its flags. It keeps CLI11, which is slow to compile, to one source file.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace tilewright::cli {

enum ExitStatus { kSuccess = 0, kCheckFailed = 1, kBadInput = 2, kDeviceFailure = 3, kInternalError = 4 };

/// `names` are as in "-o,--output"; a name without dashes, such as "MODEL", is a positional argument. The
/// variables must live as long as the program's Command: keep them in an object that the action holds.
class Command {
 public:
  /// The program itself.
  Command(const std::string& name, const std::string& description);

  Command subcommand(const std::string& name, const std::string& description);

  Command& flag(const std::string& names, bool& value, const std::string& help);
  /// `kind` is the value's name in the help, such as "FILE".
  Command& option(const std::string& names, const std::string& kind, std::string& value,
                  const std::string& help);
  /// May be given several times.
  Command& option(const std::string& names, const std::string& kind, std::vector<std::string>& values,
                  const std::string& help);
  Command& integer(const std::string& names, int64_t& value, int64_t low, int64_t high,
                   const std::string& help);
  /// Takes a finite number above 0.
  Command& positive(const std::string& names, const std::string& kind, double& value,
                    const std::string& help);
  Command& choice(const std::string& names, std::string& value, const std::vector<std::string>& choices,
                  const std::string& help);
  /// Makes the option that was added last a required one.
  Command& required();

  /// What the command does. It returns the exit status, or throws.
  void action(std::function<int()> function);

  /// Parses the arguments, runs the chosen action, and turns errors into messages and exit statuses.
  int main(int argc, const char* const* argv);

 private:
  struct Program;
  Command(std::shared_ptr<Program> program, CLI::App* app) : program_(std::move(program)), app_(app) {}

  std::shared_ptr<Program> program_;
  CLI::App* app_;
};

void add_bench(Command& program);
void add_check(Command& program);
void add_compile(Command& program);
void add_devices(Command& program);
void add_inspect(Command& program);
void add_report(Command& program);
void add_records(Command& program);
void add_run(Command& program);
void add_tune(Command& program);

}  // namespace tilewright::cli
