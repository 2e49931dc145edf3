file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py AdaptiveRegistrationLib/*.py)

slicerMacroBuildScriptedModule(
  NAME AdaptiveRegistration
  SCRIPTS ${scripts}
  RESOURCES Resources/Icons/AdaptiveRegistration.svg
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT AdaptiveRegistration.py)
endif()
