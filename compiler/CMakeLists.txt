hone_library(compiler PUBLIC hone_base hone_proto
  PRIVATE hone_runtime onnx_messages absl::flat_hash_map ${CMAKE_DL_LIBS})
target_sources(hone_compiler PRIVATE target/probe.c)
target_compile_definitions(hone_compiler PRIVATE _GNU_SOURCE)
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/*.[ch])
hone_embed(hone_compiler RuntimeSources ${runtime_sources})
hone_embed(hone_compiler NvrtcSources ${CMAKE_CURRENT_SOURCE_DIR}/module/nvrtc/helper.c)

# hone compiles the helper when it needs it. This copy is only here to be warned about and linted.
add_library(hone_nvrtc_check OBJECT module/nvrtc/helper.c)
target_compile_definitions(hone_nvrtc_check PRIVATE _GNU_SOURCE)
