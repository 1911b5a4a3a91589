#include "daemon/report/markup.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>

#include "daemon/report/text.h"

/* clang-format off */
static const char shared_style[] =
    ":root{color-scheme:light dark;--page:#fff;--panel:#f6f7f9;--line:#d8dce2;--text:#1c2128;"
    "--faint:#5b6570;--accent:#0b62d6;--bad:#c4232e;--warn:#8f5f00;--good:#19753a;"
    "--mono:ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace}\n"
    "@media (prefers-color-scheme:dark){:root{--page:#0f1318;--panel:#181d25;--line:#323a45;"
    "--text:#e3e8ee;--faint:#95a0ac;--accent:#62a8ff;--bad:#ff7b78;--warn:#e3b341;"
    "--good:#56d07a}}\n"
    "*{box-sizing:border-box}\n"
    "body{margin:0;background:var(--page);color:var(--text);"
    "font:15px/1.5 system-ui,'Segoe UI',Roboto,'Liberation Sans',sans-serif}\n"
    "main{max-width:1160px;margin:0 auto;padding:28px clamp(12px,3vw,32px) 64px;"
    "overflow-wrap:anywhere}\n"
    "h1{font-size:1.55rem;line-height:1.25;margin:.3em 0}\n"
    "h2{font-size:1.1rem;margin:2em 0 .6em}\n"
    "a{color:var(--accent);text-decoration:none}a:hover{text-decoration:underline}\n"
    "code,pre,.mono{font:13px/1.5 var(--mono)}\n"
    "pre{margin:0;overflow-x:auto}\n"
    "table{border-collapse:collapse;width:100%}\n"
    "th,td{text-align:left;vertical-align:top;padding:6px 10px;border-bottom:1px solid var(--line)}\n"
    "th{color:var(--faint);font-size:13px;font-weight:600;white-space:nowrap}\n"
    "summary{cursor:pointer}\n"
    "svg text{fill:var(--faint);font-size:12px}\n"
    ".panel{background:var(--panel);border:1px solid var(--line);border-radius:8px;"
    "padding:10px 14px}\n"
    ".scroll{overflow-x:auto}\n"
    ".number{text-align:right;font-variant-numeric:tabular-nums;white-space:nowrap}\n"
    ".faint{color:var(--faint)}.bad{color:var(--bad)}.warn{color:var(--warn)}"
    ".good{color:var(--good)}\n"
    ".badge{display:inline-block;padding:0 9px;border:1px solid;border-radius:1em;font-size:13px;"
    "font-weight:600;white-space:nowrap}\n";
/* clang-format on */

static void put_text(FILE *out, const char *text)
{
    static const char *const entities[] = { "&amp;", "&lt;", "&gt;", "&quot;", "&#39;" };
    static const char special[] = "&<>\"'";
    AUTO_FREE char *escaped = text_escape(text);
    for (const char *rest = escaped; *rest;) {
        size_t plain = strcspn(rest, special);
        fwrite(rest, 1, plain, out);
        rest += plain;
        if (*rest)
            fputs(entities[strchr(special, *rest++) - special], out);
    }
}

/* `spec` is one conversion, from its percent sign to its `letter`. */
static void put_argument(FILE *out, const char *spec, char letter, va_list *args)
{
    assert(!strchr(spec, '*') && (letter != 's' || strlen(spec) == 2));
    if (letter == '%')
        fputc('%', out);
    else if (letter == 's')
        put_text(out, va_arg(*args, const char *) ?: "");
    else if (letter == 'f' || letter == 'g')
        /* NOLINTNEXTLINE(bugprone-branch-clone): the check does not see the types */
        fprintf(out, spec, va_arg(*args, double));
    else if (strpbrk(spec, "lz"))
        fprintf(out, spec, va_arg(*args, uint64_t));
    else
        fprintf(out, spec, va_arg(*args, unsigned));
}

void markup_put(FILE *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    for (const char *percent; (percent = strchr(format, '%'));) {
        fwrite(format, 1, percent - format, out);
        format = percent + 2 + strcspn(percent + 1, "%sfgdux");
        char spec[16];
        snprintf(spec, sizeof spec, "%.*s", (int)(format - percent), percent);
        put_argument(out, spec, format[-1], &args);
    }
    fputs(format, out);
    va_end(args);
}

void markup_lines(FILE *out, const char *text)
{
    while (*text) {
        size_t len = strcspn(text, "\n");
        AUTO_FREE char *line = text_from_line(text, len);
        put_text(out, line);
        text += len;
        if (*text)
            fputc(*text++, out);
    }
}

void markup_page_begin(FILE *out, const struct markup_page *page)
{
    /* Nothing in the page was written by someone who could know this. */
    uint64_t nonce = page->script ? (uint64_t)arc4random() << 32 | arc4random() : 0;
    fputs("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "base-uri 'none'; form-action 'none'; style-src 'unsafe-inline'",
          out);
    if (page->script)
        fprintf(out, "; script-src 'nonce-%016" PRIx64 "'", nonce);
    markup_put(out,
               "\">\n<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
               "<title>%s</title>\n",
               page->title);
    fprintf(out, "<style>\n%s%s</style>\n", shared_style, page->style ?: "");
    if (page->script)
        fprintf(out, "<script type=\"module\" nonce=\"%016" PRIx64 "\">\n%s</script>\n", nonce,
                page->script);
    fputs("</head><body><main>\n", out);
}

void markup_page_end(FILE *out)
{
    fputs("</main></body></html>\n", out);
}
