// Kernels that cannot run, beside one that can.

kernel void fine(global int *out) { *out = 7; }

kernel void with_image(global int *out, read_only image2d_t image) { *out = 1; }
kernel void with_sampler(global int *out, sampler_t sampler) { *out = 1; }
kernel void with_pipe(global int *out, read_only pipe int values) { *out = 1; }
kernel void with_queue(global int *out, queue_t queue) { *out = 1; }

extern __attribute__((visibility("default"))) int elsewhere(int);
kernel void unlinked(global int *out) { *out = elsewhere(*out); }

kernel void cube(global float *out) { *out = __builtin_amdgcn_cubeid(out[0], out[1], out[2]); }
