# `cmake --install` gives the commands and find_package(Tilewright), with Tilewright::runtime for apps and
# Tilewright::compiler, which holds the runtime as well.
include(CMakePackageConfigHelpers)

set(layers core ops runtime rpc ir schedules targets relay_lite accuracy autotune api)
add_library(tilewright-compiler SHARED)
foreach(layer IN LISTS layers)
  target_sources(tilewright-compiler PRIVATE $<TARGET_OBJECTS:tilewright_${layer}>)
  install(DIRECTORY ${layer} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tilewright
          FILES_MATCHING PATTERN *.hpp PATTERN *.h)
endforeach()
target_link_libraries(tilewright-compiler PRIVATE tilewright_api)
target_link_options(tilewright-compiler PRIVATE LINKER:--no-undefined)
target_include_directories(tilewright-compiler INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
set_target_properties(tilewright-compiler PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The tree has its own Halide, and finds it by a relative path, so it can be moved and needs no checkout.
set_target_properties(tilewright-compiler PROPERTIES INSTALL_RPATH $ORIGIN)
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tilewright PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
add_library(Tilewright::halide ALIAS Halide::Halide)
install(IMPORTED_RUNTIME_ARTIFACTS Halide::Halide)
install(FILES ${TILEWRIGHT_HALIDE_FOLDER}/include/Halide.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tilewright/halide)

foreach(part runtime compiler)
  add_library(Tilewright::${part} ALIAS tilewright-${part})
  set_target_properties(tilewright-${part} PROPERTIES EXPORT_NAME ${part})
  target_link_libraries(tilewright-${part} INTERFACE fmt::fmt)
  target_compile_features(tilewright-${part} INTERFACE cxx_std_20)
endforeach()

install(TARGETS tilewright tilewright-agent)
install(TARGETS tilewright-runtime tilewright-compiler EXPORT Tilewright
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tilewright)
# The tuner looks for its worker beside the library.
install(TARGETS tilewright-agent DESTINATION ${CMAKE_INSTALL_LIBDIR})

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tilewright)
install(EXPORT Tilewright NAMESPACE Tilewright:: FILE TilewrightTargets.cmake DESTINATION ${config_folder})
write_basic_package_version_file(TilewrightConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/TilewrightConfig.cmake ${PROJECT_BINARY_DIR}/TilewrightConfigVersion.cmake
        DESTINATION ${config_folder})
