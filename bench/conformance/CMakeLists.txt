hone_library(conformance PUBLIC hone_compiler PRIVATE onnx_messages)
add_executable(hone-conformance main.cc)
target_link_libraries(hone-conformance PRIVATE hone_conformance)
