// What a kernel can learn of its launch, in each code object version.

#define PACKET(type, at) (*(constant type *)((constant char *)__builtin_amdgcn_dispatch_ptr() + (at)))
#define HIDDEN(type, at) (*(constant type *)((constant char *)__builtin_amdgcn_implicitarg_ptr() + (at)))

// Each work-item writes its local id and its workgroup's id at its place in the grid.
kernel void ids(global uint *out) {
    uint3 item = {__builtin_amdgcn_workitem_id_x(), __builtin_amdgcn_workitem_id_y(), __builtin_amdgcn_workitem_id_z()};
    uint3 group = {__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y(), __builtin_amdgcn_workgroup_id_z()};
    uint3 at = group * (uint3){PACKET(ushort, 4), PACKET(ushort, 6), PACKET(ushort, 8)} + item;
    out += 6 * (at.x + PACKET(uint, 12) * (at.y + PACKET(uint, 16) * at.z));
    for (int d = 0; d < 3; d++) out[d] = item[d], out[3 + d] = group[d];
}

kernel void hidden(global uint *out) {
    for (int d = 0; d < 3; d++) {
#if VERSION == 4
        out[d] = HIDDEN(ulong, 8 * d);
#else
        out[d] = HIDDEN(ulong, 40 + 8 * d);
        out[3 + d] = HIDDEN(uint, 4 * d);
        out[6 + d] = HIDDEN(ushort, 12 + 2 * d);
        out[9 + d] = HIDDEN(ushort, 18 + 2 * d);
        out[12] = HIDDEN(ushort, 64);
#endif
    }
}

typedef struct { char tag; double weight; } Record;

kernel void values(char a, global long *out, short b, Record record, int4 vector) {
    out[0] = a, out[1] = b, out[2] = record.tag, out[3] = record.weight, out[4] = vector.w;
}

__attribute__((reqd_work_group_size(8, 2, 1))) kernel void fixed(global uint *out) { *out = 1; }
