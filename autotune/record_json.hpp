// Records as JSON Lines, the form in which they move between machines.
#pragma once

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "autotune/record.hpp"

namespace tilewright {

/// One line, without its line break. Equal records give equal text.
std::string record_to_json(const Record& record);

/// A missing, mistyped or impossible field is an InputError that names it.
Record record_from_json(std::string_view line);

/// Every line's record, blank lines aside. A bad line is an InputError that starts with `name` and its
/// number.
std::vector<Record> read_records(std::istream& lines, std::string_view name);

}  // namespace tilewright
