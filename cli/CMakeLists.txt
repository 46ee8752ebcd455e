pkg_check_modules(libexif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(stb REQUIRED IMPORTED_TARGET GLOBAL stb)
hone_library(cli PUBLIC hone_quantizer hone_server hone_worker
  PRIVATE PkgConfig::libarchive PkgConfig::libexif PkgConfig::stb)
add_executable(hone main.cc)
target_link_libraries(hone PRIVATE hone_cli CLI11::CLI11)
