find_package(Threads REQUIRED)
tilewright_layer(core USES fmt::fmt Threads::Threads)

# Apps hand over their tensors in memory, so what ships in them does without .npz files and the zip library.
if(TILEWRIGHT_COMPILER)
  find_library(TILEWRIGHT_ZIP zip REQUIRED)
  target_link_libraries(tilewright_core PRIVATE ${TILEWRIGHT_ZIP})
else()
  set_source_files_properties(npz.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
