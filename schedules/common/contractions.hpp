// A library's ways to multiply matrices. Each serves every contraction: directly, and as the products of
// Winograd.
#pragma once

#include "ir/byte_products.hpp"
#include "ir/contraction.hpp"
#include "ir/packed_rhs.hpp"
#include "schedules/common/items.hpp"

namespace tilewright::schedules {

struct TemplateInfo {
  const char* name;
  /// As Schedule::version.
  int version;
  Library library;
  const char* summary;
  /// With up to this many columns it reads each element of the lhs so seldom that it can compute it on the
  /// spot.
  int inlining_columns = 0;
};

/// The extents of a contraction that choices and estimates go by. Where they are live, code must not.
struct Typical {
  explicit Typical(const ir::Contraction& c)
      : batches(c.batches.typical()),
        rows(c.rows.typical()),
        columns(c.columns.typical()),
        depth(c.depth.typical()),
        reduction(int64_t{c.taps} * depth) {}

  int batches, rows, columns, depth;
  int64_t reduction;
};

/// A schedule template derives from this. It adds a `kInfo` and a struct of settings, and for those the
/// methods `space`, `initial`, `refusal`, `estimate` (in cycles) and `build`. It may also replace these two.
struct Product {
  ir::Contraction c;
  const Target& target;
  Typical n{c};

  /// What it needs of the device and of the contraction, whatever the config. An empty reason is not worth
  /// telling.
  Refusal requirement() const { return {}; }
  /// Where `c` is Winograd's products for that tile, whether they are the default. Without an answer the
  /// estimates decide.
  std::optional<bool> winograd_pays(int /*tile*/) const { return {}; }
  /// Whether its `traits`, if it has that method, are like those that a LearnedCost is trained on.
  bool has_traits() const { return c.result == DType::Float32; }
};

/// A template with its types erased.
struct ContractionTemplate {
  TemplateInfo info;
  Refusal (*requirement)(const Product&);
  std::optional<bool> (*winograd_pays)(const Product&, int tile);
  /// All but Schedule::build.
  Schedule (*bind)(const Product&);
  Kernels (*build)(const Product&, const Config&, ir::Operands&);
};

/// Gives a schedule the knobs, the default, the refusal and the estimate of a template.
template <typename Template>
Schedule bind_settings(const std::shared_ptr<const Template>& self, Schedule schedule) {
  const auto space = std::make_shared<const decltype(self->space())>(self->space());
  space->append_to(schedule.knobs);
  schedule.default_config = [=] { return space->write(self->initial()); };
  schedule.refusal = [=](const Config& config) { return self->refusal(space->read(config)); };
  schedule.estimate = [=](const Config& config) { return self->estimate(space->read(config)); };
  if constexpr (requires { &Template::traits; }) {
    if (!self->has_traits()) return schedule;
    schedule.traits = [=](const Config& config) { return self->traits(space->read(config)); };
    const LearnedCost* learned = LearnedCost::of(schedule.name, self->target);
    if (learned == nullptr) return schedule;
    schedule.estimate = [=, traits = schedule.traits](const Config& config) {
      return learned->cycles(traits(config));
    };
    schedule.default_config = [=] {
      return space->write(space->improved(self->initial(), [&](const auto& settings) {
        return self->refusal(settings) ? std::nullopt
                                       : std::optional(learned->cycles(self->traits(settings)));
      }));
    };
  }
  return schedule;
}

template <typename Template>
ContractionTemplate template_of() {
  const auto bind = [](const Product& product) {
    const TemplateInfo& info = Template::kInfo;
    return bind_settings(std::make_shared<const Template>(Template{product}),
                         {info.name, info.version, info.library, info.summary});
  };
  return {Template::kInfo, [](const Product& product) { return Template{product}.requirement(); },
          [](const Product& product, int tile) -> std::optional<bool> {
            return Template{product}.winograd_pays(tile);
          },
          bind,
          [](const Product& product, const Config& config, ir::Operands& operands) {
            const Template self{product};
            return self.build(self.space().read(config), operands);
          }};
}

/// `kernel`, preceded by the one that packs its rhs if that is not constant.
Kernels after_packing(const ir::PackedRhs& rhs, const Target& target, ir::Kernel kernel);

Schedule direct_schedule(const Problem& problem, const ContractionTemplate& products);

/// For an instance that multiplies bytes: the instruction that the target has, and the template over its
/// words.
ir::ByteStep byte_step_of(const Target& target);
Schedule byte_schedule(const Problem& problem, const ContractionTemplate& products);

/// Winograd with output tiles of `tile` x `tile`.
Schedule winograd_schedule(const Problem& problem, const ContractionTemplate& products, int tile);

}  // namespace tilewright::schedules
