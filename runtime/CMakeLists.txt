# Modules get their own copy, compiled from the embedded source. This one is for hone and its tests.
add_library(hone_runtime STATIC context.c cpu.c pool.c)
target_compile_definitions(hone_runtime PRIVATE _GNU_SOURCE)
target_link_libraries(hone_runtime PUBLIC Threads::Threads)
