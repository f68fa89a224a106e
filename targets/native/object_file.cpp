#include "targets/native/object_file.hpp"

#include "core/error.hpp"

namespace tilewright::targets {
namespace {

template <typename Entry>
std::vector<Entry> table_in(std::string_view contents, uint64_t offset, uint64_t bytes) {
  const std::string_view part = contents.substr(offset, bytes);
  std::vector<Entry> entries(part.size() / sizeof(Entry));
  part.copy(reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(Entry));
  return entries;
}

}  // namespace

ObjectFile::ObjectFile(std::string_view contents) {
  const std::vector<Elf64_Ehdr> start = table_in<Elf64_Ehdr>(contents, 0, sizeof(Elf64_Ehdr));
  // The table of sections comes last.
  if (start.empty() || start[0].e_shoff + start[0].e_shnum * sizeof(Elf64_Shdr) > contents.size())
    throw InputError("cannot write a temporary file: is the disk of TMPDIR full?");
  machine = start[0].e_machine;
  const auto headers =
      table_in<Elf64_Shdr>(contents, start[0].e_shoff, start[0].e_shnum * sizeof(Elf64_Shdr));
  const auto text_at = [&](size_t table, uint64_t offset) {
    const std::string_view rest = contents.substr(headers.at(table).sh_offset + offset);
    return rest.substr(0, rest.find('\0'));
  };
  sections.resize(headers.size());
  for (size_t index = 0; index < headers.size(); ++index) {
    const Elf64_Shdr& header = headers[index];
    const std::string_view name = text_at(start[0].e_shstrndx, header.sh_name);
    if (header.sh_type == SHT_RELA) {
      sections.at(header.sh_info).relocations =
          table_in<Elf64_Rela>(contents, header.sh_offset, header.sh_size);
    } else if (header.sh_type == SHT_SYMTAB) {
      for (const Elf64_Sym& symbol : table_in<Elf64_Sym>(contents, header.sh_offset, header.sh_size))
        symbols.push_back(
            {text_at(header.sh_link, symbol.st_name), symbol.st_shndx, symbol.st_value, symbol.st_size});
    } else if ((header.sh_flags & SHF_ALLOC) != 0 && header.sh_size > 0 && name != ".eh_frame") {
      if ((header.sh_flags & SHF_WRITE) != 0 || header.sh_addralign > kSectionAlignment)
        throw InternalError("a kernel has a section {}, which cannot be linked", name);
      sections[index].bytes = contents.substr(header.sh_offset, header.sh_size);
      sections[index].is_code = (header.sh_flags & SHF_EXECINSTR) != 0;
    }
  }
}

}  // namespace tilewright::targets
