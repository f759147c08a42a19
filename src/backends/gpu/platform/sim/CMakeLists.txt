find_package(Boost CONFIG REQUIRED COMPONENTS context)

lanefold_library(sim_block SOURCES block.cpp product.cpp PUBLIC lanefold_plan PRIVATE Boost::context)

# A source's language is set for each folder, so the kernels are host C++ here and CUDA in the folder above.
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)

function(lanefold_sim name target_struct instruction)
  lanefold_gpu_library(lanefold_sim_${name} sim-${name} ${kernels} runtime.cpp)
  target_compile_definitions(lanefold_sim_${name} PRIVATE LANEFOLD_SIM_TARGET=${target_struct} LANEFOLD_SIM_${instruction})
  target_compile_definitions(lanefold_sim_${name} PRIVATE LANEFOLD_BUILT_FOR="${name}")
  target_compile_options(lanefold_sim_${name} PRIVATE -fno-strict-aliasing) # kernels view memory in many widths
  # GCC merges like functions of two instances of a template, and then warns that one overruns the other's object.
  target_compile_options(lanefold_sim_${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-ipa-icf>)
  target_link_libraries(lanefold_sim_${name} PRIVATE lanefold_sim_block)
endfunction()

lanefold_sim(sm_80 Sm80 MMA)
lanefold_sim(gfx1030 Gfx1030 PLAIN)
lanefold_sim(gfx1151 Gfx1151 AMD)
lanefold_sim(gfx1201 Gfx1201 AMD)
lanefold_sim(gfx942 Gfx942 AMD)
