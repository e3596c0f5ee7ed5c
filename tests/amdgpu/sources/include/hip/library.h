// Stands in for a library's header, which its folder makes it.

static void library_add(int *counter) { __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED); }

// As in the device library, which has no line tables.
__attribute__((nodebug, noinline)) static int library_load(const int *from) { return *from; }
