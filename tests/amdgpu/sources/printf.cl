kernel void report(global const int *values) {
    int value = values[__builtin_amdgcn_workitem_id_x()];
    printf("%d: %5.1f|%-4s|%c|%hhd|%lu|%v2hlf|%v3hhx|%e\t\\\n", value, value * 0.25f, "ab", 'x', (char)-3, ~0ul,
           (float2)(1.5f, -2), (uchar3)(1, 171, 3), 1e10);
}
