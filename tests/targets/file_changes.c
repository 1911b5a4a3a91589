/* Changes files in the ways that isolation has to undo. Each scenario first checks that it has the
 * files that a first run has: `input` and `folder/inner`, each holding "original". */
#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *argument;
static volatile int counter;

static void *count(void *unused)
{
    for (int i = 0; i < 3; i++)
        counter++;
    return unused;
}

static void race(void)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, count, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static void expect_text(int fd, const char *text)
{
    char found[64] = "";
    assert(pread(fd, found, sizeof found - 1, 0) >= 0 && strcmp(found, text) == 0);
}

static void put(int directory, const char *name, int flags)
{
    int fd = openat(directory, name, O_WRONLY | flags, 0644);
    assert(fd >= 0 && write(fd, "+", 1) == 1 && close(fd) == 0);
}

static void nothing(void)
{
}

static void create(void)
{
    put(AT_FDCWD, argument, O_CREAT | O_EXCL);
}

static void append(void)
{
    put(AT_FDCWD, argument, O_CREAT | O_APPEND);
}

static void wreck(void)
{
    int input = open("input", O_RDONLY), folder = open("folder", O_RDONLY);
    struct stat status;
    expect_text(input, "original");
    expect_text(openat(folder, "inner", O_RDONLY), "original");
    assert(fstat(input, &status) == 0 && (status.st_mode & S_IWUSR));
    put(folder, "../input", O_APPEND);
    expect_text(input, "original+");
    assert(fchmod(input, 0400) == 0 && rename("input", "moved") == 0);
    assert(unlinkat(folder, "inner", 0) == 0 && rmdir("folder") == 0 && mkdir("folder", 0) == 0);
}

static void protect(void)
{
    assert(fchmod(open("input", O_RDONLY), 0400) == 0);
}

static void link_out(void)
{
    assert(symlink(argument, "link") == 0 && mkdir("new", 0700) == 0);
    assert(symlink(argument, "new/link") == 0);
}

static void wander(void)
{
    assert(chdir("folder") == 0);
    expect_text(open("inner", O_RDONLY), "original");
    assert(unlink("inner") == 0);
}

static void know_itself(void)
{
    char program[PATH_MAX] = "", directory[PATH_MAX], found[3 * PATH_MAX];
    assert(unlink("input") == 0);
    assert(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    assert(getcwd(directory, sizeof directory));
    snprintf(found, sizeof found, "%u %u %s %s", getuid(), getgid(), directory, program);
    assert(strcmp(found, argument) == 0);
}

static void lose_update(void)
{
    assert(unlink("input") == 0);
    assert(counter == 9);
}

static void append_after_unknown_call(void)
{
    syscall(SYS_tuxcall); /* a number that Linux reserved and never used */
    append();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        { "nothing", nothing },         { "create", create },
        { "append", append },           { "wreck", wreck },
        { "protect", protect },         { "link_out", link_out },
        { "wander", wander },           { "know_itself", know_itself },
        { "lose_update", lose_update }, { "append_after_unknown_call", append_after_unknown_call }
    };
    argument = argv[argc - 1];
    race();
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    return 2;
}
