cmake_minimum_required(VERSION 3.24...4.1)
project(sprl LANGUAGES CXX)

set(SPRL_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
find_package(Threads REQUIRED)

file(GLOB_RECURSE CORE_SOURCES CONFIGURE_DEPENDS cpp/*.cpp)
list(FILTER CORE_SOURCES EXCLUDE REGEX "/cpu\\.cpp$")

if(MSVC)
  add_compile_options(/W3 /wd4068 /wd4244 /wd4267)
  set(AVX2_FLAGS /arch:AVX2)
else()
  add_compile_options(-Wall -Wextra -fopenmp-simd -ffp-contract=fast -fno-math-errno)
  set(AVX2_FLAGS -mavx2 -mfma)
endif()
if(SPRL_SANITIZE)
  add_compile_options(-fsanitize=${SPRL_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  add_link_options(-fsanitize=${SPRL_SANITIZE})
endif()

# One module a SIMD level: two levels in one binary would share Eigen's inline functions.
function(add_core name)
  pybind11_add_module(${name} ${CORE_SOURCES})
  target_include_directories(${name} PRIVATE cpp)
  target_link_libraries(${name} PRIVATE Eigen3::Eigen Threads::Threads)
  target_compile_definitions(${name} PRIVATE SPRL_MODULE=${name} EIGEN_MPL2_ONLY)
  target_compile_options(${name} PRIVATE ${ARGN})
  target_precompile_headers(${name} PRIVATE <Eigen/Core>)
  install(TARGETS ${name} DESTINATION sprl)
endfunction()

pybind11_add_module(_cpu cpp/bindings/cpu.cpp)
install(TARGETS _cpu DESTINATION sprl)
add_core(_core_baseline)

include(CheckCXXSourceCompiles)
check_cxx_source_compiles("
  #if !defined(__x86_64__) && !defined(_M_X64)
  #error
  #endif
  int main() {}" TARGET_IS_X86_64)
if(TARGET_IS_X86_64)
  add_core(_core_avx2 ${AVX2_FLAGS})
  target_compile_definitions(_cpu PRIVATE SPRL_HAS_AVX2_BUILD)
endif()
