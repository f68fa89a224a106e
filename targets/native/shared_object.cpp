#include "targets/native/shared_object.hpp"

#include <array>
#include <cstring>
#include <span>

#include "core/files.hpp"

namespace tilewright::targets {
namespace {

/// Pages have 4 kB on most machines, 16 on newer phones and 64 on some Arm servers. The part that the loader
/// writes to lies this far above its place in the file, and so shares no page with the code.
constexpr uint64_t kLargestPage = 65536;
constexpr uint16_t kSegments = 4;
constexpr uint64_t kHeaderBytes = sizeof(Elf64_Ehdr) + kSegments * sizeof(Elf64_Phdr);

uint32_t elf_hash(const std::string& name) {
  uint32_t hash = 0;
  for (const char letter : name) {
    hash = (hash << 4U) + static_cast<unsigned char>(letter);
    hash = (hash ^ (hash & 0xF0000000U) >> 24U) & 0x0FFFFFFFU;
  }
  return hash;
}

/// With as many buckets as there are symbols. The first symbol is the null one.
std::vector<uint32_t> hash_table(const std::vector<std::string>& names) {
  const auto count = static_cast<uint32_t>(names.size());
  std::vector<uint32_t> table(2 + size_t{2} * count);
  table[0] = table[1] = count;
  for (uint32_t symbol = 1; symbol < count; ++symbol) {
    uint32_t& bucket = table[2 + elf_hash(names[symbol]) % count];
    table[2 + count + symbol] = bucket;
    bucket = symbol;
  }
  return table;
}

}  // namespace

SharedObject::SharedObject(uint16_t machine, std::vector<std::string> libraries,
                           std::vector<std::string> imports)
    : image(kHeaderBytes, '\0'),
      machine_(machine),
      libraries_(std::move(libraries)),
      imports_(std::move(imports)) {}

uint64_t SharedObject::align(uint64_t alignment) {
  image.resize((image.size() + alignment - 1) / alignment * alignment);
  return image.size();
}

uint32_t SharedObject::add_string(const std::string& text) {
  strings_ += text + '\0';
  return strings_.size() - text.size() - 1;
}

void SharedObject::close_section(const char* name, Elf64_Shdr header, uint64_t start) {
  header.sh_name = section_names_.size();
  section_names_ += std::string(name) + '\0';
  header.sh_offset = start;
  if (header.sh_flags != 0) header.sh_addr = start + ((header.sh_flags & SHF_WRITE) != 0 ? kLargestPage : 0);
  header.sh_size = image.size() - start;
  header.sh_addralign = sizeof(uint64_t);
  sections_.push_back(header);
}

template <typename Table>
uint32_t SharedObject::add_section(const char* name, Elf64_Shdr header, const Table& entries) {
  const uint64_t start = align(sizeof(uint64_t));
  image += text_of(std::as_bytes(std::span(entries)));
  header.sh_entsize = sizeof(entries[0]);
  close_section(name, header, start);
  return sections_.size() - 1;
}

void SharedObject::begin_code() {
  close_section(".rodata", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC}, kHeaderBytes);
  code_ = align(64);
}

