// Some of the benchmark kernels, whose plans are snapshots. They use no library, so the object holds only this code.

#define LOCAL_ID(d) (d ? __builtin_amdgcn_workitem_id_y() : __builtin_amdgcn_workitem_id_x())
#define GROUP_ID(d) (d ? __builtin_amdgcn_workgroup_id_y() : __builtin_amdgcn_workgroup_id_x())
#define LOCAL_SIZE(d) (d ? __builtin_amdgcn_workgroup_size_y() : __builtin_amdgcn_workgroup_size_x())

#define get_local_id(d) ((size_t)LOCAL_ID(d))
#define get_group_id(d) ((size_t)GROUP_ID(d))
#define get_local_size(d) ((size_t)LOCAL_SIZE(d))
#define get_global_id(d) (get_group_id(d) * get_local_size(d) + get_local_id(d))
#define get_global_size(d) ((size_t)(d ? __builtin_amdgcn_grid_size_y() : __builtin_amdgcn_grid_size_x()))
#define barrier(flags) (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
                        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))

#include "../../../benches/peers/kernels/mandelbrot.cl"
#include "../../../benches/peers/kernels/reduce.cl"
#include "../../../benches/peers/kernels/saxpy.cl"
#include "../../../benches/peers/kernels/spmv.cl"
