// Divisions, which the compiler builds from several instructions each.

#define DIVIDE(type) \
    kernel void divide_##type(global type *n, global const type *d) { \
        uint at = 64 * __builtin_amdgcn_workgroup_id_x() + __builtin_amdgcn_workitem_id_x(); \
        n[at] /= d[at]; \
    }

DIVIDE(float)
DIVIDE(double)
DIVIDE(uint)
DIVIDE(long)
