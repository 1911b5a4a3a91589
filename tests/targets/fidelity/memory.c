/* Correct uses of the address space. Each also checks that it starts with what a fresh process
 * has, whatever the run before did. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "../scenario.h"

#define PAGE ((size_t)4096)

/* Gives the search something to reorder. */
static atomic_int progress;

static char *map_pages(size_t count, int protection)
{
    char *pages = mmap(NULL, count * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    progress++;
    return pages;
}

static void *reshape_mapping(void *unused)
{
    char *pages = map_pages(4, PROT_READ | PROT_WRITE);
    CHECK(pages[0] == 0 && pages[PAGE] == 0);
    pages[0] = pages[PAGE] = 1;
    CHECK(munmap(pages + 3 * PAGE, PAGE) == 0);
    pages = mremap(pages, 3 * PAGE, 64 * PAGE, MREMAP_MAYMOVE);
    progress++;
    CHECK(pages != MAP_FAILED && pages[PAGE] == 1 && pages[63 * PAGE] == 0);
    pages[63 * PAGE] = 1;
    CHECK(madvise(pages + PAGE, PAGE, MADV_DONTNEED) == 0 && pages[PAGE] == 0);
    CHECK(mremap(pages, 64 * PAGE, 2 * PAGE, 0) == pages);
    CHECK(mprotect(pages, PAGE, PROT_NONE) == 0);
    CHECK_ERROR(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, (struct timespec *)pages), EFAULT);
    CHECK(mprotect(pages, PAGE, PROT_READ) == 0 && pages[0] == 1);
    return unused;
}

SCENARIO(mappings)
{
    run_threads(2, reshape_mapping);
}

static char *early;

static void *spoil_early_page(void *number)
{
    char *page = early + (intptr_t)number * PAGE;
    CHECK(*page == 7);
    *page = 8;
    progress++;
    switch ((intptr_t)number) {
    case 0:
        CHECK(munmap(page, PAGE) == 0);
        break;
    case 1:
        CHECK(mprotect(page, PAGE, PROT_NONE) == 0);
        break;
    case 2:
        CHECK(madvise(page, PAGE, MADV_DONTNEED) == 0);
        break;
    default:
        CHECK(mremap(page, PAGE, 32 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
    }
    return NULL;
}

SCENARIO(mappings_from_before_the_first_thread)
{
    early = map_pages(4, PROT_READ | PROT_WRITE);
    memset(early, 7, 4 * PAGE);
    run_threads(4, spoil_early_page);
}

static void use_and_free(void *object, size_t size, size_t alignment)
{
    CHECK(object && (uintptr_t)object % alignment == 0 && malloc_usable_size(object) >= size);
    memset(object, 0xff, malloc_usable_size(object));
    __asm__ volatile("" : : "r"(object) : "memory");
    progress++;
    free(object);
}

static void *allocate_every_way(void *unused)
{
    volatile size_t too_much = SIZE_MAX / 2;
    void *aligned;
    use_and_free(malloc(1), 1, 16);
    use_and_free(malloc(1 << 20), 1 << 20, 16);
    use_and_free(aligned_alloc(256, 512), 512, 256);
    use_and_free(memalign(1 << 16, 10), 10, 1 << 16);
    use_and_free(valloc(10), 10, PAGE);
    use_and_free(pvalloc(10), PAGE, PAGE);
    use_and_free(reallocarray(NULL, 10, 10), 100, 16);
    CHECK(posix_memalign(&aligned, 3, 10) == EINVAL && posix_memalign(&aligned, 64, 10) == 0);
    use_and_free(aligned, 10, 64);
    char *text = calloc(10, 10);
    for (size_t i = 0; i < 100; i++)
        CHECK(((volatile char *)text)[i] == 0);
    memcpy(text, "kept", sizeof "kept");
    for (size_t size = 200000; size >= sizeof "kept"; size /= 100)
        CHECK((text = realloc(text, size)) && strcmp(text, "kept") == 0);
    use_and_free(strdup(text), sizeof "kept", 16);
    free(text);
    void *volatile refused = malloc(too_much);
    CHECK(!refused && errno == ENOMEM);
    CHECK(!(refused = calloc(too_much, 4)));
    return unused;
}

SCENARIO(allocator)
{
    run_threads(2, allocate_every_way);
}

static void *move_break(void *unused)
{
    char *old = sbrk(4 * PAGE);
    CHECK(old != (void *)-1 && old[2 * PAGE] == 0 && sbrk(0) == old + 4 * PAGE);
    old[2 * PAGE] = 1;
    return unused;
}

SCENARIO(program_break)
{
    run_threads(1, move_break);
}

static void *load_library(void *unused)
{
    void *library = dlopen("libm.so.6", RTLD_NOW);
    CHECK(library);
    double (*cube_root)(double) = (double (*)(double))dlsym(library, "cbrt");
    progress++;
    CHECK(cube_root && cube_root(8) == 2 && dlclose(library) == 0);
    return unused;
}

SCENARIO(loading_a_library_in_threads)
{
    run_threads(2, load_library);
}

__attribute__((noinline)) static int descend(int depth)
{
    volatile char frame[1000];
    frame[0] = 1;
    return depth ? descend(depth - 1) + frame[0] : 0;
}

static void *recurse(void *unused)
{
    progress++;
    CHECK(descend(1500) == 1500);
    return unused;
}

SCENARIO(deep_recursion)
{
    pthread_t other = start(recurse, NULL);
    recurse(NULL);
    CHECK(descend(6000) == 6000); /* most of the usual 8 MiB */
    join(other);
}

static void *generate_code(void *number)
{
    char *code = map_pages(1, PROT_NONE);
    for (char value = (char)(intptr_t)number; value < 6; value += 2) {
        const char body[] = { (char)0xb8, value, 0, 0, 0, (char)0xc3 }; /* mov $value, %eax; ret */
        CHECK(mprotect(code, PAGE, PROT_READ | PROT_WRITE) == 0);
        memcpy(code, body, sizeof body);
        CHECK(mprotect(code, PAGE, PROT_READ | PROT_EXEC) == 0);
        CHECK(((int (*)(void))code)() == value);
    }
    return NULL;
}

SCENARIO(generated_code)
{
    run_threads(2, generate_code);
}
