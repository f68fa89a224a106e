#include "runtime/variants/choice.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "runtime/variants/ranking.hpp"
#include "runtime/variants/self_test.hpp"
#include "runtime/variants/verdicts.hpp"

namespace tilewright {
namespace {

std::string name_of(const Package& variant) {
  return variant.variant_name.empty() ? variant.target : variant.variant_name;
}

class Chooser {
 public:
  Chooser(const SessionOptions& options, std::function<void(Package)> open,
          std::function<TensorMap(const SelfTest&)> try_out)
      : options_(options), open_(std::move(open)), try_out_(std::move(try_out)) {}

  VariantChoice choose(const std::vector<Package>& variants) {
    waiting_ = rank_variants(variants, options_);
    while (!waiting_.empty()) {
      RankedVariant candidate = std::move(waiting_.front());
      waiting_.erase(waiting_.begin());
      try {
        const std::string tested = start(candidate);
        for (const RankedVariant& other : waiting_) {
          if (other.variant < candidate.variant) pass_over(*other.variant, other.drawback);
        }
        std::erase_if(passed_over_,
                      [&](const auto& other) { return other.name == name_of(*candidate.variant); });
        return {name_of(*candidate.variant), candidate.merit + tested, passed_over_};
      } catch (const DeviceError& error) {
        pass_over(*candidate.variant, error.what());
      }
    }
    std::string reasons;
    for (const auto& [name, reason] : passed_over_) reasons += fmt::format("\n  {}: {}", name, reason);
    throw DeviceError("no variant of the package runs here:{}", reasons);
  }

 private:
  void pass_over(const Package& variant, const std::string& reason) {
    if (std::ranges::count(passed_over_, name_of(variant), &VariantChoice::PassedOver::name) == 0)
      passed_over_.push_back({name_of(variant), reason});
  }

  /// Returns what there is to say of the self-test.
  std::string start(const RankedVariant& candidate) {
    const Package& variant = *candidate.variant;
    if (!candidate.obstacle.empty()) throw DeviceError("{}", candidate.obstacle);
    if (!variant.self_test) {
      open_(variant);
      return "";
    }
    Verdict verdict(variant, candidate.device, options_);
    if (verdict.earlier() == Verdict::Passed) {
      open_(variant);
      return ", and it has passed its self-test here before";
    }
    if (verdict.earlier() != Verdict::Unknown && !candidate.is_last_resort) {
      const bool has_crashed = verdict.earlier() == Verdict::NeverReturned;
      put_off(candidate, has_crashed);
      throw DeviceError("at an earlier start, {}",
                        has_crashed ? "its self-test never returned" : verdict.reason());
    }
    verdict.begin();
    try {
      open_(variant);
      run_self_test(*variant.self_test, try_out_);
    } catch (const DeviceError& error) {
      verdict.end(Verdict::Failed, error.what());
      throw;
    }
    verdict.end(Verdict::Passed);
    return verdict.is_kept()
               ? ", and it passed its self-test"
               : ", and it passed its self-test, which runs at every start without a cache folder";
  }

  /// A failure may have passed, as a lack of memory does, so the variant gets another try if nothing else
  /// runs. Not so after a crash on a GPU. Without a driver, it is likelier that the user closed the app.
  void put_off(RankedVariant failed, bool has_crashed) {
    if (!has_crashed || !failed.device) {
      failed.is_last_resort = true;
      waiting_.push_back(std::move(failed));
      return;
    }
    for (RankedVariant& other : waiting_) {
      if (other.device)
        other.drawback = fmt::format("{} never returned on this driver", name_of(*failed.variant));
    }
    std::ranges::stable_partition(waiting_, [](const RankedVariant& other) { return !other.device; });
  }

  const SessionOptions& options_;
  std::function<void(Package)> open_;
  std::function<TensorMap(const SelfTest&)> try_out_;
  std::vector<RankedVariant> waiting_;
  std::vector<VariantChoice::PassedOver> passed_over_;
};

}  // namespace

std::string to_string(const VariantChoice& choice) {
  if (choice.name.empty()) return "";
  std::string text = fmt::format("the variant {} runs: {}", choice.name, choice.reason);
  for (const auto& [name, reason] : choice.passed_over) text += fmt::format("\n  not {}: {}", name, reason);
  return text;
}

VariantChoice open_best_variant(Package package, const SessionOptions& options,
                                const std::function<void(Package)>& open,
                                const std::function<TensorMap(const SelfTest&)>& try_out) {
  if (!options.variant.empty()) package = only_variant(package, options.variant);
  if (package.variant_name.empty() && package.other_variants.empty() && !package.self_test) {
    open(std::move(package));
    return {};
  }
  std::vector<Package> variants = std::exchange(package.other_variants, {});
  variants.insert(variants.begin(), std::move(package));
  VariantChoice choice = Chooser(options, open, try_out).choose(variants);
  options.reporter.note(to_string(choice));
  return choice;
}

}  // namespace tilewright
