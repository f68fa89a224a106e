target_sources(relay_lite_test PRIVATE operator_cases.cpp compare.cpp)

# Intel's CPU runtime builds kernels six times as fast as PoCL, so it takes these sweeps where it is installed.
# The others need a device without subgroups or half arithmetic.
cmake_path(GET Python_EXECUTABLE PARENT_PATH programs)
set(intel_runtime ${programs}/../lib/libintelocl.so)
if(EXISTS ${intel_runtime})
  set(sweeps opencl_fp32.* mali_fp32* adreno_fp32.* opencl_configs.* mali_configs.* adreno_configs.*
             opencl_fusions.* mali_fusions.* adreno_fusions.* opencl_separable.* opencl_prefetch.*
             opencl_row_lanes.* opencl_warps.* opencl_split.*)
  list(JOIN sweeps : filter)
  add_test(NAME relay_lite_on_intel COMMAND relay_lite_test --gtest_filter=${filter}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(relay_lite_on_intel PROPERTIES ENVIRONMENT OCL_ICD_VENDORS=${intel_runtime})
  set(relay_lite_filter -${filter} PARENT_SCOPE)
endif()
