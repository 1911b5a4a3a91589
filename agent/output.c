#include "agent/output.h"

#include "agent/run.h"

#define TRACED_BYTES 128

/* What was written before the snapshot, where a run that goes round the ring would lose it. */
static KEPT uint64_t bytes_at_snapshot[2];
static KEPT uint8_t tail_at_snapshot[2][RF_OUTPUT_TAIL];

bool output_write(int stream, uint64_t address, uint64_t len)
{
    uint64_t size = shared.setting.output_size;
    uint8_t *ring = BULK->output[stream];
    uint64_t skipped = len - MIN(len, size), written = shared.output_bytes[stream];
    if (size > RF_OUTPUT_TAIL && written + len > size)
        run_refuse(RF_TOO_MUCH_OUTPUT, 0);
    for (uint64_t done = skipped; done < len;) {
        uint64_t at = (written + done) % size, part = MIN(len - done, size - at);
        if (!sys_copy(ring + at, (const void *)(address + done), part))
            return false;
        done += part;
    }
    shared.output_bytes[stream] = written + len;
    if (shared.debug.tells_output)
        sys_ask(RF_ASK_OUTPUT, address, len, 0);
    run_trace(mix_bytes(len, (const void *)(address + skipped), MIN(len, TRACED_BYTES)));
    return true;
}

void output_note_snapshot(void)
{
    for (int stream = 0; stream < 2; stream++) {
        bytes_at_snapshot[stream] = shared.output_bytes[stream];
        memcpy(tail_at_snapshot[stream], BULK->output[stream],
               MIN(bytes_at_snapshot[stream], RF_OUTPUT_TAIL));
    }
}

void output_rewind(void)
{
    for (int stream = 0; stream < 2; stream++) {
        if (shared.output_bytes[stream] > shared.setting.output_size)
            memcpy(BULK->output[stream], tail_at_snapshot[stream],
                   MIN(bytes_at_snapshot[stream], RF_OUTPUT_TAIL));
        shared.output_bytes[stream] = bytes_at_snapshot[stream];
    }
}
