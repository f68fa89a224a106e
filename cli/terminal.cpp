#include "cli/terminal.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

namespace tilewright::cli {
namespace {

constexpr const char* kClearLine = "\r\033[K";

bool has_terminal() { return isatty(STDERR_FILENO) != 0; }

/// Names come from models, and must not steer the terminal.
std::string printable(std::string_view text) {
  std::string result(text);
  std::replace_if(
      result.begin(), result.end(), [](unsigned char letter) { return letter < ' ' && letter != '\n'; }, ' ');
  return result;
}

void draw_progress(std::string_view activity, int64_t done, int64_t total) {
  constexpr int64_t kWidth = 30;
  if (done >= total) {
    fmt::print(stderr, "{}", kClearLine);
    return;
  }
  fmt::print(stderr, "{}{} [{:<{}}] {}/{}", kClearLine, activity, std::string(done * kWidth / total, '='),
             kWidth, done, total);
}

bool is_number(const std::string& cell) {
  return cell.empty() || cell.find_first_not_of("0123456789.%-+e") == std::string::npos;
}

}  // namespace

Reporter terminal_reporter() {
  Reporter reporter{
      .on_note = [](std::string_view message) { print_message(fmt::format("note: {}", message)); }};
  if (has_terminal()) reporter.on_progress = draw_progress;
  return reporter;
}

void print_message(std::string_view message) {
  fmt::print(stderr, "{}{}\n", has_terminal() ? kClearLine : "", printable(message));
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  const size_t columns = rows.at(0).size();
  std::vector<size_t> widths(columns);
  std::vector<bool> is_numeric(columns, true);
  for (const auto& row : rows) {
    for (size_t column = 0; column < columns; ++column) {
      widths[column] = std::max(widths[column], row.at(column).size());
      if (&row != rows.data() && !is_number(row[column])) is_numeric[column] = false;
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < columns; ++column) {
      const std::string padding(widths[column] - row[column].size(), ' ');
      line += (is_numeric[column] ? padding + row[column] : row[column] + padding) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    fmt::print("{}\n", printable(line));
  }
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  const auto count = static_cast<double>(bytes);
  return count < 1e6 ? fmt::format("{:.1f} kB", count / 1e3) : fmt::format("{:.1f} MB", count / 1e6);
}

}  // namespace tilewright::cli
