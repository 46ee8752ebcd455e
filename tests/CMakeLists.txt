find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/tests/(fuzz|simulated_cuda)/[^/]*$")
add_executable(hone-tests ${sources})
target_link_libraries(hone-tests PRIVATE hone_cli hone_bench hone_runtime onnx_messages PkgConfig::stb
                      ${ONNX_LIBRARY} GTest::gmock GTest::gtest_main)
# The code under test is in libraries, so the tests themselves may build quickly and run slowly.
target_compile_options(hone-tests PRIVATE -O0)
target_compile_definitions(hone-tests PRIVATE HONE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(hone-tests hone hone-worker)
gtest_discover_tests(hone-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES
  TIMEOUT 240 ENVIRONMENT HONE_SHARED=${PROJECT_SOURCE_DIR}/../shared)

add_subdirectory(fuzz)
add_subdirectory(simulated_cuda)
