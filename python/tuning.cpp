#include "api/tune.hpp"
#include "python/bindings.hpp"
#include "python/options.hpp"

namespace tilewright::python {
namespace {

namespace fs = std::filesystem;
using nb::literals::operator""_a;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

void bind_results(nb::module_& module) {
  nb::class_<Improvement>(module, "Improvement", "A trial that beat all before it for its kernel.")
      .def_ro("trial", &Improvement::trial)
      .def_ro("seconds", &Improvement::seconds)
      .def_ro("ms", &Improvement::milliseconds);

  nb::class_<TunedKernel>(module, "TunedKernel")
      .def_ro("description", &TunedKernel::description)
      .def_ro("uses", &TunedKernel::uses)
      .def_ro("before_ms", &TunedKernel::before_ms)
      .def_ro("after_ms", &TunedKernel::after_ms)
      .def_ro("share", &TunedKernel::share)
      .def_ro("trials", &TunedKernel::trials)
      .def_ro("rejected", &TunedKernel::rejected)
      .def_ro("curve", &TunedKernel::curve)
      .def_prop_ro("schedule", [](const TunedKernel& kernel) { return kernel.choice.schedule; })
      .def_prop_ro("config", [](const TunedKernel& kernel) { return kernel.choice.config; });

  nb::class_<TuneResult>(module, "TuneResult")
      .def_prop_ro(
          "verdict", [](const TuneResult& result) { return to_string(result.verdict); },
          "improved or unchanged; or slower or wrong, where the earlier choices stay.")
      .def_ro("problem", &TuneResult::problem)
      .def_ro("trials", &TuneResult::trials)
      .def_ro("rejected", &TuneResult::rejected)
      .def_ro("before_ms", &TuneResult::before_ms)
      .def_ro("after_ms", &TuneResult::after_ms)
      .def_ro("tuned_ms", &TuneResult::tuned_ms)
      .def_ro("kernels", &TuneResult::kernels);
}

void bind_records(nb::module_& module) {
  nb::class_<Records>(module, "Records", "A database of tuning records; by default the user's.")
      .def(nb::init<const std::optional<fs::path>&>(), "db"_a = nb::none())
      .def_prop_ro("path", &Records::path)
      .def(
          "list",
          [](const Records& records, bool best) {
            const nb::object parse = nb::module_::import_("json").attr("loads");
            const std::string lines = records.to_json_lines(best);
            nb::list list;
            for (const nb::handle line : nb::bytes(lines.data(), lines.size()).attr("splitlines")())
              list.append(parse(line));
            return list;
          },
          nb::kw_only(), "best"_a = false, "Every trial as a dict, or only those that compilations use.")
      .def(
          "export",
          [](const Records& records, const fs::path& file, bool best) { records.export_file(file, best); },
          "file"_a, nb::kw_only(), "best"_a = false, Unlocked(), "Writes JSON Lines.")
      .def(
          "merge", [](const Records& records, const fs::path& file) { return records.merge({file}); },
          "file"_a, Unlocked(),
          "Adds the records of an export or of another database, and returns how many were new.");
}

}  // namespace

void bind_tuning(nb::module_& module) {
  bind_results(module);
  bind_records(module);
  module.def("parse_duration", parse_duration, "text"_a,
             "The seconds in a text such as \"90s\" or \"1h30m\".");
  module.def(
      "tune",
      [](const Graph& graph, const std::string& target, const std::variant<std::string, double>& budget,
         int64_t trials, std::string_view search, uint64_t seed, uint8_t workers, double trial_timeout,
         const std::vector<std::string>& remotes, const Arrays& inputs, int part, int parts,
         const nb::kwargs& keywords) {
        if (search != "guided" && search != "random") {
          throw InputError("search: expected guided or random, got \"{}\"", search);
        }
        const auto* text = std::get_if<std::string>(&budget);
        TuneOptions options{
            .budget_seconds = text != nullptr ? parse_duration(*text) : std::get<double>(budget),
            .compile = compile_options(keywords),
            .max_trials = trials,
            .strategy = search == "guided" ? Strategy::Guided : Strategy::Random,
            .seed = seed,
            .workers = workers,
            .trial_timeout_seconds = trial_timeout,
            .inputs = to_tensors(inputs),
            .part = part,
            .parts = parts};
        for (const std::string& url : remotes) options.remotes.push_back({.url = url});
        const nb::gil_scoped_release unlocked;
        return tune(graph, target, options);
      },
      "graph"_a, "target"_a = "auto", nb::kw_only(), "budget"_a = "5m", "trials"_a = 0, "search"_a = "guided",
      "seed"_a = 0, "workers"_a = 0, "trial_timeout"_a = TuneOptions().trial_timeout_seconds,
      "remotes"_a = nb::list(), "inputs"_a = nb::dict(), "part"_a = 0, "parts"_a = 1, "options"_a,
      "Searches for faster kernels for `budget` (seconds, or as in \"5m\"), and records them for `compile`, "
      "whose "
      "options it takes.");
}

}  // namespace tilewright::python
