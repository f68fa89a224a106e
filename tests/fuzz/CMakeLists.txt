# Without TILEWRIGHT_FUZZ these sources are here for the linters alone.
add_library(fuzz_targets OBJECT main.cpp models.cpp mutators.cpp stored.cpp)
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzz_targets PUBLIC tilewright_runtime tilewright_schemas)

if(TILEWRIGHT_FUZZ)
  # The importers and the service, without the rest of their layers, which would bring in Halide and sockets.
  file(GLOB_RECURSE importers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/relay_lite/builder/*.cpp
       ${PROJECT_SOURCE_DIR}/relay_lite/import/*.cpp)
  set(service message.cpp service.cpp tensor_store.cpp trial.cpp)
  list(TRANSFORM service PREPEND ${PROJECT_SOURCE_DIR}/rpc/)
  add_executable(tilewright-fuzz ${importers} ${service})
  target_link_libraries(tilewright-fuzz PRIVATE fuzz_targets)
  # Parsing these is half of the build.
  set(common <algorithm> <cmath> <filesystem> <functional> <map> <set> <fmt/core.h>
             ${PROJECT_SOURCE_DIR}/ops/graph.hpp)
  target_precompile_headers(tilewright-fuzz PRIVATE ${common})
  target_precompile_headers(tilewright_runtime PRIVATE ${common})
  target_link_options(tilewright-fuzz PRIVATE -fsanitize=fuzzer)
endif()
