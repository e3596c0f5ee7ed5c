// The module API, with code from a file, from memory, and from AMD's run-time compiler.
//
// ALSO: bundle --genco -DMODULE
// ALSO: compressed --genco -DMODULE --offload-compress
// RUN: --check -- file
// RUN: --check -- memory
// RUN: --check -- compiled
// RUN: -- overrun
// FINDS: out_of_bounds @store

#ifdef MODULE

#include <hip/hip_runtime.h>

__device__ int base = 100;

extern "C" __global__ void count(int *out, int step) {
    out[threadIdx.x] = base + step * threadIdx.x; // @store
}

#else

#include "expect.h"

#include <hip/hiprtc.h>

constexpr int COUNT = 32;

struct Arguments {
    int *out;
    int step;
};

// Runs a module's `count` with both forms of arguments, and unloads the module.
void use(hipModule_t module) {
    hipFunction_t count;
    EXPECT_STATUS(hipModuleGetFunction(&count, module, "absent"), hipErrorNotFound);
    EXPECT_OK(hipModuleGetFunction(&count, module, "count"));

    Arguments arguments = {nullptr, 2};
    EXPECT_OK(hipHostMalloc(&arguments.out, COUNT * sizeof(int)));
    void *pointers[] = {&arguments.out, &arguments.step};
    EXPECT_OK(hipModuleLaunchKernel(count, 1, 1, 1, COUNT, 1, 1, 0, 0, pointers, nullptr));
    EXPECT_OK(hipDeviceSynchronize());
    EXPECT(arguments.out[COUNT - 1] == 162);

    hipDeviceptr_t base;
    size_t bytes;
    EXPECT_OK(hipModuleGetGlobal(&base, &bytes, module, "base"));
    EXPECT(bytes == sizeof(int));
    EXPECT_OK(hipMemsetD32(base, 1000, 1));

    size_t size = sizeof arguments;
    void *extra[] = {
        HIP_LAUNCH_PARAM_BUFFER_POINTER, &arguments, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END,
    };
    EXPECT_OK(hipModuleLaunchKernel(count, 1, 1, 1, COUNT, 1, 1, 0, 0, nullptr, extra));
    EXPECT_OK(hipDeviceSynchronize());
    EXPECT(arguments.out[COUNT - 1] == 1062);
    EXPECT_OK(hipModuleUnload(module));
}

// Each load has its own variables.
void from_file() {
    hipModule_t first, second;
    EXPECT_STATUS(hipModuleLoad(&first, "absent"), hipErrorFileNotFound);
    EXPECT_OK(hipModuleLoad(&first, "bundle"));
    EXPECT_OK(hipModuleLoad(&second, "bundle"));
    use(first);
    use(second);
}

char image[1 << 20];

// The program may drop its image as soon as that is loaded.
void use_image() {
    hipModule_t module;
    EXPECT_OK(hipModuleLoadData(&module, image));
    std::memset(image, 0, sizeof image);
    use(module);
}

void from_memory() {
    FILE *file = std::fopen("compressed", "rb");
    EXPECT(file != nullptr && std::fread(image, 1, sizeof image, file) > 0 && std::feof(file));
    std::fclose(file);
    use_image();
}

void compiled() {
    const char *source = R"(
        __device__ int base = 100;
        extern "C" __global__ void count(int *out, int step) { out[threadIdx.x] = base + step * threadIdx.x; }
    )";
    const char *options[] = {"--offload-arch=" TEST_GPU};

    hiprtcProgram program;
    size_t bytes;
    EXPECT(hiprtcCreateProgram(&program, source, "count.hip", 0, nullptr, nullptr) == HIPRTC_SUCCESS);
    EXPECT(hiprtcCompileProgram(program, 1, options) == HIPRTC_SUCCESS);
    EXPECT(hiprtcGetCodeSize(program, &bytes) == HIPRTC_SUCCESS && bytes <= sizeof image);
    EXPECT(hiprtcGetCode(program, image) == HIPRTC_SUCCESS);
    use_image();
}

void overrun() {
    hipModule_t module;
    hipFunction_t count;
    EXPECT_OK(hipModuleLoad(&module, "compressed"));
    EXPECT_OK(hipModuleGetFunction(&count, module, "count"));

    Arguments arguments = {};
    EXPECT_OK(hipMalloc(&arguments.out, COUNT * sizeof(int)));
    void *pointers[] = {&arguments.out, &arguments.step};
    EXPECT_OK(hipModuleLaunchKernel(count, 1, 1, 1, COUNT + 1, 1, 1, 0, 0, pointers, nullptr));
    EXPECT_STATUS(hipDeviceSynchronize(), hipErrorIllegalAddress);
}

int main(int argc, char **argv) {
    run_case(argc, argv, {{"file", from_file}, {"memory", from_memory}, {"compiled", compiled}, {"overrun", overrun}});
}

#endif
