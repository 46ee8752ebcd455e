hone_library(worker PUBLIC hone_compiler hone_net)
file(GLOB runner_sources CONFIGURE_DEPENDS runner/*.[ch])
hone_embed(hone_worker RunnerSources ${runner_sources}
  ${PROJECT_SOURCE_DIR}/compiler/target/probe.h ${PROJECT_SOURCE_DIR}/compiler/target/probe.c)

add_executable(hone-worker main.cc)
target_link_libraries(hone-worker PRIVATE hone_worker CLI11::CLI11)

# A worker compiles the runner itself. This copy is only here to be warned about and linted.
add_library(hone_runner_check OBJECT ${runner_sources})
target_compile_definitions(hone_runner_check PRIVATE _GNU_SOURCE)
