// A kernel with no barrier and no fence, so that each of its waits is for a register.

#define GLOBAL __attribute__((address_space(1)))

__attribute__((amdgpu_kernel, visibility("protected")))
void gather(GLOBAL int *out, GLOBAL const int *table, GLOBAL const int *indices, int rounds) {
  int lane = __builtin_amdgcn_workitem_id_x();
  int sum = 0;
  for (int round = 0; round < rounds; round++) {
    int first = indices[lane + 64 * round], second = indices[lane + 64 * round + 4096];
    sum = sum * table[first] + table[second];
    sum ^= __builtin_amdgcn_ds_bpermute(first, sum);
  }
  out[lane] = sum;
}
