/* Untrusted text made fit for an error: short, on one line, and in printable ASCII. */
#pragma once

struct excerpt {
    char text[160];
};

struct excerpt excerpt_of(const char *bytes);
