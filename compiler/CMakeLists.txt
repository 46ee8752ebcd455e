hone_library(compiler PUBLIC hone_base hone_proto
  PRIVATE hone_runtime onnx_messages absl::flat_hash_map PkgConfig::hwloc ${CMAKE_DL_LIBS})
file(GLOB runtime_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/*.[ch])
hone_embed(hone_compiler RuntimeSources ${runtime_sources})
