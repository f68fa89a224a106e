#include "targets/native/relocations.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.hpp"

namespace tilewright::targets {
namespace {

constexpr uint64_t kPage = 4096;

/// Puts the low `bits` of `value` into the word at `place`, from bit `shift` up.
void set_field(std::string& image, uint64_t place, uint64_t value, unsigned bits, unsigned shift) {
  const auto mask = static_cast<uint32_t>(((uint64_t{1} << bits) - 1) << shift);
  uint32_t word = 0;
  std::memcpy(&word, &image.at(place), sizeof(word));
  word = (word & ~mask) | (static_cast<uint32_t>(value << shift) & mask);
  std::memcpy(&image.at(place), &word, sizeof(word));
}

bool is_adrp(uint32_t type) { return type == R_AARCH64_ADR_PREL_PG_HI21 || type == R_AARCH64_ADR_GOT_PAGE; }

}  // namespace

void relocate(std::string& image, uint16_t machine, uint32_t type, uint64_t place, uint64_t target) {
  const auto set = [&](uint64_t value, unsigned bits, unsigned shift) {
    set_field(image, place, value, bits, shift);
  };
  const uint64_t distance = target - place, in_page = target % kPage;
  if (machine == EM_X86_64) {
    if (type != R_X86_64_PC32 && type != R_X86_64_PLT32 && !refers_to_slot(machine, type))
      throw InternalError("a kernel has the relocation {} of x86-64, which cannot be linked", type);
    set(distance, 32, 0);
  } else if (is_adrp(type)) {
    const uint64_t pages = target / kPage - place / kPage;
    set(pages, 2, 29);
    set(pages >> 2U, 19, 5);
  } else {
    switch (type) {
      case R_AARCH64_PREL32: set(distance, 32, 0); break;
      case R_AARCH64_CALL26:
      case R_AARCH64_JUMP26: set(distance >> 2U, 26, 0); break;
      case R_AARCH64_ADD_ABS_LO12_NC:
      case R_AARCH64_LDST8_ABS_LO12_NC: set(in_page, 12, 10); break;
      case R_AARCH64_LDST16_ABS_LO12_NC: set(in_page / 2, 12, 10); break;
      case R_AARCH64_LDST32_ABS_LO12_NC: set(in_page / 4, 12, 10); break;
      case R_AARCH64_LD64_GOT_LO12_NC:
      case R_AARCH64_LDST64_ABS_LO12_NC: set(in_page / 8, 12, 10); break;
      case R_AARCH64_LDST128_ABS_LO12_NC: set(in_page / 16, 12, 10); break;
      default: throw InternalError("a kernel has the relocation {} of aarch64, which cannot be linked", type);
    }
  }
}

bool refers_to_slot(uint16_t machine, uint32_t type) {
  if (machine == EM_X86_64)
    return type == R_X86_64_GOTPCREL || type == R_X86_64_GOTPCRELX || type == R_X86_64_REX_GOTPCRELX;
  return type == R_AARCH64_ADR_GOT_PAGE || type == R_AARCH64_LD64_GOT_LO12_NC;
}

void write_stub(std::string& image, uint16_t machine, uint64_t place, uint64_t slot) {
  if (machine == EM_X86_64) {
    // jmp *slot(%rip), and then traps.
    image.replace(place, kStubBytes, kStubBytes, '\xCC');
    image.replace(place, 2, "\xFF\x25");
    relocate(image, machine, R_X86_64_PC32, place + 2, slot - 4);
    return;
  }
  // adrp x16, slot; ldr x17, [x16, slot]; br x17; nop
  constexpr std::array<uint32_t, 4> kCode = {0x90000010, 0xF9400211, 0xD61F0220, 0xD503201F};
  std::memcpy(&image.at(place), kCode.data(), kStubBytes);
  relocate(image, machine, R_AARCH64_ADR_PREL_PG_HI21, place, slot);
  relocate(image, machine, R_AARCH64_LDST64_ABS_LO12_NC, place + 4, slot);
}

bool meets_erratum(uint16_t machine, const ObjectFile::Section& section, uint64_t address) {
  return machine == EM_AARCH64 && std::ranges::any_of(section.relocations, [&](const Elf64_Rela& entry) {
           return is_adrp(ELF64_R_TYPE(entry.r_info)) && (address + entry.r_offset) % kPage >= kPage - 8;
         });
}

}  // namespace tilewright::targets
