find_package(GTest REQUIRED)

# Each folder here is one test program, linked against the layer of the same name. A folder that needs more
# adds it in its own CMakeLists.txt.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(folder IN LISTS entries)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(NOT sources OR NOT TARGET tilewright_${folder})
    continue()
  endif()
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE tilewright_${folder} GTest::gmock GTest::gtest_main)
  target_include_directories(${folder}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  # Test bodies spend their time in the product, and compile three times faster unoptimised.
  target_compile_options(${folder}_test PRIVATE -O0)
  add_test(NAME ${folder} COMMAND ${folder}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
  # A folder's own file may leave some of its tests to another command.
  if(${folder}_filter)
    set_tests_properties(${folder} PROPERTIES ENVIRONMENT GTEST_FILTER=${${folder}_filter})
  endif()
endforeach()

if(TILEWRIGHT_COMPILER)
  add_subdirectory(fuzz EXCLUDE_FROM_ALL)
endif()
