// Faults and races that are some calls away from the kernel. The tests know a line by the comment that ends it.

#include "include/hip/library.h"

#define KERNEL extern "C" __attribute__((amdgpu_kernel, visibility("default"))) void
#define FUNCTION __attribute__((noinline, disable_tail_calls)) static

static int id() { return __builtin_amdgcn_workitem_id_x(); }

static int fetch(const int *from, int at) {
    return from[at]; // fetch
}
KERNEL second_call(int *data, int far) {
    int near = fetch(data, id());
    data[id()] = near + fetch(data, id() + far); // second call
}

KERNEL in_header(int *data, int far) {
    library_add(data + far); // in header
}

KERNEL without_lines(int *data, int far) {
    data[id()] = library_load(data + far); // without lines
}

// Recursion makes these calls real. Each bit of `path` below its highest chooses one.
FUNCTION int descend(int *at, unsigned long path, int value) {
    if (path == 1) return *at = value; // bottom
    if (path & 1) {
        return descend(at, path / 2, value) ^ 5; // odd
    }
    int below = descend(at, path / 2, value + 1); // even
    return below * below;
}
KERNEL recursion(int *data, int far, unsigned long path) {
    // What this leaves behind must not show in the next call's stack.
    descend(data + id(), 1ul << 40, 0);
    descend(data + far, path, 0); // recursion
}

KERNEL bad_pointer(int *data, int far) {
    descend(data + id(), 2, 0);
    ((void (*)())(long)far)(); // bad pointer
}

// When optimised, this leaves by a jump.
__attribute__((noinline)) static int forward(const int *from) {
    return library_load(from + 1); // tail call
}
KERNEL through_tail_call(int *data, int far) {
    data[id()] = forward(data + far); // before the tail call
}

// The two stores become one, which has neither's line.
KERNEL merged(int *data, int far) {
    if (far & 1) {
        asm volatile("s_nop 0");
        data[far] = 1; // merged
    } else {
        asm volatile("s_nop 1");
        data[far] = 2;
    }
}

// Each wave stores to the same two elements.
FUNCTION void put(int *at, int value) {
    *at = value; // put
}
KERNEL two_races(int *data) {
    if (id() % 64) return;
    put(data, id());     // first race
    put(data + 1, id()); // second race
}

// Waves that come to one barrier by different calls have not met.
FUNCTION void meet(int depth) {
    if (depth) meet(depth - 1);
    __builtin_amdgcn_s_barrier(); // barrier
}
KERNEL two_ways(int *data) {
    if (id() < 64) meet(data[0]); // first way
    asm volatile("s_nop 0");
    if (id() >= 64) meet(data[1]); // second way
}

KERNEL real_races(int *data) {
    if (id() == 0) {
        descend(data + 1, 2, 1);
        descend(data, 2, 1); // earlier side
        descend(data + 2, 2, 1);
    }
    if (id() == 64) descend(data, 3, 7); // later side
}
