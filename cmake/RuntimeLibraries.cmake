# The libraries that the runtime uses. zlib is part of every system, Android too. Of the others, a build for another
# machine needs only the headers, and those of the machine that builds will do.
find_package(ZLIB REQUIRED)
if(NOT CMAKE_CROSSCOMPILING)
  find_package(fmt REQUIRED)
  find_package(nlohmann_json REQUIRED)
  return()
endif()

# Each gets a link in one folder, which keeps this machine's other headers out of sight.
set(links ${PROJECT_BINARY_DIR}/include/libraries)
file(MAKE_DIRECTORY ${links})
foreach(header fmt/format.h nlohmann/json.hpp CL/cl.h fp16.h fp16/fp16.h xxhash.h)
  string(MAKE_C_IDENTIFIER TILEWRIGHT_FOLDER_OF_${header} folder)
  find_path(${folder} ${header} PATHS /usr/include /usr/local/include NO_CMAKE_FIND_ROOT_PATH)
  if(NOT ${folder})
    message(FATAL_ERROR "The header ${header} is missing from this machine: run scripts/setup")
  endif()
  string(REGEX REPLACE "/.*" "" top ${header})
  file(CREATE_LINK ${${folder}}/${top} ${links}/${top} SYMBOLIC)
endforeach()

foreach(library fmt::fmt nlohmann_json::nlohmann_json)
  add_library(${library} INTERFACE IMPORTED)
  target_include_directories(${library} INTERFACE ${links})
endforeach()
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
