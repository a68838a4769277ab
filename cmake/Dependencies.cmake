# The C++ libraries. A build by pip downloads those that the system lacks; any other must find them.
find_package(Threads REQUIRED)

# Only its own package file knows that a recent one needs Abseil, and older ones have none.
set(Protobuf_USE_STATIC_LIBS ${SKBUILD})
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf 3.12 MODULE QUIET)
endif()

if(NOT SKBUILD)
  if(NOT TARGET protobuf::protoc)
    message(FATAL_ERROR "Protobuf and protoc are needed; Debian has them in libprotobuf-dev and protobuf-compiler")
  endif()
  find_package(CLI11 REQUIRED)
  find_package(fmt REQUIRED)
  find_package(GTest REQUIRED CONFIG)
  find_package(nlohmann_json REQUIRED)
  find_package(ZLIB REQUIRED)
  find_path(BOOST_PFR_INCLUDE_DIR boost/pfr.hpp REQUIRED)  # Its headers come without a package file.
  return()
endif()

include(FetchContent)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_POLICY_VERSION_MINIMUM 3.5)  # Some ask for a CMake that is no longer supported.

macro(et_download name repository commit)
  message(STATUS "The system has no usable ${name}, so it is downloaded; README.md names the packages")
  FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${commit}
                       GIT_SUBMODULES "" EXCLUDE_FROM_ALL SYSTEM ${ARGN})
  block(PROPAGATE ${name}_SOURCE_DIR ${name}_BINARY_DIR)
    set(CMAKE_UNITY_BUILD OFF)
    FetchContent_MakeAvailable(${name})
    FetchContent_GetProperties(${name} SOURCE_DIR ${name}_SOURCE_DIR BINARY_DIR ${name}_BINARY_DIR)
  endblock()
endmacro()

find_package(CLI11 2.1 QUIET)
if(NOT CLI11_FOUND)
  et_download(CLI11 CLIUtils/CLI11 4160d259d961cd393fd8d67590a8c7d210207348)  # 2.5.0
endif()
find_package(fmt 9 QUIET)
if(NOT fmt_FOUND)
  et_download(fmt fmtlib/fmt 407c905e45ad75fc29bf0f9bb7c5c2fd3475976f)  # 12.1.0
endif()
find_package(GTest 1.12 QUIET CONFIG)
if(NOT GTest_FOUND)
  et_download(GTest google/googletest 52eb8108c5bdec04579160ae17225d66034bd723)  # 1.17.0
endif()
find_package(nlohmann_json 3.11 QUIET)
if(NOT nlohmann_json_FOUND)
  et_download(nlohmann_json nlohmann/json 9cca280a4d0ccf0c08f47a99aa71d1b0e52f8d03)  # 3.11.3
endif()
find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND)
  enable_language(C)
  et_download(ZLIB madler/zlib 51b7f2abdade71cd9bb0e7a373ef2610ec6f9daf)  # 1.3.1
  add_library(ZLIB::ZLIB ALIAS zlibstatic)
endif()
if(NOT Protobuf_FOUND)
  set(protobuf_BUILD_TESTS OFF CACHE BOOL "")
  et_download(Protobuf protocolbuffers/protobuf f0dc78d7e6e331b8c6bb2d5283e06aa26883ca7c)  # 3.21.12
elseif(NOT TARGET protobuf::protoc)
  message(FATAL_ERROR "The system has Protobuf but no protoc; Debian has it in protobuf-compiler")
endif()
find_path(BOOST_PFR_INCLUDE_DIR boost/pfr.hpp)
if(NOT BOOST_PFR_INCLUDE_DIR)
  # Its own CMake files need the rest of Boost.
  et_download(PFR boostorg/pfr 3fe5ce61eee743c6da097c28bc0b84bdf29f6cc4 SOURCE_SUBDIR include)  # 1.88
  set(BOOST_PFR_INCLUDE_DIR ${PFR_SOURCE_DIR}/include)
endif()
