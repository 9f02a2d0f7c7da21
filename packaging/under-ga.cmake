# Part of ga-rs (MIT OR Apache-2.0). Puts libarmci-comex.a in the place of ComEx in Global Arrays' build:
#
#   cmake -DCMAKE_PROJECT_GlobalArrays_INCLUDE=PREFIX/lib/cmake/armci/under-ga.cmake ...
#
# The libraries ga and armci then hold it, so a program that links them needs no change.

if(CMAKE_VERSION VERSION_LESS 3.19)
  message(FATAL_ERROR "ga-rs: under-ga.cmake needs CMake 3.19 or later")
endif()

function(ga_rs_replace_comex)
  get_filename_component(archive "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../libarmci-comex.a" ABSOLUTE)
  get_target_property(sources ga SOURCES)
  if(NOT "$<TARGET_OBJECTS:armci_comex>" IN_LIST sources)
    message(FATAL_ERROR "ga-rs: this Global Arrays does not build ComEx as version 5.9 does, so it cannot be replaced")
  endif()

  set(object "${CMAKE_CURRENT_BINARY_DIR}/ga-rs.o")
  execute_process(COMMAND "${CMAKE_AR}" p "${archive}" armci.o OUTPUT_FILE "${object}" COMMAND_ERROR_IS_FATAL ANY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${archive}")

  list(REMOVE_ITEM sources "$<TARGET_OBJECTS:armci_comex>")
  set_target_properties(ga PROPERTIES SOURCES "${sources};${object}")
  set_target_properties(armci PROPERTIES SOURCES "${object}" LINKER_LANGUAGE C)
  set_target_properties(armci_comex PROPERTIES EXCLUDE_FROM_ALL TRUE)
  # Before version 2.34, glibc keeps dlopen in a library of its own.
  set_property(TARGET ga armci APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${CMAKE_DL_LIBS})
  message(STATUS "ga-rs: ${archive} takes the place of ComEx")
endfunction()

# This runs once Global Arrays has defined its targets.
cmake_language(DEFER CALL ga_rs_replace_comex)
