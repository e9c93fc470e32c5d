cmake_minimum_required(VERSION 3.24...4.1)
project(sprl LANGUAGES CXX)

set(SPRL_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
find_package(Threads REQUIRED)

# The bindings of matrices and losses instantiate their kernels, so they count as numerics.
file(GLOB_RECURSE NUMERICS CONFIGURE_DEPENDS cpp/sprl/*.cpp)
list(APPEND NUMERICS cpp/bindings/losses.cpp cpp/bindings/matrices.cpp)
file(GLOB BINDINGS CONFIGURE_DEPENDS cpp/bindings/*.cpp)
list(FILTER BINDINGS EXCLUDE REGEX "/(cpu|losses|matrices)\\.cpp$")

if(MSVC)
  add_compile_options(/W3 /bigobj /wd4068 /wd4244 /wd4267)
  set(AVX2_FLAGS /arch:AVX2)
else()
  add_compile_options(-Wall -Wextra -fopenmp-simd -ffp-contract=fast -fno-math-errno)
  set(AVX2_FLAGS -mavx2 -mfma)
endif()
if(SPRL_SANITIZE)
  add_compile_options(-fsanitize=${SPRL_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  add_link_options(-fsanitize=${SPRL_SANITIZE})
endif()

# One module a SIMD level: two levels in one binary would share Eigen's inline functions. Parsing
# Eigen and pybind11 takes most of a file's time, so each module compiles as just two units.
function(add_core name)
  add_library(${name}_bindings OBJECT ${BINDINGS})
  pybind11_add_module(${name} ${NUMERICS} $<TARGET_OBJECTS:${name}_bindings>)
  foreach(target ${name} ${name}_bindings)
    target_include_directories(${target} PRIVATE cpp)
    target_link_libraries(${target} PRIVATE pybind11::module Eigen3::Eigen Threads::Threads)
    target_compile_definitions(${target} PRIVATE SPRL_MODULE=${name} EIGEN_MPL2_ONLY)
    target_compile_options(${target} PRIVATE ${ARGN})
  endforeach()
  target_compile_options(${name}_bindings PRIVATE -O1)
  install(TARGETS ${name} DESTINATION sprl)
endfunction()

pybind11_add_module(_cpu cpp/bindings/cpu.cpp)
install(TARGETS _cpu DESTINATION sprl)

include(CheckCXXSourceCompiles)
check_cxx_source_compiles("
  #if !defined(__x86_64__) && !defined(_M_X64)
  #error
  #endif
  int main() {}" TARGET_IS_X86_64)
if(TARGET_IS_X86_64)
  add_core(_core_avx2 ${AVX2_FLAGS})
  add_core(_core_baseline -O1) # Few processors lack AVX2, so this one is built in a hurry.
  target_compile_definitions(_cpu PRIVATE SPRL_HAS_AVX2_BUILD)
else()
  add_core(_core_baseline)
endif()
