#include "targets/native/instruction_set.hpp"

#include <array>

#include "core/files.hpp"
#include "targets/native/nameless_file.hpp"

namespace tilewright::targets {
namespace {

constexpr std::string_view kZen4 = "avx512_zen4";

/// How the instructions start that Zen 4 has and Cascade Lake lacks, as far as a compiler could choose them.
/// Cannon Lake's come first.
constexpr std::array<std::string_view, 5> kCannonLake = {"vpermb", "vpermi2b", "vpermt2b", "vpmultishift",
                                                         "vpmadd52"};
constexpr std::array<std::string_view, 16> kLater = {
    "extrq", "insertq",     "movnts",      "vpshld",    "vpshrd",    "vpopcnt", "vpshufbitqmb", "vgf2p8",
    "gf2p8", "vpcompressb", "vpcompressw", "vpexpandb", "vpexpandw", "vcvtne",  "vdpbf16",      "vpclmul"};

bool is_zen4(const CpuProfile& cpu) { return cpu.has(kZen4) && cpu.has("sse4a"); }

bool runs_on(const CpuProfile& cpu, std::string_view listing) {
  const auto is_used = [&](std::string_view name) {
    return listing.find("\t" + std::string(name)) != std::string_view::npos;
  };
  return std::ranges::none_of(kLater, is_used) &&
         (cpu.has("avx512_cannonlake") || std::ranges::none_of(kCannonLake, is_used));
}

void compile(const Halide::Internal::LoweredFunc& function, const Halide::Target& target,
             const std::map<Halide::OutputFileType, std::string>& files) {
  Halide::Module module(function.name, target);
  // Fast-math then holds only for the arithmetic that is not marked strict.
  module.set_any_strict_float(true);
  module.append(function);
  module.compile(files);
}

}  // namespace

Halide::Target halide_target(const CpuProfile& cpu) {
  // Android reserves the register x18, and Halide does not tell LLVM so. Fuchsia has the same ABI and does.
  std::string text = (cpu.platform == "arm-64-android" ? "arm-64-fuchsia" : cpu.platform) +
                     "-no_runtime-no_asserts-no_bounds_query";
  for (const std::string& feature : cpu.features) {
    // Halide has no names for these two.
    if (feature != "avx512_vnni" && feature != "sse4a" && (feature != kZen4 || is_zen4(cpu)))
      text += "-" + feature;
  }
  return Halide::Target(text);
}

void write_object(const Halide::Internal::LoweredFunc& function, const CpuProfile& cpu, bool has_dots,
                  const std::filesystem::path& path) {
  using enum Halide::OutputFileType;
  if (has_dots && cpu.has_vnni() && !is_zen4(cpu)) {
    const NamelessFile listing;
    compile(function, halide_target(cpu).with_feature(Halide::Target::AVX512_Zen4),
            {{object, path}, {assembly, listing.path()}});
    if (runs_on(cpu, read_file(listing.path()))) return;
  }
  compile(function, halide_target(cpu), {{object, path}});
}

}  // namespace tilewright::targets
