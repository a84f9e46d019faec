/* Bytes that are altered on purpose, and then given a good checksum. */
#ifndef ISOLET_TESTS_FORGERY_H
#define ISOLET_TESTS_FORGERY_H

#include "runs.h"
#include "script.h"

/* Follows one of: put AT `BYTES`, insert AT `BYTES`, cut AT SIZE, flip AT BITS, and number AT VALUE, which
 * replaces a LEB128 number. AT wraps round. Any other command does nothing. */
void forge_bytes(struct buffer *bytes, const struct command *command);

/* Edits saved state. In the script, the commands journal, pause, pages and files choose the part that the
 * next edits are for, as it is before compression; and body chooses all that follows the header. */
isolet_buffer forge_saved(isolet_engine *engine, isolet_bytes saved, isolet_bytes edits);

/* Loads saved state under small limits, resumes it, runs `next` as a turn, and saves it again.
 * Returns the first failure, and fails the test unless that blames the bytes. */
isolet_status use_saved(isolet_engine *engine, isolet_bytes saved, isolet_run_options next);

#endif