void SharedObject::end_code(const std::vector<Export>& exports) {
  const auto text = static_cast<uint16_t>(sections_.size());
  close_section(".text", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR}, code_);

  std::vector<std::string> names(1);
  std::vector<Elf64_Sym> symbols(1);
  const auto add_symbol = [&](const Export& symbol, uint16_t section) {
    names.push_back(symbol.name);
    symbols.push_back({add_string(symbol.name), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_DEFAULT, section,
                       symbol.address, symbol.size});
  };
  for (const std::string& name : imports_) add_symbol({name}, SHN_UNDEF);
  for (const Export& symbol : exports) add_symbol(symbol, text);
  std::vector<Elf64_Dyn> dynamic = {{DT_SONAME, {add_string("libtilewright-kernels.so")}}};
  for (const std::string& library : libraries_) dynamic.push_back({DT_NEEDED, {add_string(library)}});
  const auto point = [&](int64_t tag, uint32_t section) {
    dynamic.push_back({tag, {sections_[section].sh_addr}});
    return section;
  };
  const uint32_t strings =
      point(DT_STRTAB, add_section(".dynstr", {.sh_type = SHT_STRTAB, .sh_flags = SHF_ALLOC}, strings_));
  const uint32_t table = point(
      DT_SYMTAB,
      add_section(".dynsym", {.sh_type = SHT_DYNSYM, .sh_flags = SHF_ALLOC, .sh_link = strings, .sh_info = 1},
                  symbols));
  point(DT_HASH, add_section(".hash", {.sh_type = SHT_HASH, .sh_flags = SHF_ALLOC, .sh_link = table},
                             hash_table(names)));
  dynamic.insert(dynamic.end(), {{DT_STRSZ, {strings_.size()}}, {DT_SYMENT, {sizeof(Elf64_Sym)}}});

  const uint64_t relocation_bytes = imports_.size() * sizeof(Elf64_Rela);
  slots_ = align(sizeof(uint64_t)) + relocation_bytes + kLargestPage;
  std::vector<Elf64_Rela> relocations;
  const uint32_t type = machine_ == EM_X86_64 ? R_X86_64_GLOB_DAT : R_AARCH64_GLOB_DAT;
  while (relocations.size() < imports_.size())
    relocations.push_back({slot_of(relocations.size()), ELF64_R_INFO(relocations.size() + 1, type), 0});
  if (!relocations.empty()) {
    point(DT_RELA, add_section(".rela.dyn", {.sh_type = SHT_RELA, .sh_flags = SHF_ALLOC, .sh_link = table},
                               relocations));
    dynamic.insert(dynamic.end(), {{DT_RELASZ, {relocation_bytes}}, {DT_RELAENT, {sizeof(Elf64_Rela)}}});
    add_section(".got", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_WRITE},
                std::vector<uint64_t>(imports_.size()));
  }
  dynamic.push_back({DT_NULL, {0}});
  dynamic_ = sections_[add_section(
      ".dynamic", {.sh_type = SHT_DYNAMIC, .sh_flags = SHF_ALLOC | SHF_WRITE, .sh_link = strings}, dynamic)];
}

void SharedObject::finish() {
  const uint64_t fixed = slots_ - kLargestPage, written = image.size() - fixed;
  const std::array<Elf64_Phdr, kSegments> segments = {
      {{PT_LOAD, PF_R | PF_X, 0, 0, 0, fixed, fixed, kLargestPage},
       {PT_LOAD, PF_R | PF_W, fixed, slots_, slots_, written, written, kLargestPage},
       {PT_DYNAMIC, PF_R | PF_W, dynamic_.sh_offset, dynamic_.sh_addr, dynamic_.sh_addr, dynamic_.sh_size,
        dynamic_.sh_size, sizeof(uint64_t)},
       {PT_GNU_STACK, PF_R | PF_W}}};
  const auto names = static_cast<uint16_t>(
      add_section(".shstrtab", {.sh_type = SHT_STRTAB}, section_names_ + ".shstrtab" + '\0'));
  const Elf64_Ehdr header{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_DYN,
      .e_machine = machine_,
      .e_version = EV_CURRENT,
      .e_phoff = sizeof(Elf64_Ehdr),
      .e_shoff = align(sizeof(uint64_t)),
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_phentsize = sizeof(Elf64_Phdr),
      .e_phnum = kSegments,
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = static_cast<uint16_t>(sections_.size()),
      .e_shstrndx = names};
  image += text_of(std::as_bytes(std::span(sections_)));
  std::memcpy(image.data(), &header, sizeof(header));
  std::memcpy(&image[sizeof(header)], segments.data(), sizeof(segments));
}

}  // namespace tilewright::targets
