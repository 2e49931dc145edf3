# The backend and the shared Slicer code are installed beside the two modules.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
file(GLOB resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  anatomotion/weights/*/*
  anatomotion/reporting/templates/*
  )

slicerMacroBuildScriptedModule(NAME AnatomotionBackend SCRIPTS ${scripts} RESOURCES ${resources})
