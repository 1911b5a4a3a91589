/* Who is at work on a corpus. A claim is a lock on a byte of the file that SQLite never locks, so
 * it needs no other file and no heartbeat, and ends with its process, however that ends.
 *
 * Closing any descriptor of a file drops the process's POSIX locks on it (see fcntl(2)), so no
 * thread may be using the corpus while a claim is ended or looked for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Any number of daemons hold this one. Every other is the job of that number, and has one holder.
 */
#define CLAIM_DAEMON 0

/* A descriptor, whose closing ends the claim; or -1, with errno EAGAIN if another holds it. */
int claim_take(const char *corpus_path, uint32_t number);
bool claim_is_taken(const char *corpus_path, uint32_t number);
