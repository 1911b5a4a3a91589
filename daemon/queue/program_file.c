#include "daemon/queue/program_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/os.h"
#include "schedules/base/mix.h"

#define SETTLING_NS 500000000

static uint64_t digest_of(const struct stat *status)
{
    uint64_t hash = mix_in(mix_in(status->st_ino, (uint64_t)status->st_size), status->st_mode);
    return mix_bytes(hash, &status->st_mtim, sizeof status->st_mtim) | 1;
}

uint64_t program_file_status(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? digest_of(&status) : 0;
}

bool program_file_look(struct program_file *file, const char *path)
{
    struct stat status = { 0 };
    uint64_t digest = stat(path, &status) == 0 ? digest_of(&status) : 0;
    if (digest == file->status)
        return false;
    uint64_t written_ns = os_to_ns(status.st_ctim);
    bool is_old = !file->status && os_clock_ns(CLOCK_REALTIME) > written_ns + SETTLING_NS;
    *file = (struct program_file){ digest, is_old ? 0 : os_now_ns() };
    return true;
}

bool program_file_is_settled(const struct program_file *file)
{
    return !file->changed_ns || os_now_ns() >= file->changed_ns + SETTLING_NS;
}

bool program_file_hash(const char *path, uint64_t *hash, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char block[1 << 16];
    ssize_t got = -1;
    *hash = 0;
    while (fd >= 0 && (got = TEMP_FAILURE_RETRY(read(fd, block, sizeof block))) > 0)
        *hash = mix_bytes(*hash, block, (uint64_t)got);
    *hash |= 1;
    return got == 0 || fail_errno(err, "cannot read %s", path);
}
