#include "cli/command.hpp"

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "cli/terminal.hpp"
#include "core/error.hpp"

namespace tilewright::cli {
namespace {

/// The whole text must be the number. Unlike strtol, this reads "010" as ten.
template <typename Number>
bool parse_number(const std::string& text, Number& value) {
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  return status == std::errc() && end == text.data() + text.size();
}

int fail(int status, std::string_view message) {
  print_message(fmt::format("{}: {}", status == kInternalError ? "internal error" : "error", message));
  return status;
}

/// The message for a word that stands where a command should; empty if there is none.
std::string unknown_command(CLI::App& app) {
  if (!app.get_subcommands().empty()) return unknown_command(*app.get_subcommands().front());
  const std::vector<std::string> rest = app.remaining();
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  if (names.empty() || rest.empty() || rest.front().starts_with('-')) return {};
  return fmt::format("unknown command \"{}\"; expected one of: {}", rest.front(),
                     CLI::detail::join(names, ", "));
}

}  // namespace

struct Command::Program {
  CLI::App app;
  CLI::Option* last_option = nullptr;
  std::function<int()> chosen;
};

Command::Command(const std::string& name, const std::string& description)
    : program_(std::make_shared<Program>()), app_(&program_->app) {
  app_->name(name)->description(description);
  app_->set_version_flag("--version", name + " " TILEWRIGHT_VERSION);
  app_->get_formatter()->column_width(34);
}

Command Command::subcommand(const std::string& name, const std::string& description) {
  app_->require_subcommand(0, 1);
  return {program_, app_->add_subcommand(name, description)};
}

Command& Command::flag(const std::string& names, bool& value, const std::string& help) {
  program_->last_option = app_->add_flag(names, value, help);
  return *this;
}

Command& Command::option(const std::string& names, const std::string& kind, std::string& value,
                         const std::string& help) {
  program_->last_option = app_->add_option(names, value, help)->type_name(kind);
  return *this;
}

Command& Command::option(const std::string& names, const std::string& kind, std::vector<std::string>& values,
                         const std::string& help) {
  program_->last_option = app_->add_option(names, values, help)->type_name(kind);
  // One value for each use of a flag, so that it cannot swallow a positional argument.
  if (names.starts_with('-')) program_->last_option->allow_extra_args(false);
  return *this;
}

Command& Command::integer(const std::string& names, int64_t& value, int64_t low, int64_t high,
                          const std::string& help) {
  const auto parse = [&value, names, low, high](const std::string& text) {
    if (!parse_number(text, value) || value < low || value > high)
      throw InputError("{}: expected a whole number from {} to {}, got \"{}\"", names, low, high, text);
  };
  program_->last_option =
      app_->add_option_function<std::string>(names, parse, help)->type_name("N")->take_last();
  return *this;
}

Command& Command::positive(const std::string& names, const std::string& kind, double& value,
                           const std::string& help) {
  const auto parse = [&value, names](const std::string& text) {
    if (!parse_number(text, value) || !std::isfinite(value) || value <= 0)
      throw InputError("{}: expected a number above 0, got \"{}\"", names, text);
  };
  program_->last_option = app_->add_option_function<std::string>(names, parse, help)->type_name(kind);
  return *this;
}

Command& Command::choice(const std::string& names, std::string& value,
                         const std::vector<std::string>& choices, const std::string& help) {
  const std::string listed = CLI::detail::join(choices, "|");
  const auto parse = [&value, names, choices, listed](const std::string& text) {
    value = CLI::detail::to_lower(text);
    if (std::count(choices.begin(), choices.end(), value) == 0)
      throw InputError("{}: expected {}, got \"{}\"", names, listed, text);
  };
  program_->last_option = app_->add_option_function<std::string>(names, parse, help)->type_name(listed);
  return *this;
}

Command& Command::required() {
  program_->last_option->required();
  return *this;
}

void Command::action(std::function<int()> function) {
  app_->callback([program = program_.get(), function = std::move(function)] {
    if (!program->chosen) program->chosen = function;
  });
}

int Command::main(int argc, const char* const* argv) {
  try {
    app_->parse(argc, argv);
    if (!program_->chosen) return fail(kBadInput, "expected a command\n\n" + app_->help());
    const int status = program_->chosen();
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      return fail(kBadInput, "cannot write to the standard output");
    return status;
  } catch (const CLI::Success& help) {
    return app_->exit(help);
  } catch (const CLI::ParseError& error) {
    if (const std::string unknown = unknown_command(*app_); !unknown.empty()) return fail(kBadInput, unknown);
    return fail(kBadInput, fmt::format("{}\nRun with --help to see what is expected.", error.what()));
  } catch (const InputError& error) {
    return fail(kBadInput, error.what());
  } catch (const DeviceError& error) {
    return fail(kDeviceFailure, error.what());
  } catch (const std::bad_alloc&) {
    return fail(kDeviceFailure, "out of host memory");
  } catch (const std::system_error& error) {
    return fail(kBadInput, error.what());
  } catch (const std::exception& error) {
    return fail(kInternalError, error.what());
  }
}

}  // namespace tilewright::cli
