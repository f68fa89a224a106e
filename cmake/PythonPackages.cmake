# Halide and onnx.proto come from their makers' pinned wheels, which scripts/setup installs into .venv.
if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  file(REAL_PATH ${PROJECT_SOURCE_DIR}/.venv environment)
  set(Python_EXECUTABLE ${environment}/bin/python)
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)

# Sets `result` to the folder of an installed Python package, without importing it.
function(tilewright_python_package package result)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "The Python package ${package} is missing from ${Python_EXECUTABLE}: run scripts/setup")
  endif()
  set(${result} ${folder} PARENT_SCOPE)
endfunction()

tilewright_python_package(halide TILEWRIGHT_HALIDE_FOLDER)
tilewright_python_package(onnx TILEWRIGHT_ONNX_FOLDER)
set(HalideHelpers_DIR ${TILEWRIGHT_HALIDE_FOLDER}/lib64/cmake/HalideHelpers)
find_package(Halide 21 REQUIRED PATHS ${TILEWRIGHT_HALIDE_FOLDER}/lib64/cmake NO_DEFAULT_PATH)
