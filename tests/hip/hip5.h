// What HIP 5.2's headers expect of the compiler and the device libraries of their day, and today's lack.

#define __llvm_amdgcn_rcp_f16 __builtin_amdgcn_rcph
#define __llvm_amdgcn_rcp_2f16(v) __half2(hrcp(__low2half(v)), hrcp(__high2half(v)))

extern "C" __attribute__((device, always_inline)) inline void __atomic_work_item_fence(unsigned, unsigned,
                                                                                       unsigned scope) {
    const unsigned workgroup_scope = 1;
    if (scope <= workgroup_scope) {
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    } else {
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
    }
}
