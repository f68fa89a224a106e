// What linking needs to know of x86-64's and aarch64's instructions.
#pragma once

#include "targets/native/object_file.hpp"

namespace tilewright::targets {

/// Makes the instruction or the word at `place` in the image refer to `target`, which has its addend.
void relocate(std::string& image, uint16_t machine, uint32_t type, uint64_t place, uint64_t target);

/// Whether a relocation of this type refers to the slot that holds a function's address, and not to the
/// function.
bool refers_to_slot(uint16_t machine, uint32_t type);

inline constexpr uint64_t kStubBytes = 16;

/// Writes at `place` the code that jumps to the address in `slot`.
void write_stub(std::string& image, uint16_t machine, uint64_t place, uint64_t slot);

/// Whether the section would meet erratum 843419 of the Cortex-A53 there: an `adrp` in a page's last 8 bytes.
bool meets_erratum(uint16_t machine, const ObjectFile::Section& section, uint64_t address);

}  // namespace tilewright::targets
