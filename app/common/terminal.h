/* Standard output and error, shared between this command and a guest that may try to pass for it. */
#ifndef COMMON_TERMINAL_H
#define COMMON_TERMINAL_H

#include <isolet.h>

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

#endif
