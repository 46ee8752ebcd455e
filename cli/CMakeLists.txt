hone_library(cli PUBLIC hone_server hone_worker PRIVATE PkgConfig::libarchive)
add_executable(hone main.cc)
target_link_libraries(hone PRIVATE hone_cli CLI11::CLI11)
