# What ships in an app or on a device: libtilewright-runtime.so with its headers, and the agent.
# `cmake --install build --component runtime --strip --prefix FOLDER` collects them.
include(GNUInstallDirs)

# Newer phones have pages of 16 kB, and some Arm servers of 64.
set(TILEWRIGHT_SHIPPED_LINK_OPTIONS LINKER:-z,max-page-size=65536 LINKER:--no-undefined LINKER:--as-needed)

add_library(tilewright-runtime SHARED $<TARGET_OBJECTS:tilewright_runtime>)
target_link_libraries(tilewright-runtime PRIVATE tilewright_ops ZLIB::ZLIB ${CMAKE_DL_LIBS} $<$<PLATFORM_ID:Android>:log>)
target_include_directories(tilewright-runtime INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
set(exports ${PROJECT_SOURCE_DIR}/runtime/exports.map)
target_link_options(tilewright-runtime PRIVATE LINKER:--version-script=${exports} ${TILEWRIGHT_SHIPPED_LINK_OPTIONS})
set_target_properties(tilewright-runtime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      LINK_DEPENDS ${exports})
install(TARGETS tilewright-runtime COMPONENT runtime EXCLUDE_FROM_ALL)

foreach(header
        core/dtype.hpp core/error.hpp core/metrics.hpp core/progress.hpp core/shape.hpp core/size.hpp core/tensor.hpp
        ops/graph.hpp ops/primitives.hpp runtime/archive.hpp runtime/c_api.h runtime/device.hpp runtime/layout.hpp
        runtime/package.hpp runtime/package_file.hpp runtime/packing.hpp runtime/recipe.hpp runtime/requirements.hpp
        runtime/session.hpp)
  get_filename_component(layer ${header} DIRECTORY)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tilewright/${layer} COMPONENT runtime
          EXCLUDE_FROM_ALL)
endforeach()

if(TARGET tilewright-agent)
  target_link_options(tilewright-agent PRIVATE LINKER:--as-needed)
  install(TARGETS tilewright-agent COMPONENT runtime EXCLUDE_FROM_ALL)
endif()
