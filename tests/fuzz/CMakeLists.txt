option(HONE_FUZZ "Link the fuzzers, which needs clang and the flags of `make fuzz`" OFF)

# Every build compiles the harnesses, so that they keep up with the code.
foreach(name npz import)
  add_library(${name}_harness OBJECT ${name}.cc)
endforeach()
target_sources(import_harness PRIVATE model_mutator.cc)
target_link_libraries(import_harness PRIVATE onnx_messages)
if(NOT HONE_FUZZ)
  return()
endif()

# Sanitised code is slow to build, so each fuzzer takes only the sources that it runs.
function(hone_fuzzer name library)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  add_executable(fuzz-${name} ${sources})
  target_link_libraries(fuzz-${name} PRIVATE ${name}_harness hone_base ${library})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
endfunction()

hone_fuzzer(npz PkgConfig::libarchive cli/archive.cc cli/np?.cc compiler/graph/tensor.cc)
hone_fuzzer(import "onnx_messages;absl::flat_hash_map" compiler/graph/*.cc compiler/onnx/*.cc
  compiler/ops/*.cc compiler/passes/*.cc compiler/program/*.cc compiler/reference/*.cc)
