/* The text of an isolated run's reply: the result JSON, or an exception's message. */
#ifndef ISOLET_PROGRAM_REPLY_H
#define ISOLET_PROGRAM_REPLY_H

#include "program/table.h"

/* Replaces the contents of `out` with the message of `code`, which for some codes ends in `detail`. */
void reply_write_message(struct buffer *out, isolet_isolated_code code, isolet_bytes detail);

struct conclusion {
    int64_t exit_code;
    isolet_bytes out, err; /* any bytes */
    isolet_bytes error;    /* likewise; NULL data for none */
    const struct table *files;
};

/* Fills `out` with the result, or with the message of the code that it returns if the files break a rule. */
isolet_isolated_code reply_write_result(struct buffer *out, const struct conclusion *conclusion);

#endif
