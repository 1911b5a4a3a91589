#include "daemon/patch/code_pages.h"

#include "daemon/patch/outline.h"

struct code_page {
    remote_addr address;
    bool touched[2];
    uint8_t wanted[RF_PAGE];
    uint8_t actual[2][RF_PAGE];
};

void code_pages_free(struct code_pages *pages)
{
    VEC_EACH(page, &pages->pages)
        free(*page);
    VEC_FREE(&pages->pages);
    map_free(&pages->by_address);
}

static void read_original(struct code_page *page, const struct loaded *loaded)
{
    const struct image_segment *segment;
    for (unsigned i = 0; (segment = image_segment(loaded->module->image, i)); i++) {
        remote_addr base = loaded->bias + segment->address;
        remote_addr from = MAX(base, page->address),
                    to = MIN(base + segment->file_size, page->address + RF_PAGE);
        if (from < to)
            memcpy(page->wanted + (from - page->address), segment->bytes + (from - base),
                   to - from);
    }
    memcpy(page->actual[CODE_OF_RUNNER], page->wanted, RF_PAGE);
    memcpy(page->actual[CODE_OF_TEMPLATE], page->wanted, RF_PAGE);
}

static struct code_page *page_at(struct code_pages *pages, const struct loaded *loaded,
                                 remote_addr address)
{
    uint64_t *slot = map_slot(&pages->by_address, address);
    if (!*slot) {
        struct code_page *page = must_alloc(1, sizeof *page);
        page->address = address;
        read_original(page, loaded);
        VEC_PUSH(&pages->pages, page);
        *slot = pages->pages.len;
    }
    return pages->pages.items[*slot - 1];
}

void code_pages_write(struct code_pages *pages, const struct loaded *loaded, remote_addr to,
                      const void *from, size_t len)
{
    for (size_t done = 0; done < len;) {
        size_t offset = (to + done) % RF_PAGE, part = MIN(len - done, RF_PAGE - offset);
        struct code_page *page = page_at(pages, loaded, to + done - offset);
        memcpy(page->wanted + offset, (const uint8_t *)from + done, part);
        page->touched[CODE_OF_RUNNER] = page->touched[CODE_OF_TEMPLATE] = true;
        done += part;
    }
}

void code_pages_restore(struct code_pages *pages, const struct loaded *loaded, remote_addr start,
                        size_t len)
{
    size_t available = 0;
    const uint8_t *code = outline_code_at(loaded->module->image, start - loaded->bias, &available);
    code_pages_write(pages, loaded, start, code, MIN(len, available));
}

void code_pages_drop(struct code_pages *pages, remote_addr start, remote_addr end)
{
    size_t kept = 0;
    map_clear(&pages->by_address);
    VEC_EACH(page, &pages->pages) {
        if ((*page)->address < end && (*page)->address + RF_PAGE > start) {
            free(*page);
            continue;
        }
        pages->pages.items[kept++] = *page;
        *map_slot(&pages->by_address, (*page)->address) = kept;
    }
    pages->pages.len = kept;
}

static bool flush_page(struct code_page *page, uint8_t *actual, const struct code_writer *writer,
                       struct error *err)
{
    if (memcmp(page->wanted, actual, RF_PAGE) == 0)
        return true;
    size_t low = 0, high = RF_PAGE;
    while (memcmp(page->wanted + low, actual + low, 8) == 0)
        low += 8;
    while (memcmp(page->wanted + high - 8, actual + high - 8, 8) == 0)
        high -= 8;
    /* Exactly: what lies beside the code in its last page is not known here. */
    while (page->wanted[low] == actual[low])
        low++;
    while (page->wanted[high - 1] == actual[high - 1])
        high--;
    memcpy(actual + low, page->wanted + low, high - low);
    return writer->write(writer->context, page->address + low, actual + low, high - low, err);
}

bool code_pages_flush(struct code_pages *pages, enum code_copy copy,
                      const struct code_writer *writer, struct error *err)
{
    VEC_EACH(page, &pages->pages) {
        if ((*page)->touched[copy] && !flush_page(*page, (*page)->actual[copy], writer, err))
            return false;
        (*page)->touched[copy] = false;
    }
    return true;
}

void code_pages_note_copied(struct code_pages *pages, enum code_copy to)
{
    VEC_EACH(page, &pages->pages) {
        memcpy((*page)->actual[to], (*page)->actual[!to], RF_PAGE);
        (*page)->touched[to] = (*page)->touched[!to];
    }
}
