// What a linker needs of one ELF object file from Halide.
#pragma once

#include <elf.h>

#include <string>
#include <vector>

namespace tilewright::targets {

/// Kernels have only code and constants. An object with anything that is written to is an InternalError.
struct ObjectFile {
  struct Section {
    /// Empty for one that is not loaded.
    std::string_view bytes;
    bool is_code = false;
    std::vector<Elf64_Rela> relocations;
    /// Where the linker has put it.
    uint64_t address = 0;
  };

  struct Symbol {
    std::string_view name;
    /// A position in `sections`, or 0 if the symbol is imported.
    size_t section = 0;
    uint64_t offset = 0, size = 0;
  };

  /// `contents` must outlive it.
  explicit ObjectFile(std::string_view contents);

  uint64_t address_of(const Symbol& symbol) const {
    return sections.at(symbol.section).address + symbol.offset;
  }

  uint16_t machine = 0;
  std::vector<Section> sections;
  std::vector<Symbol> symbols;
};

/// No section asks for more.
inline constexpr uint64_t kSectionAlignment = 64;

}  // namespace tilewright::targets
