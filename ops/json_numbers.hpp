// Guards the integers of stored JSON. The library reads any number as one, even where that is undefined.
#pragma once

#include <initializer_list>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace tilewright {

/// Throws InputError for a number that is not written as an integer and is negative or past 2^31, unless its
/// key is among `real_keys`.
void check_numbers(const nlohmann::json& json, std::initializer_list<std::string_view> real_keys);

}  // namespace tilewright
