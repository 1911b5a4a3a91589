#include "daemon/patch/code_pages.h"

#include "daemon/patch/outline.h"

struct code_page {
    remote_addr address;
    uint32_t index;
    bool is_touched;
    uint64_t version;
    /* Only these bytes have ever changed. What lies beside the code in its last page is not known.
     */
    size_t low, high;
    uint8_t wanted[RF_PAGE], published[RF_PAGE];
};

void code_pages_free(struct code_pages *pages)
{
    VEC_EACH(page, &pages->pages)
        free(*page);
    VEC_FREE(&pages->pages);
    VEC_FREE(&pages->touched);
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
    memcpy(page->published, page->wanted, RF_PAGE);
}

static struct code_page *page_at(struct code_pages *pages, const struct loaded *loaded,
                                 remote_addr address)
{
    uint64_t *slot = map_slot(&pages->by_address, address);
    if (!*slot) {
        struct code_page *page = must_alloc(1, sizeof *page);
        page->address = address;
        page->index = (uint32_t)pages->pages.len;
        page->low = RF_PAGE;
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
        page->low = MIN(page->low, offset);
        page->high = MAX(page->high, offset + part);
        if (!page->is_touched)
            VEC_PUSH(&pages->touched, page);
        page->is_touched = true;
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

/* Patches are often undone and done again, which changes nothing. */
static void publish(struct code_pages *pages)
{
    for (; pages->touched.len > 0; pages->touched.len--) {
        struct code_page *page = pages->touched.items[pages->touched.len - 1];
        size_t len = page->high - page->low;
        page->is_touched = false;
        if (memcmp(page->wanted + page->low, page->published + page->low, len) != 0) {
            memcpy(page->published + page->low, page->wanted + page->low, len);
            pages->recent[pages->version % CODE_PAGES_RECENT] = page->index;
            page->version = ++pages->version;
        }
    }
}

bool code_pages_flush(struct code_pages *pages, struct code_view *view,
                      const struct code_writer *writer, struct error *err)
{
    publish(pages);
    if (view->version == pages->version)
        return true;
    while (view->versions.len < pages->pages.len)
        VEC_PUSH(&view->versions, 0);
    uint64_t missed = pages->version - view->version;
    bool is_recent = view->version && view->has_all && missed <= CODE_PAGES_RECENT;
    view->has_all = true;
    for (size_t n = 0; n < (is_recent ? missed : pages->pages.len); n++) {
        size_t i = is_recent ? pages->recent[(view->version + n) % CODE_PAGES_RECENT] : n;
        const struct code_page *page = pages->pages.items[i];
        if (view->versions.items[i] == page->version)
            continue;
        if (!writer->has_page(writer->context, page->address)) {
            view->has_all = false;
            continue;
        }
        if (!writer->write(writer->context, page->address + page->low, page->published + page->low,
                           page->high - page->low, err))
            return view->has_all = false;
        view->versions.items[i] = page->version;
    }
    view->version = pages->version;
    return true;
}

void code_view_forget(struct code_view *view, const struct code_pages *pages, remote_addr start,
                      remote_addr end)
{
    view->version = 0;
    for (size_t i = 0; i < view->versions.len; i++)
        if (pages->pages.items[i]->address + RF_PAGE > start &&
            pages->pages.items[i]->address < end)
            view->versions.items[i] = 0;
}
