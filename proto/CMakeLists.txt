find_program(PROTOC protoc REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
set(out ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${out})
file(GLOB protos CONFIGURE_DEPENDS *.proto)
list(TRANSFORM protos REPLACE ".*/(.*)\\.proto$" "${out}/proto/\\1.pb.cc" OUTPUT_VARIABLE messages)
set(services ${out}/proto/service.grpc.pb.cc)
add_custom_command(
  OUTPUT ${messages} ${services}
  COMMAND ${PROTOC} -I ${PROJECT_SOURCE_DIR} --cpp_out=${out} ${protos}
  COMMAND ${PROTOC} -I ${PROJECT_SOURCE_DIR} --grpc_out=${out}
          --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${CMAKE_CURRENT_SOURCE_DIR}/service.proto
  DEPENDS ${protos})

add_library(hone_proto STATIC ${messages})
target_link_libraries(hone_proto PUBLIC protobuf::libprotobuf)
add_library(hone_rpc STATIC ${services})
target_link_libraries(hone_rpc PUBLIC hone_proto PkgConfig::grpc++)
foreach(target hone_proto hone_rpc)
  target_compile_options(${target} PRIVATE -w -O1)
endforeach()
