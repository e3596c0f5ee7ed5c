// One of two files that are linked into one object. Each numbers its formats from 1.

kernel void second(uint value) { printf("second %u\n", value + __builtin_amdgcn_workitem_id_x()); }
