find_package(Protobuf REQUIRED)
find_package(FlatBuffers REQUIRED)
find_path(TILEWRIGHT_GEMMLOWP gemmlowp/fixedpoint/fixedpoint.h REQUIRED)

# The formats' schemas. They take names of our own, so that a process may also hold ONNX's or Caffe's.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/schemas)
file(READ ${TILEWRIGHT_ONNX_FOLDER}/onnx.proto onnx_schema)
string(REPLACE "package onnx;" "package tilewright_onnx;" onnx_schema "${onnx_schema}")
file(CONFIGURE OUTPUT ${generated}/tilewright_onnx.proto CONTENT "${onnx_schema}" @ONLY)

add_library(tilewright_schemas STATIC)
foreach(schema ${generated}/tilewright_onnx.proto ${CMAKE_CURRENT_SOURCE_DIR}/import/caffe/tilewright_caffe.proto)
  cmake_path(GET schema STEM stem)
  cmake_path(GET schema PARENT_PATH folder)
  add_custom_command(OUTPUT ${generated}/${stem}.pb.cc ${generated}/${stem}.pb.h DEPENDS ${schema}
                     COMMAND protobuf::protoc --cpp_out=${generated} -I${folder} ${schema})
  target_sources(tilewright_schemas PRIVATE ${generated}/${stem}.pb.cc)
endforeach()

set(tflite_schema ${CMAKE_CURRENT_SOURCE_DIR}/import/tflite/tilewright_tflite.fbs)
add_custom_command(OUTPUT ${generated}/tilewright_tflite_generated.h DEPENDS ${tflite_schema}
                   COMMAND flatbuffers::flatc --cpp --scoped-enums --reflect-types -o ${generated} ${tflite_schema})
target_sources(tilewright_schemas PRIVATE ${generated}/tilewright_tflite_generated.h)

target_include_directories(tilewright_schemas SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(tilewright_schemas PUBLIC protobuf::libprotobuf flatbuffers::flatbuffers_shared)
target_compile_options(tilewright_schemas PRIVATE -O1 -fvisibility=hidden)

tilewright_layer(relay_lite USES tilewright_targets PRIVATE_USES tilewright_schemas)
target_include_directories(tilewright_relay_lite SYSTEM PRIVATE ${TILEWRIGHT_GEMMLOWP})
