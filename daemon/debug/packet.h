/* The bytes of gdb's remote protocol: finding packets in a stream, taking requests apart, and
 * framing replies. Any bytes at all may come in. No system calls. */
#pragma once

#include <stdint.h>

#include "schedules/base/memory.h"

#define PACKET_MAX_SIZE 0x10000 /* between `$` and `#` */
#define PACKET_MAX_NAME 64

enum packet_event {
    PACKET_NONE,
    PACKET_WHOLE,     /* the reader holds it until the next byte is fed */
    PACKET_DAMAGED,   /* by its checksum or its length */
    PACKET_INTERRUPT, /* Ctrl-C */
    PACKET_RESEND,
};

/* All zero is ready. */
struct packet_reader {
    enum { READER_BETWEEN, READER_BODY, READER_SUM_HIGH, READER_SUM_LOW } stage;
    bool is_damaged;
    uint8_t sum;
    size_t len;
    char body[PACKET_MAX_SIZE];
};

enum packet_event packet_feed(struct packet_reader *reader, uint8_t byte);

enum request_kind {
    REQUEST_UNKNOWN,
    REQUEST_MALFORMED,
    REQUEST_SUPPORTED,
    REQUEST_NO_ACKS,
    REQUEST_EXTENDED,
    REQUEST_ATTACHED,
    REQUEST_WHY_STOPPED,
    REQUEST_CURRENT_THREAD,
    REQUEST_SELECT_THREAD, /* thread */
    REQUEST_SELECT_RESUMED,
    REQUEST_IS_ALIVE, /* thread */
    REQUEST_READ_REGISTERS,
    REQUEST_WRITE_REGISTER, /* number, data */
    REQUEST_READ_MEMORY,    /* address, length */
    REQUEST_WRITE_MEMORY,   /* address, data */
    REQUEST_READ_OBJECT,    /* object, annex; address is the offset; length */
    REQUEST_TLS_ADDRESS,    /* thread; address is the offset; number names the module */
    REQUEST_INSERT,         /* number is an enum packet_point; address, length */
    REQUEST_REMOVE,
    REQUEST_RESUME_ACTIONS,
    REQUEST_RESUME,  /* resume */
    REQUEST_MONITOR, /* data */
    REQUEST_RUN,     /* number: how many arguments it gives */
    REQUEST_KILL,
    REQUEST_KILL_SILENTLY,
    REQUEST_DETACH,
};

enum packet_point {
    POINT_BREAK,
    POINT_HARDWARE_BREAK,
    POINT_WRITE,
    POINT_READ,
    POINT_ACCESS,
    POINT_COUNT
};

/* What a list of vCont actions comes to. A thread of 0 is any, or all. */
struct packet_resume {
    bool steps;
    bool is_alone;   /* no other thread is to run */
    uint64_t thread; /* the one that steps, or else the first that is named */
    uint64_t range_start, range_end;
};

struct request {
    enum request_kind kind;
    uint64_t thread, number, address, length;
    struct packet_resume resume;
    char object[PACKET_MAX_NAME], annex[PACKET_MAX_NAME];
    size_t data_len;
    uint8_t data[PACKET_MAX_SIZE + 1]; /* decoded; a NUL follows */
};

/* `len` is at most PACKET_MAX_SIZE. */
void packet_parse(const char *body, size_t len, struct request *request);

typedef VEC(char) packet_text; /* not a string */

void packet_put(packet_text *text, const void *bytes, size_t len);
PRINTF_LIKE(2) void packet_put_format(packet_text *text, const char *format, ...);
void packet_put_hex(packet_text *text, const void *bytes, size_t len);
/* Appends the packet that carries `body`, with whatever must be escaped escaped. */
void packet_frame(packet_text *out, const char *body, size_t len);
