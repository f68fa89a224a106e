#include "python/options.hpp"
#include "api/quantize.hpp"
#include "targets/target_string.hpp"

namespace tilewright::python {
namespace {

template <typename Value>
Value convert(std::string_view keyword, nb::handle object) {
  Value value;
  if (nb::try_cast(object, value)) return value;
  throw nb::type_error(fmt::format("{} cannot be {}", keyword, nb::repr(object).c_str()).c_str());
}

PrecisionChoice parse_precision(std::string_view name) {
  if (name == "fp32") return PrecisionChoice::Fp32;
  if (name == "fp16") return PrecisionChoice::Fp16;
  if (name == "auto") return PrecisionChoice::Auto;
  throw InputError("precision: expected fp32, fp16 or auto, got \"{}\"", name);
}

}  // namespace

std::string selector_text(const DeviceSelector& device) {
  const int* index = std::get_if<int>(&device);
  return index != nullptr ? std::to_string(*index) : std::get<std::string>(device);
}

CompileOptions compile_options(const nb::kwargs& keywords) {
  CompileOptions options{.reporter = python_reporter()};
  for (const auto& [key, value] : keywords) {
    const auto name = nb::cast<std::string_view>(key);
    if (name == "opt_level") {
      options.opt_level = convert<int>(name, value);
    } else if (name == "precision") {
      options.precision = parse_precision(convert<std::string>(name, value));
    } else if (name == "quantize") {
      if (!value.is_none()) options.quantize = parse_quantize(convert<std::string>(name, value));
    } else if (name == "winograd") {
      options.winograd_tile = convert<int>(name, value);
    } else if (name == "threads") {
      options.threads = convert<uint16_t>(name, value);
    } else if (name == "device") {
      options.device = selector_text(convert<DeviceSelector>(name, value));
    } else if (name == "simulate") {
      options.simulate = convert<std::filesystem::path>(name, value).string();
    } else if (name == "db") {
      options.database = convert<std::optional<std::filesystem::path>>(name, value);
    } else if (name == "shipped_records") {
      options.use_shipped_records = convert<bool>(name, value);
    } else if (name == "remote") {
      if (!value.is_none()) options.remote = Remote{.url = convert<std::string>(name, value)};
    } else if (name == "samples") {
      for (const Arrays& sample : convert<std::vector<Arrays>>(name, value))
        options.samples.push_back(to_tensors(sample));
    } else if (name == "variants") {
      if (nb::isinstance<nb::str>(value)) {
        options.variants = split_list(convert<std::string>(name, value));
      } else if (!value.is_none()) {
        for (const auto& variant : convert<std::vector<std::filesystem::path>>(name, value))
          options.variants.push_back(variant.string());
        if (options.variants.empty()) throw InputError("variants: expected at least one profile or target");
      }
    } else if (name == "self_test") {
      if (nb::isinstance<nb::str>(value) || nb::hasattr(value, "__fspath__")) {
        options.self_test = read_npz(convert<std::filesystem::path>(name, value));
      } else if (!value.is_none()) {
        options.self_test = to_tensors(convert<Arrays>(name, value));
      }
    } else if (name == "tolerance") {
      options.tolerance = convert<double>(name, value);
    } else {
      throw nb::type_error(fmt::format("unexpected keyword argument '{}'", name).c_str());
    }
  }
  return options;
}

}  // namespace tilewright::python
