#include "daemon/trace/mappings.h"

#include <fcntl.h>

#define READ_SIZE 16384

/* "start-end perms offset device inode   path" */
static struct mapping parse_line(char *line)
{
    struct mapping mapping = { .start = strtoull(line, &line, 16) };
    mapping.end = strtoull(line + 1, &line, 16);
    mapping.is_readable = line[1] == 'r';
    mapping.is_shared = line[4] == 's';
    mapping.is_private_writable = line[2] == 'w' && line[4] == 'p';
    mapping.is_shared_writable = line[2] == 'w' && line[4] == 's';
    mapping.is_executable = line[3] == 'x';
    mapping.file_offset = strtoull(line + 5, NULL, 16);
    for (int field = 0; field < 4; field++) {
        line += strspn(line, " ");
        line += strcspn(line, " ");
    }
    mapping.path = line + strspn(line, " ");
    return mapping;
}

bool mappings_read(struct mappings *mappings, const struct tracee *tracee, struct error *err)
{
    AUTO_CLOSE int fd = tracee_open(tracee, "maps", O_RDONLY, err);
    if (fd < 0)
        return false;
    mappings->text.len = mappings->list.len = 0;
    for (ssize_t got = 1; got > 0; mappings->text.len += (size_t)got) {
        VEC_RESERVE(&mappings->text, mappings->text.len + READ_SIZE);
        got = TEMP_FAILURE_RETRY(read(fd, mappings->text.items + mappings->text.len, READ_SIZE));
        if (got < 0)
            return fail_errno(err, "reading the program's mappings");
    }
    char *line = mappings->text.items, *end = line + mappings->text.len;
    for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1) {
        *newline = '\0';
        VEC_PUSH(&mappings->list, parse_line(line));
    }
    return true;
}

const struct mapping *mappings_find(const struct mappings *mappings, remote_addr address)
{
    size_t low = 0, high = mappings->list.len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct mapping *mapping = &mappings->list.items[middle];
        if (address < mapping->start)
            high = middle;
        else if (address >= mapping->end)
            low = middle + 1;
        else
            return mapping;
    }
    return NULL;
}

void mappings_free(struct mappings *mappings)
{
    VEC_FREE(&mappings->text);
    VEC_FREE(&mappings->list);
}
