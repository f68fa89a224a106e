// Results go to the standard output; progress and messages go to the standard error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/progress.hpp"

namespace tilewright::cli {

/// Prints notes and, on a terminal, a progress bar.
Reporter terminal_reporter();

/// A line on the standard error, in place of any progress bar.
void print_message(std::string_view message);

/// The first row is the heading. Columns of numbers are set flush right.
void print_table(const std::vector<std::vector<std::string>>& rows);

/// Such as "812 B" or "13.4 MB".
std::string format_bytes(int64_t bytes);

}  // namespace tilewright::cli
