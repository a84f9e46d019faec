/* What all of the C tests share. */
#ifndef ISOLET_TESTS_CHECKS_H
#define ISOLET_TESTS_CHECKS_H

#include "base/base.h"

#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>

/* cmocka has a macro of this name too. */
#undef fail
#include <cmocka.h>

#define assert_ok(call) assert_int_equal(call, 0)

/* For a call of the library, whose message is then shown. */
#define assert_works(call) assert_status(call, ISOLET_OK, "")
#define assert_status(call, expected, words)                                                                 \
    do {                                                                                                     \
        isolet_status got_ = (call);                                                                         \
        if (got_ != (expected) || !strstr(isolet_last_error(), words))                                       \
            fail_msg("%s gave %d: %s", #call, got_, isolet_last_error());                                    \
    } while (0)

#define assert_bytes(bytes, text) assert_about_(bytes, bytes_equal(got_, isolet_text(text)), text)
#define assert_holds(bytes, part) assert_about_(bytes, bytes_hold(got_, part), part)
#define assert_about_(bytes, condition, text)                                                                \
    do {                                                                                                     \
        isolet_bytes got_ = (bytes);                                                                         \
        if (!(condition))                                                                                    \
            fail_msg("wanted '%s', got '%.*s'", text, (int)got_.size, got_.data);                            \
    } while (0)

/* Frees the buffer too. */
void assert_text(struct buffer *text, const char *expected);

bool bytes_hold(isolet_bytes bytes, const char *part);

/* Lent until the next call. */
char *path_in(const char *folder, const char *name);
void file_read(const char *path, struct buffer *out);
void file_write(const char *path, isolet_bytes bytes);

/* The same numbers on every machine. */
uint32_t random_below(uint64_t *state, uint32_t bound);

/* A new folder of the host's, and its removal with all that it holds. */
char *scratch_new(void);
void scratch_free(char *path);

#endif
