#include "api/variants.hpp"

#include <algorithm>
#include <set>

#include "core/hash.hpp"
#include "runtime/families.hpp"
#include "runtime/profiles.hpp"

namespace tilewright {
namespace {

Compiler compiler_for(const std::string& variant, CompileOptions options) {
  if (std::error_code ignored; names_a_target(variant) && !std::filesystem::is_regular_file(variant, ignored))
    return {variant, std::move(options), Purpose::Compile};
  options.simulate = variant;
  try {
    return {to_string(library_for(find_profile(variant))), options, Purpose::Compile};
  } catch (const InputError& error) {
    throw InputError("a variant is a target, such as cpu, or a device's profile: {}", error.what());
  }
}

void warn_of_a_desk_cpu(const std::vector<Compiler>& compilers, const Reporter& reporter) {
  bool has_phone = false, has_arm = false, has_cpu = false;
  for (const Compiler& compiler : compilers) {
    const Target& target = compiler.targets().front();
    has_phone = has_phone || (target.is_mobile() && target.device.simulated);
    has_cpu = has_cpu || target.library == Library::Cpu;
    has_arm = has_arm || (target.library == Library::Cpu && target.cpu.platform.starts_with("arm"));
  }
  if (has_phone && has_cpu && !has_arm)
    reporter.note("cpu is this machine's; for a phone's, write \"cpu -mtriple=aarch64-linux-android\"");
}

/// What a file will hold for each constant.
std::vector<std::pair<Buffer*, Tensor>> stored_constants(std::vector<Package>& variants, DType dtype) {
  std::vector<std::pair<Buffer*, Tensor>> found;
  for (Package& variant : variants) {
    for (Buffer& buffer : variant.buffers) {
      if (!buffer.constant) continue;
      const Tensor& stored = buffer.recipe ? buffer.recipe->source.values : *buffer.constant;
      if (stored.dtype() == dtype && stored.size() > 0) found.emplace_back(&buffer, stored);
    }
  }
  return found;
}

/// A file holds equal bytes once. Halves that some variant has as floats are rounded from those.
void share_across_precisions(std::vector<Package>& variants) {
  const auto halves = stored_constants(variants, DType::Float16);
  if (halves.empty()) return;
  std::map<std::string, Tensor> floats;
  for (const auto& [buffer, stored] : stored_constants(variants, DType::Float32))
    floats.try_emplace(hash_of(stored.cast(DType::Float16).bytes()), stored);
  for (const auto& [buffer, stored] : halves) {
    const auto wide = floats.find(hash_of(stored.bytes()));
    if (wide == floats.end() || buffer->dtype != DType::Float16) continue;
    (buffer->recipe ? *buffer->recipe : buffer->recipe.emplace()).source.values =
        wide->second.reshaped(stored.shape());
  }
}

}  // namespace

std::vector<Compiler> compilers_for(std::string_view target, const CompileOptions& options) {
  std::vector<Compiler> compilers;
  if (options.variants.empty()) {
    compilers.emplace_back(target, options, Purpose::Compile);
    return compilers;
  }
  if (target != "auto")
    throw InputError("variants name their own targets, so add \"{}\" to them, or leave it out", target);
  std::set<std::string> seen;
  for (const std::string& variant : options.variants) {
    if (!seen.insert(variant).second) throw InputError("the variant \"{}\" is listed twice", variant);
    compilers.push_back(compiler_for(variant, options));
    if (options.variants.size() > 1) compilers.back().keep_sources();
  }
  warn_of_a_desk_cpu(compilers, options.reporter);
  return compilers;
}

Package join_variants(std::vector<Package> variants, const CompileOptions& options) {
  for (size_t index = 0; index < options.variants.size(); ++index)
    variants[index].variant_name = options.variants[index];
  if (variants.size() > 1) share_across_precisions(variants);
  Package package = std::move(variants.front());
  package.other_variants.assign(std::make_move_iterator(variants.begin() + 1),
                                std::make_move_iterator(variants.end()));
  return package;
}

}  // namespace tilewright
