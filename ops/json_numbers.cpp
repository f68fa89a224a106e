#include "ops/json_numbers.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace tilewright {

void check_numbers(const nlohmann::json& json, std::initializer_list<std::string_view> real_keys) {
  // Not by recursion, as the text decides the depth.
  for (std::vector<const nlohmann::json*> pending = {&json}; !pending.empty();) {
    const nlohmann::json& parent = *pending.back();
    pending.pop_back();
    for (auto entry = parent.begin(); entry != parent.end(); ++entry) {
      if (entry->is_structured()) pending.push_back(&*entry);
      if (!entry->is_number_float()) continue;
      const double value = entry->get<double>();
      const bool is_real = parent.is_object() && std::ranges::count(real_keys, entry.key()) > 0;
      if (!is_real && !(value >= 0 && value <= INT32_MAX))
        throw InputError("the data is damaged: expected an integer, got {}", value);
    }
  }
}

}  // namespace tilewright
