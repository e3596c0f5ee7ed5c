// Recursion, virtual calls, function pointers and tail calls. This is freestanding C++, which clang
// compiles to the same calls as HIP's.

#define KERNEL extern "C" __attribute__((amdgpu_kernel, visibility("default"))) void
#define FUNCTION __attribute__((noinline)) static

using Function = int (*)(int);

static int id() { return __builtin_amdgcn_workitem_id_x(); }

FUNCTION int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
KERNEL recursive(int *data) { data[id()] = fibonacci(data[id()]); }

// The steps to 1 in Collatz's sequence, by two functions that call each other.
FUNCTION int steps(int n);
FUNCTION int steps_from_odd(int n) { return n == 1 ? 0 : 1 + steps(3 * n + 1); }
FUNCTION int steps(int n) { return n % 2 ? steps_from_odd(n) : 1 + steps(n / 2); }
KERNEL mutual(int *data) { data[id()] = steps(data[id()]); }

// Each level keeps an array on the stack across its call.
FUNCTION int sum_to(int n) {
    volatile int frame[16];
    frame[n % 16] = n;
    if (n == 0) return 0;
    int below = sum_to(n - 1);
    return below + frame[n % 16];
}
KERNEL deep(int *data) { data[id()] = sum_to(data[id()]); }

// Real calls on some paths of nested loops.
KERNEL in_loops(int *data) {
    int n = data[id()], sum = 0;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < i; j++) sum += (i + j) % 3 ? j : fibonacci(j);
    data[id()] = sum;
}

// A barrier at every level of a recursion, which sums 2 * `half` elements into the first.
FUNCTION void reduce(int *data, int half) {
    if (half < 32) reduce(data, 2 * half);
    if (id() < half) data[id()] += data[id() + half];
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
KERNEL with_barriers(int *data) { reduce(data, 1); }

struct Term {
    virtual int at(int x) const { return x; }
};
struct Square : Term {
    int at(int x) const override { return x * x; }
};
struct Sum : Term {
    const Term *left, *right;
    Sum(const Term *left, const Term *right) : left(left), right(right) {}
    int at(int x) const override { return left->at(x) + right->at(x + 1); }
};
KERNEL virtual_calls(int *data) {
    Term plain;
    Square square;
    Sum inner(&plain, &square), outer(&inner, &inner);
    const Term *volatile terms[] = {&plain, &square, &inner, &outer};
    data[id()] = terms[id() % 4]->at(data[id()]);
}

FUNCTION int twice(int x) { return 2 * x; }
FUNCTION int negate(int x) { return -x; }
Function table[] = {twice, negate, fibonacci};
KERNEL from_table(int *data) { data[id()] = table[id() % 3](data[id()]); }

FUNCTION int forward(int x) { return table[__builtin_amdgcn_workgroup_id_x() + 1](x + 1); }
KERNEL tail_call(int *data) { data[id()] = forward(data[id()]); }

// Only `publish` takes this address, and it calls the function directly too.
FUNCTION int triple(int x) { return 3 * x; }
KERNEL publish(Function *out, int *data) {
    *out = triple;
    *data = triple(*data);
}
KERNEL from_argument(int *data, unsigned long address) { data[id()] = Function(address)(data[id()]); }

// Branches leave one of two addresses in the same registers.
KERNEL chosen_by_branch(int *data, int which) {
    Function function = twice;
    if (which) {
        asm volatile("s_nop 0");
        function = negate;
    }
#ifdef __OPTIMIZE__
    asm volatile("" : "+s"(function));
#endif
    data[id()] = function(data[id()]);
}

// Inlined, this would be a million copies of the leaf. `depth` says how far down a run goes.
template <int LEVEL> FUNCTION int tree(int x, int depth) {
    if constexpr (LEVEL > 0)
        if (depth > 0) return tree<LEVEL - 1>(x, depth - 1) - 2 * tree<LEVEL - 1>(x + 1, depth - 1);
    return x;
}
KERNEL call_tree(int *data, int depth) { data[id()] = tree<20>(data[id()], depth); }
