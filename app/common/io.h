/* The program's input and output, its messages and its exit codes. */
#pragma once

#include "wire/read.h"

#include <event2/buffer.h>

/* Joins the buffer's pieces, and lends them until it changes. */
isolet_bytes bytes_of(struct evbuffer *buffer);
void put_text(struct evbuffer *buffer, const char *text);

/* ---- Whole files ---- */

/* Appends all that can be read from `fd`. More than `most` bytes is a problem, with errno EFBIG.
 * `name` is for messages. */
bool read_all(int fd, const char *name, uint64_t most, struct evbuffer *into);
bool read_file(const char *path, uint64_t most, struct evbuffer *into);

/* Reads a file for json_parse_value. */
yyjson_doc *json_parse_file(const char *path, uint64_t most);

/* Sets errno on failure. */
bool write_all(int fd, isolet_bytes bytes);

/* ---- The terminal ---- */

/* Writes "isolet: " and one line to stderr, with control characters escaped. Any thread may call it. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Writes a guest's text. On stderr, and on a stdout that is a terminal or the same file, control characters
 * are escaped and a line that starts as ours do is quoted. Any other stdout gets the bytes as they are. */
void terminal_write_guest(isolet_stream stream, isolet_bytes text);

/* Writes what was held back of the guest's text. */
void terminal_flush_guest(void);

/* Writes text of our own, from the start of a line. */
void terminal_write_own(isolet_stream stream, isolet_bytes text);

/* The errno of the first write to stdout that failed, or 0. */
int terminal_error(void);

/* ---- Exit codes ---- */

enum exit_code {
    EXIT_DONE = 0,
    EXIT_FAILED = 1, /* the program failed */
    EXIT_USAGE = 2,  /* an argument, or a file that it names, is wrong */
    EXIT_LIMIT = 124,
    EXIT_HOST = 125,   /* this machine failed, not the program */
    EXIT_SIGNAL = 128, /* plus the signal's number */
};

/* Reports the library's latest failure, after `subject` if there is one, and returns its exit code. */
int exit_for_status(isolet_status status, const char *subject);

/* The same for the latest problem(). */
int exit_for_failure(isolet_status status);

/* Reports the latest problem() and returns EXIT_USAGE. */
int exit_for_problem(void);
