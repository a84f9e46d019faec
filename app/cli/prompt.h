/* Lines from stdin: with prompts, editing and history at a terminal, and plain from anything else. */
#ifndef CLI_PROMPT_H
#define CLI_PROMPT_H

#include <event2/buffer.h>

enum prompt_outcome { PROMPT_LINE, PROMPT_INTERRUPTED, PROMPT_END };

/* Appends a line to `into`, without its end. */
enum prompt_outcome prompt_read(const char *prompt, struct evbuffer *into);

#endif
