# A GPU for machines that have none: libcuda.so.1 and libnvrtc.so, in bin/simulated_cuda.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/simulated_cuda)

add_library(simulated_driver SHARED driver.cc memory.cc objects.cc ptx.cc threads.cc)
set_target_properties(simulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

add_library(simulated_nvrtc MODULE nvrtc.cc)
set_target_properties(simulated_nvrtc PROPERTIES OUTPUT_NAME nvrtc)
target_compile_definitions(simulated_nvrtc PRIVATE HONE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           HONE_CXX="${CMAKE_CXX_COMPILER}")

add_executable(cuda-caller caller.c)
target_link_libraries(cuda-caller PRIVATE simulated_driver ${CMAKE_DL_LIBS})

add_library(gpu_api_check OBJECT api_check.cc)
target_include_directories(gpu_api_check SYSTEM PRIVATE /usr/local/cuda/include)

add_dependencies(hone-tests simulated_nvrtc cuda-caller gpu_api_check)
