/* What each tenant has used, beside its quotas. These are only for the loop's thread, unless it says
 * otherwise. A status other than STATUS_OK comes with a problem() that names the quota. */
#pragma once

#include "server/reply.h"
#include "server/tenant.h"

/* Counts one request. */
enum status quota_take_request(struct tenant *tenant);

enum status quota_check_running(const struct tenant *tenant);
enum status quota_check_memory(const struct tenant *tenant);
enum status quota_check_stored(const struct tenant *tenant);
enum status quota_check_cpu(struct tenant *tenant);

/* Counts one more session or waiting run. Any thread may call it. */
enum status quota_take_session(struct tenant *tenant, const struct policy *policy);

/* The seconds until the next period begins. */
uint64_t quota_period_left(const struct tenant *tenant);

/* When the present period began, in seconds since 1970. */
uint64_t quota_period(struct tenant *tenant);

/* With a database, these are of every replica and every earlier start. */
struct totals quota_totals(const struct tenant *tenant);

struct totals totals_minus(struct totals all, struct totals part);

/* Appends the tenant's object of GET /v1/usage. */
void quota_put_usage(struct evbuffer *out, struct tenant *tenant);
