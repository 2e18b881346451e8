include(FetchContent)
set(INSTALL_GTEST OFF)
set(BUILD_GMOCK OFF)
FetchContent_Declare(googletest
  GIT_REPOSITORY https://github.com/google/googletest.git
  GIT_TAG v1.15.2
  GIT_SHALLOW ON
  FIND_PACKAGE_ARGS NAMES GTest)
FetchContent_MakeAvailable(googletest)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(keel_tests ${sources})
target_link_libraries(keel_tests PRIVATE keel_observers keel_collectives keel_ttir keel_numbers keel_ipc GTest::gtest_main)
target_compile_definitions(keel_tests PRIVATE KEEL_HOST_DRIVER="$<TARGET_FILE:keel_driver_host>"
  KEEL_CLOCK_CONSTANTS="${PROJECT_SOURCE_DIR}/keel/clock.csv")
add_dependencies(keel_tests keel_driver_host keel_driver_cuda keel_driver_ascend)
set_target_properties(keel_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 7)  # So that both cores have work.

include(GoogleTest)
gtest_discover_tests(keel_tests DISCOVERY_MODE PRE_TEST)
