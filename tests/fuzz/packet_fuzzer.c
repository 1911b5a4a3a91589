/* Any bytes from a debugger: as a stream, as the body of one packet, since few would get past a
 * checksum, and as a reply to be framed. */
#include <assert.h>

#include "daemon/debug/packet.h"

static struct packet_reader reader;
static struct request request;

static void check_parse(const char *bytes, size_t len)
{
    /* A copy of the exact size, so that a read past its end is caught. */
    AUTO_FREE char *body = must_alloc(len, 1);
    memcpy(body, bytes, len);
    packet_parse(body, len, &request);
    assert(request.data_len <= len && request.data[request.data_len] == 0);
    assert(memchr(request.object, 0, sizeof request.object));
    assert(memchr(request.annex, 0, sizeof request.annex));
}

static void check_stream(const uint8_t *bytes, size_t len)
{
    reader.stage = READER_BETWEEN;
    for (size_t i = 0; i < len; i++)
        if (packet_feed(&reader, bytes[i]) == PACKET_WHOLE)
            check_parse(reader.body, reader.len);
}

/* Whatever it carries, a frame is one packet that ends with its last byte. */
static void check_frame(const char *bytes, size_t len)
{
    AUTO_VEC packet_text frame = { 0 };
    packet_frame(&frame, bytes, len);
    reader.stage = READER_BETWEEN;
    for (size_t i = 0; i < frame.len; i++)
        assert(packet_feed(&reader, frame.items[i]) ==
               (i + 1 == frame.len ? PACKET_WHOLE : PACKET_NONE));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    check_stream(bytes, len);
    check_parse((const char *)bytes, MIN(len, PACKET_MAX_SIZE));
    check_frame((const char *)bytes, MIN(len, PACKET_MAX_SIZE / 2));
    return 0;
}
