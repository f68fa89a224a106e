# tilewright.jar, and the library through which it reaches the runtime.
find_package(Java 9 REQUIRED COMPONENTS Development)

add_library(tilewright-jni SHARED jni.cpp)
target_link_libraries(tilewright-jni PRIVATE tilewright-runtime)
if(NOT ANDROID)
  file(REAL_PATH ${Java_JAVAC_EXECUTABLE} javac)
  cmake_path(GET javac PARENT_PATH java_programs)
  target_include_directories(tilewright-jni SYSTEM PRIVATE ${java_programs}/../include ${java_programs}/../include/linux)
  set_target_properties(tilewright-jni PROPERTIES INSTALL_RPATH $ORIGIN)
endif()
target_link_options(tilewright-jni PRIVATE ${TILEWRIGHT_SHIPPED_LINK_OPTIONS})
set_target_properties(tilewright-jni PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Java 8's classes suit every Android. The stand-in for LiteRT's interface is compiled, but left out of the jar.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.java litert/*.java)
set(jar ${PROJECT_BINARY_DIR}/lib/tilewright.jar)
add_custom_command(
  OUTPUT ${jar} DEPENDS ${sources}
  COMMAND ${CMAKE_COMMAND} -E rm -rf classes
  COMMAND ${Java_JAVAC_EXECUTABLE} --release 8 -Xlint:all,-options -Werror -d classes ${sources}
  COMMAND ${Java_JAR_EXECUTABLE} --create --file ${jar} -C classes org/tilewright)
add_custom_target(tilewright-jar ALL DEPENDS ${jar})

foreach(component "" "COMPONENT;runtime;EXCLUDE_FROM_ALL")
  install(TARGETS tilewright-jni ${component})
  install(FILES ${jar} TYPE LIB ${component})
endforeach()
