// A real library's kernels: rocPRIM's scan, whose blocks wait for each other's sums, and its radix sort.
//
// This release of rocPRIM is older than the GPU, and would choose cross-lane instructions that it lacks.
// FLAGS: --hip=5 -g0 -DROCPRIM_DISABLE_DPP -DROCPRIM_DETAIL_USE_DPP=0
// RUN:
//
// The sort picks counters by the keys of its last tile that it has not loaded, and adds 0 to them.
// RUN: --check --suppress uninitialized_read

#include "expect.h"

// rocPRIM uses this without including it.
#include <iostream>

#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_scan.hpp>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

using Numbers = std::vector<unsigned>;

// Runs one of rocPRIM's algorithms, which are called once for the size of their scratch memory and once to work.
template <typename Algorithm> Numbers on_device(Numbers numbers, Algorithm algorithm) {
    size_t bytes = numbers.size() * sizeof(unsigned), scratch_bytes;
    unsigned *in, *out;
    void *scratch;
    EXPECT_OK(hipMalloc(&in, bytes));
    EXPECT_OK(hipMalloc(&out, bytes));
    EXPECT_OK(hipMemcpy(in, numbers.data(), bytes, hipMemcpyHostToDevice));

    EXPECT_OK(algorithm(nullptr, scratch_bytes, in, out, numbers.size()));
    EXPECT_OK(hipMalloc(&scratch, scratch_bytes));
    EXPECT_OK(algorithm(scratch, scratch_bytes, in, out, numbers.size()));

    EXPECT_OK(hipMemcpy(numbers.data(), out, bytes, hipMemcpyDeviceToHost));
    return numbers;
}

int main() {
    auto scan = [](void *scratch, size_t &scratch_bytes, unsigned *in, unsigned *out, size_t count) {
        return rocprim::inclusive_scan(scratch, scratch_bytes, in, out, count, rocprim::plus<unsigned>());
    };
    auto sort = [](void *scratch, size_t &scratch_bytes, unsigned *in, unsigned *out, size_t count) {
        return rocprim::radix_sort_keys(scratch, scratch_bytes, in, out, count);
    };

    // rocPRIM has different kernels for one block, for a few, and for many.
    std::mt19937 random(1);
    for (size_t count : {100, 20011, 1100003}) {
        Numbers numbers(count), wanted(count);
        std::generate(numbers.begin(), numbers.end(), std::ref(random));

        std::partial_sum(numbers.begin(), numbers.end(), wanted.begin());
        EXPECT(on_device(numbers, scan) == wanted);

        wanted = numbers;
        std::sort(wanted.begin(), wanted.end());
        EXPECT(on_device(numbers, sort) == wanted);
    }
}
