# Seeded models and synthetic devices, for the demo, the benchmarks and the tests.
hone_library(bench PUBLIC hone_server PRIVATE onnx_messages)
add_executable(make-resnet models/main.cc)
add_executable(farm-bench farm/main.cc)
foreach(program make-resnet farm-bench)
  target_link_libraries(${program} PRIVATE hone_bench)
endforeach()
