#include "cli/report_page.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "cli/describe.hpp"
#include "core/timing.hpp"

namespace tilewright::cli {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --accent: #2b7bba; --faint: #8883; --bad: #d33 }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1150px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.8em } .bad { color: var(--bad); font-weight: 600 } .quiet { opacity: .65 }
.row { display: grid; grid-template-columns: 2.5em minmax(10em, 1fr) 9em 5em 9em 5em 7em 5em; gap: 0 1em;
       align-items: center; padding: .3em .5em; border-top: 1px solid var(--faint); overflow-wrap: anywhere;
       font-variant-numeric: tabular-nums }
.row > :nth-child(n+4) { text-align: right } .heading { font-weight: 600; border: 0 }
summary { cursor: pointer } summary:hover, details[open] { background: #8881 }
details > div { padding: 0 1em .5em 4em } pre { max-height: 28em; overflow: auto; font-size: 12px }
.bar { padding-right: .3em; background: linear-gradient(90deg, #2b7bba88 var(--fill), var(--faint) 0) }
.curves { display: grid; grid-template-columns: repeat(auto-fill, minmax(260px, 1fr)); gap: 1.5em }
figure { margin: 0 } figcaption { font-size: 12px; overflow-wrap: anywhere }
svg { width: 100%; background: #8881 } polyline { fill: none; stroke: var(--accent); stroke-width: 2 }
text { font-size: 10px; fill: currentColor }
</style>
)";

/// Every text that is not this file's own goes through here.
std::string escape(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool is_markup = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    escaped += is_markup ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return escaped;
}

/// Shows `share`, and is `fill` full.
std::string bar(double share, double fill) {
  return fmt::format(R"(<span class="bar" style="--fill:{:.0f}%">{:.1f}%</span>)", 100 * std::min(fill, 1.0),
                     100 * share);
}

std::string error_cell(const TargetSurvey& survey, size_t step) {
  if (!survey.check) return "<span></span>";
  const auto kernel = std::ranges::find(survey.check->kernels, step, &KernelReport::step);
  if (kernel == survey.check->kernels.end()) return "<span></span>";
  return fmt::format(R"(<span class="{}" title="{}">{:.1e}</span>)", kernel->comparison.passed() ? "" : "bad",
                     escape(kernel->comparison.problem), kernel->comparison.error);
}

std::string kernel_details(const Package& package, const Step& step) {
  std::string layers;
  for (const Layer& layer : step.layers) layers += (layers.empty() ? "" : ", ") + to_string(layer);
  std::string html =
      fmt::format("<p>{}</p><p>{} {}: {}</p><p><code>{}</code></p>", escape(layers), escape(step.target),
                  escape(step.schedule), escape(step.reason), escape(config_text(step.config)));
  std::set<int> shown;
  for (const Launch& launch : step.launches) {
    if (!shown.insert(launch.program).second) continue;
    html += fmt::format("<pre>{}</pre>", escape(package.programs[launch.program].source));
  }
  return html;
}

std::string kernel_row(const TargetSurvey& survey, size_t index, double total_ms, double longest_ms) {
  const Step& step = survey.package.steps[index];
  const double milliseconds = survey.bench.step_milliseconds.at(index);
  const double gigaflops = milliseconds > 0 ? static_cast<double>(step.flops) / milliseconds / 1e6 : 0;
  double peak = 0;
  if (!step.launches.empty()) {
    const bool is_native = survey.package.programs[step.launches[0].program].runs_on == Memory::Host;
    peak = is_native ? survey.processor_peak : survey.opencl_peak;
  }
  return fmt::format(
      R"(<details><summary class="row"><span class="quiet">{}</span><span>{} <span class="quiet">{}</span></span>)"
      "<span>{}{}</span><span>{:.1f}</span>{}<span>{:.1f}</span>{}{}</summary><div>{}</div></details>\n",
      index, escape(ops_text(step)), escape(shapes_text(step)),
      escape(step.kind == StepKind::Reference ? step.target : step.schedule), step.tuned ? ", tuned" : "",
      1e3 * milliseconds, bar(milliseconds / total_ms, milliseconds / longest_ms), gigaflops,
      peak > 0 ? bar(gigaflops / peak, gigaflops / peak) : "<span></span>", error_cell(survey, index),
      kernel_details(survey.package, step));
}

std::string check_paragraphs(const CheckReport& check) {
  std::string html = check.passed() ? "<p>Agrees with the reference." : R"(<p class="bad">Fails its check.)";
  for (const OutputReport& output : check.outputs) {
    html += fmt::format(" Error of <code>{}</code>: {:.1e}.", escape(output.name),
                        output.against_reference.error);
  }
  html += "</p>";
  for (const std::string& problem : check.problems)
    html += fmt::format(R"(<p class="bad">{}</p>)", escape(problem));
  for (const std::string& note : check.notes) html += fmt::format("<p>{}</p>", escape(note));
  return html;
}

std::string target_section(const TargetSurvey& survey) {
  const Package& package = survey.package;
  std::string html = fmt::format("<h2>{}: {:.3f} ms</h2><p>{}.", escape(package.target),
                                 median(survey.bench.milliseconds), escape(package_text(package)));
  if (survey.processor_peak > 0) {
    html += fmt::format(" {} peaks at {:.0f} GFLOP/s on {} threads.", escape(survey.processor),
                        survey.processor_peak, survey.bench.threads);
  }
  if (survey.opencl_peak > 0) html += fmt::format(" The device peaks at {:.0f} GFLOP/s.", survey.opencl_peak);
  if (package.device && package.device->simulated) html += " It is simulated: all times are its stand-in's.";
  html += "</p>";
  if (survey.check) html += check_paragraphs(*survey.check);

  const std::vector<double>& times = survey.bench.step_milliseconds;
  if (times.empty()) return html;
  html +=
      R"(<p class="quiet">Open a row for its layers, the reason for its schedule, and its code. The peak is of
fp32 multiply-adds, measured here. Work is counted as the direct algorithm does it, so Winograd can pass 100%.</p>
<div class="row heading"><span>#</span><span>kernel</span><span>schedule</span><span>µs</span>
<span>share of time</span><span>GFLOP/s</span><span>of peak</span><span>error</span></div>)";
  constexpr double kOneNanosecond = 1e-6;
  const double total = std::accumulate(times.begin(), times.end(), kOneNanosecond);
  const double longest = std::max(std::ranges::max(times), kOneNanosecond);
  for (size_t index = 0; index < times.size(); ++index) html += kernel_row(survey, index, total, longest);
  return html;
}

/// The best time so far over the whole run's trials, on an axis from 0.
std::string curve_figure(const TunedKernel& kernel, int64_t trials) {
  constexpr double kWidth = 260, kTop = 16, kHeight = 84;

  std::string points;
  double milliseconds = kernel.before_ms;
  const auto draw_to = [&](int64_t trial) {
    points += fmt::format("{:.1f},{:.1f} ", kWidth * static_cast<double>(trial) / static_cast<double>(trials),
                          kTop + kHeight * (1 - milliseconds / kernel.before_ms));
  };
  draw_to(0);
  for (const Improvement& point : kernel.curve) {
    draw_to(point.trial);
    milliseconds = std::min(milliseconds, point.milliseconds);
    draw_to(point.trial);
  }
  draw_to(trials);
  return fmt::format(
      R"(<figure><svg viewBox="0 0 260 100" role="img"><polyline points="{}"/><text x="3" y="11">{:.1f} µs</text>)"
      R"(<text x="3" y="96">0</text><text x="257" y="96" text-anchor="end">trial {}</text></svg>)"
      "<figcaption>{} (×{})<br>{:.1f} → {:.1f} µs; {} trials, {} rejected</figcaption></figure>\n",
      points, 1e3 * kernel.before_ms, trials, escape(kernel.description), kernel.uses, 1e3 * kernel.before_ms,
      1e3 * kernel.after_ms, kernel.trials, kernel.rejected);
}

std::string tuning_section(const TuneResult& tuning) {
  std::string html = fmt::format(
      R"(<h2>Tuning: {}</h2><p>From {:.3f} ms to {:.3f} ms in {} trials, of which {} were rejected.</p>)"
      R"(<div class="curves">)",
      to_string(tuning.verdict), tuning.before_ms, tuning.after_ms, tuning.trials, tuning.rejected);
  for (const TunedKernel& kernel : tuning.kernels) {
    if (kernel.trials > 0) html += curve_figure(kernel, tuning.trials);
  }
  return html + "</div>";
}

}  // namespace

std::string report_page(std::string_view model, std::span<const TargetSurvey> surveys,
                        const TuneResult* tuning) {
  std::string html = fmt::format("{0}<title>{1} - Tilewright</title><h1>{1}</h1>\n", kHead, escape(model));
  if (tuning != nullptr) html += tuning_section(*tuning);
  for (const TargetSurvey& survey : surveys) html += target_section(survey);
  return html + "</html>\n";
}

}  // namespace tilewright::cli
