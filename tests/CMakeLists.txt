find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(hone-tests ${sources})
target_link_libraries(hone-tests PRIVATE hone_cli hone_models hone_runtime onnx_messages
                      GTest::gmock GTest::gtest_main)
# The code under test is in libraries, so the tests themselves may build quickly and run slowly.
target_compile_options(hone-tests PRIVATE -O0)
add_dependencies(hone-tests hone)
gtest_discover_tests(hone-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES
  TIMEOUT 600 ENVIRONMENT HONE_SHARED=${PROJECT_SOURCE_DIR}/../shared)
