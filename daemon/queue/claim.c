#include "daemon/queue/claim.h"

#include <fcntl.h>

#include "daemon/os.h"

/* SQLite's own are the 512 from 2^30: https://www.sqlite.org/fileformat.html, "The Lock-Byte Page".
 */
#define FIRST_BYTE ((off_t)1 << 40)

static struct flock lock_for(uint32_t number, short type)
{
    return (struct flock){ .l_type = type, .l_start = FIRST_BYTE + number, .l_len = 1 };
}

int claim_take(const char *corpus_path, uint32_t number)
{
    struct flock lock = lock_for(number, number == CLAIM_DAEMON ? F_RDLCK : F_WRLCK);
    AUTO_CLOSE int fd = open(corpus_path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && fcntl(fd, F_OFD_SETLK, &lock) == 0 ? TAKE_FD(fd) : -1;
}

bool claim_is_taken(const char *corpus_path, uint32_t number)
{
    struct flock lock = lock_for(number, F_WRLCK);
    AUTO_CLOSE int fd = open(corpus_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
