cmake_minimum_required(VERSION 3.24)
project(t2sfast LANGUAGES CXX)

option(T2SFAST_CUDA "Build the CUDA module if there is a CUDA compiler" ON)
option(T2SFAST_ASAN "Build the CPU module with AddressSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(csrc)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
  OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 CONFIG REQUIRED)

# A checkout imports an installed module only if this digest matches its own sources (t2sfast/ops/extension.py).
file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.h csrc/*.cpp csrc/*.cu csrc/*.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
foreach(source IN LISTS sources)
  file(SHA256 "${source}" digest)
  list(APPEND digests ${digest})
endforeach()
list(SORT digests)
string(SHA256 digest "${digests}")
set_source_files_properties(csrc/bindings/module.cpp PROPERTIES COMPILE_DEFINITIONS T2SFAST_SOURCE_DIGEST="${digest}")

function(add_module name)
  # NO_EXTRAS: link-time optimization would mix code for different instruction sets.
  pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  # Installs with an atomic rename, so that a process that has loaded the previous file is unaffected.
  set(path "\${CMAKE_INSTALL_PREFIX}/t2sfast/$<TARGET_FILE_NAME:${name}>")
  install(FILES "$<TARGET_FILE:${name}>" DESTINATION t2sfast RENAME "$<TARGET_FILE_NAME:${name}>.new")
  install(CODE "file(RENAME \"${path}.new\" \"${path}\")")
endfunction()

file(GLOB baseline_sources CONFIGURE_DEPENDS csrc/runtime/*.cpp csrc/bindings/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS csrc/cpu/*.cpp)
add_module(_cpu ${baseline_sources})
# Without FMA contraction, the scalar kernels round as PyTorch's separate ops do. -O2 shortens the bindings' build.
target_compile_options(_cpu PRIVATE -ffp-contract=off -O2)
if(T2SFAST_ASAN)
  set(sanitizer_flags -fsanitize=address -fno-omit-frame-pointer -g1 -O1)
  target_compile_options(_cpu PRIVATE ${sanitizer_flags} -O0)  # optimizing instrumented pybind11 code takes minutes
  target_link_options(_cpu PRIVATE ${sanitizer_flags})
endif()

function(add_instruction_set name)
  add_library(${name} OBJECT ${kernel_sources})
  target_compile_definitions(${name} PRIVATE T2SFAST_ISA=${name})
  target_compile_options(${name} PRIVATE -ffp-contract=fast -fno-math-errno ${sanitizer_flags} ${ARGN})
  target_sources(_cpu PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

# The portable build comes first, because the linker keeps the first copy of an inline function that the builds share.
add_instruction_set(portable)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" T2SFAST_X86)
if(T2SFAST_X86)
  set(avx512_flags -mavx2 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  add_instruction_set(avx2 -mavx2 -mfma -mtune=haswell)
  if(T2SFAST_ASAN)
    file(READ /proc/cpuinfo cpu_info)
    if(NOT cpu_info MATCHES "avx512f")
      set(sanitizer_flags -O1)  # this processor cannot run these builds, so instrumenting them only costs time
    endif()
  endif()
  add_instruction_set(avx512 ${avx512_flags})
  add_instruction_set(avx512_bf16 ${avx512_flags} -mavx512bf16 -mavx512vnni)
endif()

file(GLOB cuda_sources CONFIGURE_DEPENDS csrc/cuda/*.cu csrc/cuda/*.cpp)
if(T2SFAST_CUDA AND cuda_sources)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
      set(CMAKE_CUDA_ARCHITECTURES 75 80-real 90)
    endif()
    set(CMAKE_CUDA_STANDARD 17)
    set(CMAKE_CUDA_RUNTIME_LIBRARY Static)  # so that the module imports without a driver
    enable_language(CUDA)
    add_module(_cuda ${cuda_sources})
    target_include_directories(_cuda PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  endif()
endif()
