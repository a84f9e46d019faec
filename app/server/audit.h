/* The audit log: one line of JSON for each request. A line is built in a buffer by whoever has the request.
 * Without --audit that buffer is NULL, and nothing is done with it. */
#pragma once

#include "server/request.h"

/* Opens the file, again if it was open. Returns false after a problem. */
bool audit_open(void);

/* `route` is its pattern, or NULL. */
struct evbuffer *audit_begin(const struct request *request, const char *route);

/* Adds a string, unless it is empty. */
void audit_put(struct evbuffer *line, const char *name, isolet_bytes text);
void audit_put_seconds(struct evbuffer *line, const char *name, double seconds);
void audit_put_flag(struct evbuffer *line, const char *name, bool is_set);

/* The same as audit_put, but only with --audit-content. */
void audit_put_content(struct evbuffer *line, const char *name, isolet_bytes text);
void audit_put_calls(struct evbuffer *line, const isolet_result *result);

/* Writes the line and frees it. This and the next are only for the loop's thread. */
void audit_end(struct evbuffer *line, enum status status, double seconds);

/* The lines that could not be written. */
uint64_t audit_losses(void);
