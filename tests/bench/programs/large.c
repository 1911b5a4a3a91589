/* usage: large DIMENSION SIZE clean|racy|forked
 * Is large in one way, and then has two threads add to a counter: with `racy`, in a way that can
 * lose an update. `forked` also changes what no rewind can undo. */
#include <arpa/inet.h>
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MEGABYTE (1 << 20)
#define WORDS 4096

static long size;
static bool is_racy;
static atomic_long counter;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_started;
static long total;
static struct sockaddr_in address = { .sin_family = AF_INET };
static int listener;

static void must(bool holds, const char *what)
{
    if (!holds) {
        perror(what);
        exit(2);
    }
}

static void run_threads(long count, void *(*routine)(void *))
{
    pthread_t *threads = calloc(count, sizeof *threads);
    for (long i = 0; i < count; i++)
        must(pthread_create(&threads[i], NULL, routine, NULL) == 0, "pthread_create");
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

static void *meet_and_add(void *unused)
{
    pthread_barrier_wait(&all_started);
    pthread_mutex_lock(&lock);
    total++;
    pthread_mutex_unlock(&lock);
    return unused;
}

static void threads(void)
{
    pthread_barrier_init(&all_started, NULL, size);
    run_threads(size, meet_and_add);
}

static void *access_memory(void *unused)
{
    volatile long *words = calloc(WORDS, sizeof *words);
    for (long i = 0; i < size / 4; i++)
        words[i % WORDS] += i;
    free((void *)words);
    return unused;
}

static void accesses(void)
{
    run_threads(2, access_memory);
}

static void heap(void)
{
    static char *volatile last;
    for (long i = 0; i < size; i++) {
        char *block = malloc(MEGABYTE);
        must(block, "malloc");
        last = memset(block, 1, MEGABYTE);
    }
    must(last, "heap");
}

static void *call_libraries(void *unused)
{
    for (long i = 0; i < size; i++) {
        char name[64];
        snprintf(name, sizeof name, "./library%ld.so", i);
        void *library = dlopen(name, RTLD_NOW);
        must(library, name);
        ((void (*)(void))dlsym(library, "count"))();
    }
    return unused;
}

static void libraries(void)
{
    call_libraries(NULL);
    run_threads(2, call_libraries);
}

static void processes(void)
{
    int ends[2];
    must(pipe(ends) == 0, "pipe");
    for (long i = 0; i < size; i++) {
        if (fork() == 0) {
            close(ends[1]);
            _exit((int)read(ends[0], &(char){ 0 }, 1));
        }
    }
    close(ends[1]);
    while (wait(NULL) > 0)
        continue;
}

static void connect_all(void)
{
    for (long i = 0; i < size; i++) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        char byte;
        must(connect(fd, (struct sockaddr *)&address, sizeof address) == 0, "connect");
        must(read(fd, &byte, 1) == 1, "read");
    }
    _exit(0);
}

static void connections(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    must(limit.rlim_cur > (rlim_t)size + 100, "too few descriptors");
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    must(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
             listen(listener, 16) == 0 &&
             getsockname(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof address }) ==
                 0,
         "listen");
    if (fork() == 0)
        connect_all();
    for (long i = 0; i < size; i++) {
        int fd = accept(listener, NULL, NULL);
        /* A reset leaves no connection waiting, so the ports last for many runs. */
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
        must(write(fd, "!", 1) == 1, "accept");
    }
    wait(NULL);
}

static void *add(void *unused)
{
    if (is_racy)
        atomic_store(&counter, atomic_load(&counter) + 1);
    else
        atomic_fetch_add(&counter, 1);
    return unused;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } dimensions[] = { { "threads", threads },     { "accesses", accesses },
                       { "heap", heap },           { "libraries", libraries },
                       { "processes", processes }, { "connections", connections } };
    if (argc != 4)
        return 2;
    size = strtol(argv[2], NULL, 10);
    is_racy = strcmp(argv[3], "racy") == 0;
    for (size_t i = 0; i < sizeof dimensions / sizeof *dimensions; i++)
        if (strcmp(argv[1], dimensions[i].name) == 0)
            dimensions[i].run();
    run_threads(2, add);
    if (strcmp(argv[3], "forked") == 0)
        umask(0);
    assert(counter == 2);
    return 0;
}
