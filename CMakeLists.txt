cmake_minimum_required(VERSION 3.28)
project(Anatomotion)

set(EXTENSION_CONTRIBUTORS "Anatomotion maintainers")
set(EXTENSION_DESCRIPTION "CT segmentation under a learned anatomical prior, and cine MRI and echo tracking with strain. For research use.")
set(EXTENSION_DEPENDS "NA")
# The catalog wants web addresses. Until the repository has one, these name the files in it.
set(EXTENSION_HOMEPAGE "README.md")
set(EXTENSION_ICONURL "Resources/Anatomotion.png")
set(EXTENSION_SCREENSHOTURLS "Resources/Screenshot.png")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(src)
add_subdirectory(AnatomyPriorSeg)
add_subdirectory(AdaptiveRegistration)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
