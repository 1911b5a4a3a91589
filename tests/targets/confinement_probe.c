/* Passes only as an ordinary user under docker_filter. No call here would do anything if it were
 * let through: the kernel would reject or ignore its arguments. */
#include <assert.h>
#include <errno.h>
#include <sys/personality.h>
#include <sys/syscall.h>
#include <unistd.h>

static int error_of(long number, long argument)
{
    return syscall(number, argument, 0L, 0L, 0L, -1L) < 0 ? errno : 0;
}

int main(void)
{
    assert(geteuid() != 0);
    assert(error_of(SYS_personality, ADDR_NO_RANDOMIZE) == EPERM);
    assert(error_of(SYS_personality, 0xffffffff) == 0);
    assert(error_of(SYS_unshare, 0) == EPERM);
    assert(error_of(SYS_setns, -1) == EPERM);
    assert(error_of(SYS_bpf, -1) == EPERM);
    assert(error_of(SYS_perf_event_open, 0) == EPERM);
    assert(error_of(SYS_userfaultfd, -1) == EPERM);
    assert(error_of(SYS_clone3, 0) == ENOSYS);
    return 0;
}
