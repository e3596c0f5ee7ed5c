// One of two files that are linked into one object. Each numbers its formats from 1.

kernel void first(uint value) { printf("first %u\n", value + __builtin_amdgcn_workitem_id_x()); }
