#include "tests/fault/allocator.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "service/base/extent.h"

// Not found with dlsym, which allocates.
#ifdef SANITIZED
#define REAL(function) __interceptor_##function
#else
#define REAL(function) __libc_##function
#endif

void *REAL(malloc)(size_t size);
void *REAL(calloc)(size_t count, size_t size);
void *REAL(realloc)(void *block, size_t size);
void *REAL(memalign)(size_t alignment, size_t size);
void REAL(free)(void *block);

static struct allocation_plan own_plan;
struct allocation_plan *allocation_plan = &own_plan;

__attribute__((constructor)) static void share_plan(void)
{
    const char *path = getenv(ALLOCATION_PLAN_VARIABLE);
    if (!path)
        return;
    int file = open(path, O_RDWR | O_CLOEXEC);
    void *shared = mmap(NULL, sizeof own_plan, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (shared == MAP_FAILED)
        abort();
    close(file);
    allocation_plan = shared;
}

static bool fails(void)
{
    struct allocation_plan *plan = allocation_plan;
    // A test that starts a thread must not starve the sanitizer, which allocates on it.
    if (plan == &own_plan && (plan->countdown || plan->persists) && gettid() != getpid())
        return false;
    bool is_due = plan->countdown > 0 && atomic_fetch_sub(&plan->countdown, 1) == 1;
    if (!is_due && !(plan->persists && plan->failures))
        return false;
    plan->failures++;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    allocation_plan->blocks += block != NULL;
    return block;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved

void *malloc(size_t size)
{
    return fails() ? NULL : counted(REAL(malloc)(size));
}

void *calloc(size_t count, size_t size)
{
    return fails() ? NULL : counted(REAL(calloc)(count, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return fails() ? NULL : counted(REAL(memalign)(alignment, size));
}

void *realloc(void *block, size_t size)
{
    if (!block)
        return malloc(size);
    return fails() ? NULL : REAL(realloc)(block, size);
}

// A sanitizer has its own of these two, which would pass the others by.
void *reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? NULL : realloc(block, total);
}

char *strdup(const char *string)
{
    size_t size = strlen(string) + 1;
    char *copy = malloc(size);
    return copy ? memcpy(copy, string, size) : NULL;
}

void free(void *block)
{
    allocation_plan->blocks -= block != NULL;
    REAL(free)(block);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// The linker sends calls of extent_get here. A failing mmap would seldom be met, as each serves
// many. NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(extent_get) __real_extent_get, __wrap_extent_get;

bool __wrap_extent_get(struct extent *extent, size_t size, size_t capacity)
{
    *extent = (struct extent){0};
    return !fails() && __real_extent_get(extent, size, capacity);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
