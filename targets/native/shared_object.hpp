// The ELF shared object round some code: its headers, and the tables that glibc's and Android's loaders read.
#pragma once

#include <elf.h>

#include <string>
#include <vector>

namespace tilewright::targets {

/// Until `finish`, an address is also a position in `image`.
class SharedObject {
 public:
  struct Export {
    std::string name;
    uint64_t address = 0, size = 0;
  };

  SharedObject(uint16_t machine, std::vector<std::string> libraries, std::vector<std::string> imports);

  /// Pads the image to a multiple of `alignment`, and returns its end.
  uint64_t align(uint64_t alignment);
  /// What is added to the image before this call is constants, and what follows is code.
  void begin_code();
  /// Ends the code. Its relocations may be applied until `finish`.
  void end_code(const std::vector<Export>& exports);
  /// After `end_code`: where the loader puts the address of an import.
  uint64_t slot_of(size_t import) const { return slots_ + import * sizeof(uint64_t); }
  void finish();

  std::string image;

 private:
  /// Returns its position among the sections.
  template <typename Table>
  uint32_t add_section(const char* name, Elf64_Shdr header, const Table& entries);
  void close_section(const char* name, Elf64_Shdr header, uint64_t start);
  uint32_t add_string(const std::string& text);

  uint16_t machine_;
  std::vector<std::string> libraries_, imports_;
  std::string strings_ = std::string(1, '\0'), section_names_ = strings_;
  std::vector<Elf64_Shdr> sections_ = {{}};
  uint64_t code_ = 0, slots_ = 0;
  Elf64_Shdr dynamic_{};
};

}  // namespace tilewright::targets
