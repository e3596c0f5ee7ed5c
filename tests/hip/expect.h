// How the programs in this folder check themselves. run.py describes the comments that say how to run them.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

// Not 1, which is the status of a run that succeeded but had findings.
constexpr int EXPECTATION_FAILED = 3;

#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)
#define EXPECT_STATUS(call, wanted) expect_status(call, wanted, #call, __FILE__, __LINE__)
#define EXPECT_OK(call) expect_status(call, hipSuccess, #call, __FILE__, __LINE__)

inline void expect(bool holds, const char *condition, const char *file, int line) {
    if (!holds) {
        std::fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
        std::exit(EXPECTATION_FAILED);
    }
}

inline void expect_status(hipError_t actual, hipError_t wanted, const char *call, const char *file, int line) {
    if (actual != wanted) {
        std::fprintf(stderr, "%s:%d: %s gave %d, not %d\n", file, line, call, actual, wanted);
        std::exit(EXPECTATION_FAILED);
    }
}

// Whether the program was asked for this case, such as a planted bug.
inline bool is_case(int argc, char **argv, const char *name) {
    return argc > 1 && std::strcmp(argv[1], name) == 0;
}

struct Case {
    const char *name;
    void (*run)();
};

// Runs the case that the program was asked for, which must be one of these.
inline void run_case(int argc, char **argv, std::initializer_list<Case> cases) {
    for (const Case &candidate : cases) {
        if (is_case(argc, argv, candidate.name)) return candidate.run();
    }
    expect(false, "the name of a case", argv[0], 0);
}
