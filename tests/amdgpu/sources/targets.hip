// As fill.hip, but it needs no headers, so it builds for any GPU.

__attribute__((global)) void fill(int *out, int value) {
    unsigned id = __builtin_amdgcn_workitem_id_x();
    out[id] = value + id;
}
