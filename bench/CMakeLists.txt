# Seeded models for the demo, the benchmarks and the tests.
hone_library(models PUBLIC hone_compiler PRIVATE onnx_messages)
add_executable(make-resnet models/main.cc)
target_link_libraries(make-resnet PRIVATE hone_models)
