find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
tilewright_python_package(nanobind nanobind_folder)
find_package(nanobind REQUIRED PATHS ${nanobind_folder}/cmake NO_DEFAULT_PATH)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(SKBUILD_SABI_COMPONENT)
  # With nanobind's back end in a package of its own, one module serves every CPython from 3.11 on.
  set(linking BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11)
else()
  set(linking NB_STATIC)
endif()
nanobind_add_module(_core ${linking} NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
set(include_root ${PROJECT_BINARY_DIR}/include/python)
file(MAKE_DIRECTORY ${include_root})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/python SYMBOLIC)
target_include_directories(_core PRIVATE ${include_root})
target_link_libraries(_core PRIVATE tilewright_api)
target_compile_definitions(_core PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")
# Passing arguments takes no time, and compiles three times faster unoptimised.
target_compile_options(_core PRIVATE -O0)
# onnx and torch bring their own protobuf, so nothing of the static libraries may be visible to them.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
# A RUNPATH would hide the interpreter's own search path. Under conda the system's older libstdc++ would then be
# loaded, and torch could no longer be imported after this module.
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)

# build/python/tilewright is the package as it is installed: the workers lie beside the module.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tilewright)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(_core tilewright tilewright-runtime)
file(MAKE_DIRECTORY ${package})
file(GLOB python_files CONFIGURE_DEPENDS tilewright/*.py tilewright/py.typed)
foreach(file IN LISTS python_files ITEMS ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tilewright-agent
        ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tilewright ${PROJECT_BINARY_DIR}/lib/libtilewright-runtime.so)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

nanobind_add_stub(python_stubs MODULE tilewright._core RECURSIVE PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} DEPENDS _core
                  OUTPUT_PATH ${package} OUTPUT ${package}/_core/__init__.pyi ${package}/_core/ops.pyi
                  ${package}/_core/te.pyi)

if(SKBUILD)
  if(SKBUILD_SABI_COMPONENT)
    # auditwheel copies Halide from there, under a name that no other Halide in the process has.
    set_target_properties(_core tilewright PROPERTIES INSTALL_RPATH ${TILEWRIGHT_HALIDE_FOLDER}/lib64)
  else()
    set_target_properties(_core tilewright PROPERTIES INSTALL_RPATH $ORIGIN)
    install(IMPORTED_RUNTIME_ARTIFACTS Halide::Halide DESTINATION tilewright COMPONENT python)
  endif()
  install(TARGETS _core tilewright tilewright-agent tilewright-runtime DESTINATION tilewright COMPONENT python)
  install(DIRECTORY ${package}/_core DESTINATION tilewright COMPONENT python)
endif()
