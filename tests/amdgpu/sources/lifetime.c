// Constructors and destructors, which the compiler turns into an init and a fini kernel.

static volatile int state = 1;
static int *volatile witness;

__attribute__((constructor(101))) static void first(void) { state += 2; }
__attribute__((constructor(102))) static void second(void) { state *= 7; }
__attribute__((destructor)) static void last(void) { if (witness) *witness = -1; }

__attribute__((amdgpu_kernel, visibility("protected"))) void watch(__attribute__((address_space(1))) int *out) {
    *out = state;
    witness = (int *)out;
}
