// A graph's entry points.
#include <algorithm>

#include "core/error.hpp"
#include "ops/graph.hpp"

namespace tilewright {

std::vector<const Graph*> entries_of(const Graph& graph) {
  std::vector<const Graph*> entries = {&graph};
  for (const Graph& other : graph.other_entries) entries.push_back(&other);
  return entries;
}

size_t entry_position(const std::vector<std::string>& names, const std::string& name) {
  if (name.empty()) return 0;
  if (const auto found = std::ranges::find(names, name); found != names.end()) return found - names.begin();
  std::string list;
  for (const std::string& each : names) list += fmt::format("{}\"{}\"", list.empty() ? "" : ", ", each);
  throw InputError("there is no entry point \"{}\": the model holds {}", name,
                   names[0].empty() ? "one unnamed entry point" : list);
}

const Graph& find_entry(const Graph& graph, const std::string& name) {
  const std::vector<const Graph*> entries = entries_of(graph);
  std::vector<std::string> names(entries.size());
  std::ranges::transform(entries, names.begin(), [](const Graph* entry) { return entry->origin.entry; });
  return *entries[entry_position(names, name)];
}

Graph join_entries(std::vector<std::pair<std::string, Graph>> entries) {
  if (entries.empty()) throw InputError("expected at least one graph");
  std::ranges::stable_partition(entries, [](const auto& entry) { return entry.first == "serving_default"; });
  std::vector<Graph> graphs;
  std::vector<std::string> notes;
  for (auto& [name, graph] : entries) {
    const auto is_namesake = [&name = name](const Graph& other) { return other.origin.entry == name; };
    if (name.empty() || std::ranges::any_of(graphs, is_namesake))
      throw InputError("each entry point needs a name of its own, but one is called \"{}\"", name);
    if (!graph.other_entries.empty())
      throw InputError("the graph for \"{}\" has several entry points itself: load it with one of them",
                       name);
    graph.origin.entry = name;
    notes.insert(notes.end(), graph.origin.notes.begin(), graph.origin.notes.end());
    graphs.push_back(std::move(graph));
  }
  Graph joined = std::move(graphs.front());
  joined.origin.notes = std::move(notes);
  std::move(graphs.begin() + 1, graphs.end(), std::back_inserter(joined.other_entries));
  return joined;
}

}  // namespace tilewright
