# Modules get their own copy, compiled from the embedded source. This one is for hone and its tests.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(hone_runtime STATIC ${sources})
target_compile_definitions(hone_runtime PRIVATE _GNU_SOURCE)
target_link_libraries(hone_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
