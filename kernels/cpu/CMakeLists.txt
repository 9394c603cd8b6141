find_package(OpenMP REQUIRED COMPONENTS CXX)
# Plug-ins and tests use it too, from other folders.
find_package(hwy REQUIRED CONFIG GLOBAL)
find_package(dnnl 3 REQUIRED CONFIG)

tally_add_kernels(tally .)
target_link_libraries(tally PRIVATE OpenMP::OpenMP_CXX hwy::hwy DNNL::dnnl)

# Every kernel is compiled once for each target, so only those that add something remain: SSE2, AVX2, AVX-512
# and AVX-512 with bf16 dot products on x86, and NEON. SVE's vectors have no size, which ours need.
set(unused_targets HWY_SSSE3 HWY_SSE4 HWY_AVX3_DL HWY_AVX3_SPR HWY_AVX10_2 HWY_ALL_SVE HWY_RVV)
list(JOIN unused_targets "|" unused_targets)
set(TALLY_HIGHWAY_DEFINITION "HWY_DISABLED_TARGETS=(${unused_targets})" CACHE INTERNAL "Also for plug-ins")
target_compile_definitions(tally PRIVATE ${TALLY_HIGHWAY_DEFINITION})

if(TALLY_TESTS)
  # The tests force each target in turn.
  target_link_libraries(tally INTERFACE $<BUILD_INTERFACE:hwy::hwy>)
endif()
