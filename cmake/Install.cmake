# The install rules, the package that find_package(et_replay) reads, and the archive.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Installs these headers and the ones that they include, and no others.
function(et_install_headers)
  set(pending ${ARGN})
  while(pending)
    list(POP_FRONT pending header)
    if(header IN_LIST installed)
      continue()
    endif()
    list(APPEND installed ${header})
    cmake_path(GET header PARENT_PATH folder)
    install(FILES lib/et/${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/et/${folder})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS lib/et/${header})
    file(STRINGS lib/et/${header} includes REGEX "^#include \"et/")
    list(TRANSFORM includes REPLACE "^#include \"et/([^\"]+)\".*" "\\1")
    list(APPEND pending ${includes})
  endwhile()
endfunction()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/et_replay)
function(et_install_component name)
  install(TARGETS ${ARGN} EXPORT ${name} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${name} NAMESPACE et:: DESTINATION ${package_folder} FILE ${name}-targets.cmake)
endfunction()

set(programs et_conformance et_trace validate_trace)
if(ET_REPLAY)
  list(APPEND programs et_replay comm_replay)
endif()
# They look for libraries in the prefix that they lie in, and then where the build found them.
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(${programs} PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries}
                                             INSTALL_RPATH_USE_LINK_PATH ON)
et_install_component(programs ${programs})
if(ET_REPLAY)
  set_target_properties(et_engine PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS et_engine)
endif()

et_install_component(core et_core)
et_install_component(testing et_testing)
set(headers base/files.h rules/job_analysis.h testing/golden.h testing/matchers.h
            testing/trace_builder.h)
if(ET_REPLAY)
  et_install_component(torch et_torch)
  et_install_component(torch_testing et_torch_testing)
  list(APPEND headers backend/gloo_backend.h testing/backend_contract.h testing/faulty_backend.h
       testing/mock_comm_backend.h)
  install(FILES cmake/LibTorch.cmake cmake/describe_torch.py DESTINATION ${package_folder})
endif()
et_install_headers(${headers})

configure_package_config_file(cmake/et_replay-config.cmake.in et_replay-config.cmake
                              INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(et_replay-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/et_replay-config.cmake
              ${PROJECT_BINARY_DIR}/et_replay-config-version.cmake cmake/TraceTests.cmake
              cmake/ListTraceTests.cmake
        DESTINATION ${package_folder})
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
include(CPack)
