file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py AnatomyPriorSegLib/*.py)

slicerMacroBuildScriptedModule(
  NAME AnatomyPriorSeg
  SCRIPTS ${scripts}
  RESOURCES Resources/Icons/AnatomyPriorSeg.svg
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT AnatomyPriorSeg.py)
endif()
