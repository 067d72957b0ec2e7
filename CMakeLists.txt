cmake_minimum_required(VERSION 3.24...4.0)
project(domainshift LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
# There are no modules, and the scan needs a tool that Clang is often installed without.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could move code between instruction sets.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "The vector loops need GCC or Clang. Install Visual Studio's Clang tools, "
                      "and give pip the option -Ccmake.args=-TClangCL.")
endif()

option(DOMAINSHIFT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

include_directories(cpp)
link_libraries(OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
if(NOT MSVC)
  # Without trapping, comparisons may be vectorised; results are unchanged.
  add_compile_options(-Wall -Wextra -fno-trapping-math -fno-math-errno)
endif()
if(DOMAINSHIFT_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1)
  add_link_options(-fsanitize=address,undefined)
endif()

file(GLOB sources CONFIGURE_DEPENDS cpp/bindings/*.cpp cpp/kernels/*.cpp cpp/support/*.cpp)
list(FILTER sources EXCLUDE REGEX "vector_loops.cpp$")
pybind11_add_module(_core ${sources})

function(add_instruction_set name)
  add_library(loops_${name} OBJECT cpp/support/vector_loops.cpp)
  target_compile_definitions(loops_${name} PRIVATE INSTRUCTION_SET=${name})
  target_compile_options(loops_${name} PRIVATE ${ARGN})
  target_link_libraries(_core PRIVATE loops_${name})
endfunction()

include(CheckCXXSourceCompiles)
add_instruction_set(baseline)
# The probe of the processor calls into Clang's own runtime, which Microsoft's linker leaves out.
if(MSVC AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_ARCHITECTURE_ID STREQUAL "x64")
  execute_process(
    COMMAND "${CMAKE_CXX_COMPILER}" /clang:--rtlib=compiler-rt /clang:-print-libgcc-file-name
    OUTPUT_VARIABLE builtins OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(TO_CMAKE_PATH "${builtins}" builtins)
  list(APPEND CMAKE_REQUIRED_LIBRARIES "${builtins}")
  target_link_libraries(_core PRIVATE "${builtins}")
  set(needs_x86_dispatch ON)
endif()
# Clang has the builtin on other processors too, and only warns about x86's names.
check_cxx_source_compiles([[
  #if !defined(__x86_64__) && !defined(__i386__)
  #error not x86
  #endif
  int main() { return __builtin_cpu_supports("avx512f"); }
]] HAS_X86_DISPATCH)
if(HAS_X86_DISPATCH)
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx512f -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
  target_compile_definitions(_core PRIVATE HAS_X86_DISPATCH)
elseif(needs_x86_dispatch)
  message(FATAL_ERROR "Could not link ${builtins}, without which the kernels would not use AVX.")
endif()

install(TARGETS _core DESTINATION domainshift)
