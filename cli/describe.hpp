// Packages, kernels and check reports, in words and in JSON.
#pragma once

#include <string>

#include "accuracy/checker.hpp"
#include "runtime/json.hpp"

namespace tilewright::cli {

void print_json(const Json& json);

/// The model's own operators, such as "Conv+Relu".
std::string ops_text(const Step& step);
/// Such as "1x64x56x56 -> 1x256x56x56".
std::string shapes_text(const Step& step);
/// Such as "tile_x=4 tile_y=8".
std::string config_text(const Config& config);

/// `index` is the step's position in its package, by which messages name it.
Json kernel_json(const Step& step, size_t index);

/// The target, the device, the inputs and outputs, and the sizes.
Json package_json(const Package& package);
/// The same in a line.
std::string package_text(const Package& package);
/// A line for each.
void print_variants(const Package& package);
/// The fields `variant`, `variant_reason` and `passed_over`; none if there was no choice.
Json choice_json(const VariantChoice& choice);

Json report_json(const CheckReport& report);
void print_report(const CheckReport& report);

}  // namespace tilewright::cli
