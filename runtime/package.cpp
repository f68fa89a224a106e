#include "runtime/package.hpp"

#include "core/error.hpp"

namespace tilewright {

std::vector<const Package*> variants_of(const Package& package) {
  std::vector<const Package*> variants = {&package};
  for (const Package& other : package.other_variants) variants.push_back(&other);
  return variants;
}

Package only_variant(const Package& package, const std::string& name) {
  std::string names;
  for (const Package* variant : variants_of(package)) {
    if (variant->variant_name == name) {
      Package alone = *variant;
      alone.other_variants.clear();
      return alone;
    }
    if (!variant->variant_name.empty())
      names += fmt::format("{}\"{}\"", names.empty() ? "" : ", ", variant->variant_name);
  }
  throw InputError("the package has no variant \"{}\"; it has {}", name, names.empty() ? "none" : names);
}

std::vector<const Entry*> entries_of(const Package& package) {
  std::vector<const Entry*> entries = {&package};
  for (const Entry& other : package.other_entries) entries.push_back(&other);
  return entries;
}

size_t entry_position(const Package& package, const std::string& entry) {
  std::vector<std::string> names;
  for (const Entry* each : entries_of(package)) names.push_back(each->origin.entry);
  return entry_position(names, entry);
}

void check_entry(const Package& package, const std::string& entry) { entry_position(package, entry); }

size_t end_of_entry(const Package& package, size_t position) {
  return position < package.other_entries.size() ? package.other_entries[position].first_step
                                                 : package.steps.size();
}

std::vector<BufferId> port_buffers(const Package& package) {
  std::vector<BufferId> buffers;
  for (const Entry* entry : entries_of(package)) {
    for (const auto* ports : {&entry->inputs, &entry->outputs}) {
      for (const NamedView& port : *ports) buffers.push_back(port.view.buffer);
    }
  }
  return buffers;
}

}  // namespace tilewright
