#include "targets/native/linker.hpp"

#include <algorithm>
#include <set>

#include "core/error.hpp"
#include "core/files.hpp"
#include "targets/native/nameless_file.hpp"
#include "targets/native/relocations.hpp"
#include "targets/native/shared_object.hpp"

namespace tilewright::targets {
namespace {

const ObjectFile::Symbol& symbol_of(const ObjectFile& object, const Elf64_Rela& relocation) {
  return object.symbols.at(ELF64_R_SYM(relocation.r_info));
}

/// In the order of the alphabet.
std::vector<std::string> imports_of(const std::vector<ObjectFile>& objects) {
  std::set<std::string> names;
  for (const ObjectFile& object : objects) {
    for (const ObjectFile::Section& section : object.sections) {
      for (const Elf64_Rela& relocation : section.relocations) {
        if (symbol_of(object, relocation).section == SHN_UNDEF)
          names.emplace(symbol_of(object, relocation).name);
      }
    }
  }
  return {names.begin(), names.end()};
}

/// Android's loader looks in these alone. Names that start with two underscores are the compiler's helpers.
std::vector<std::string> libraries_for(const std::vector<std::string>& imports, std::string_view platform) {
  const auto helper =
      std::ranges::find_if(imports, [](const std::string& name) { return name.starts_with("__"); });
  if (!platform.ends_with("android")) {
    if (helper == imports.end()) return {"libm.so.6", "libc.so.6"};
    return {"libm.so.6", "libc.so.6", "libgcc_s.so.1"};
  }
  if (helper != imports.end())
    throw InternalError("a kernel calls {}, which Android's libraries lack", *helper);
  return {"libm.so", "libc.so"};
}

void place_sections(std::vector<ObjectFile>& objects, bool code, SharedObject& library) {
  constexpr int kPlacesInAPage = 64;
  for (ObjectFile& object : objects) {
    for (ObjectFile::Section& section : object.sections) {
      if (section.bytes.empty() || section.is_code != code) continue;
      section.address = library.align(kSectionAlignment);
      for (int tries = 0; tries < kPlacesInAPage && meets_erratum(object.machine, section, section.address);
           ++tries)
        section.address += kSectionAlignment;
      library.image.resize(section.address);
      library.image += section.bytes;
    }
  }
}

void apply_relocations(const ObjectFile& object, const std::vector<std::string>& imports, uint64_t stubs,
                       SharedObject& library) {
  for (const ObjectFile::Section& section : object.sections) {
    if (section.bytes.empty()) continue;
    for (const Elf64_Rela& relocation : section.relocations) {
      const ObjectFile::Symbol& symbol = symbol_of(object, relocation);
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      const bool is_import = symbol.section == SHN_UNDEF, wants_slot = refers_to_slot(object.machine, type);
      if (wants_slot && !is_import)
        throw InternalError("a kernel reaches its own {} through a slot", symbol.name);
      const size_t import = std::ranges::lower_bound(imports, symbol.name) - imports.begin();
      const uint64_t target = wants_slot  ? library.slot_of(import)
                              : is_import ? stubs + import * kStubBytes
                                          : object.address_of(symbol);
      relocate(library.image, object.machine, type, section.address + relocation.r_offset,
               target + relocation.r_addend);
    }
  }
}

}  // namespace

void Linker::add(const std::string& name, const std::function<void(const std::filesystem::path&)>& write) {
  const NamelessFile file;
  write(file.path());
  std::string contents = read_file(file.path());
  const std::scoped_lock lock(mutex_);
  objects_[name] = std::move(contents);
}

std::vector<std::byte> Linker::link(std::string_view platform) const {
  if (objects_.empty()) return {};
  std::vector<ObjectFile> objects;
  objects.reserve(objects_.size());
  for (const auto& [name, contents] : objects_) objects.emplace_back(contents);
  const uint16_t machine = objects.front().machine;
  const std::vector<std::string> imports = imports_of(objects);

  SharedObject library(machine, libraries_for(imports, platform), imports);
  place_sections(objects, /*code=*/false, library);
  library.begin_code();
  const uint64_t stubs = library.image.size();
  library.image.resize(stubs + imports.size() * kStubBytes);
  place_sections(objects, /*code=*/true, library);

  std::vector<SharedObject::Export> exports;
  for (const auto& [name, contents] : objects_) {
    const ObjectFile& object = objects[exports.size()];
    const auto entry = std::ranges::find(object.symbols, name, &ObjectFile::Symbol::name);
    if (entry == object.symbols.end()) throw InternalError("the object of {} lacks that function", name);
    exports.push_back({name, object.address_of(*entry), entry->size});
  }
  library.end_code(exports);
  for (size_t import = 0; import < imports.size(); ++import)
    write_stub(library.image, machine, stubs + import * kStubBytes, library.slot_of(import));
  for (const ObjectFile& object : objects) apply_relocations(object, imports, stubs, library);
  library.finish();
  return {bytes_of(library.image).begin(), bytes_of(library.image).end()};
}

}  // namespace tilewright::targets
