# find_package(pippin) defines the target pippin::pippin, from the pippin.pc installed beside this.

if(TARGET pippin::pippin)
  return()
endif()

include(CMakeFindDependencyMacro)
find_dependency(PkgConfig)

set(_pippin_earlier_path "$ENV{PKG_CONFIG_PATH}")
set(ENV{PKG_CONFIG_PATH} "${CMAKE_CURRENT_LIST_DIR}/../../pkgconfig:${_pippin_earlier_path}")
pkg_check_modules(_pippin IMPORTED_TARGET pippin)
set(ENV{PKG_CONFIG_PATH} "${_pippin_earlier_path}")
unset(_pippin_earlier_path)

if(NOT _pippin_FOUND)
  set(pippin_FOUND FALSE)
  set(pippin_NOT_FOUND_MESSAGE "a library that Pippin needs is missing; pkg-config --libs pippin names it")
  return()
endif()

add_library(pippin::pippin INTERFACE IMPORTED)
set_target_properties(pippin::pippin PROPERTIES
  INTERFACE_LINK_LIBRARIES PkgConfig::_pippin
  INTERFACE_COMPILE_FEATURES cxx_std_20)
