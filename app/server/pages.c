/* The files that are built into the service, and its description of itself. */
#include "server/pages.h"

#include "common/support.h"
#include "server/config.h"
#include "server/state.h"

#include <inttypes.h>
#include <math.h>

/* ---- Files ---- */

EMBED(asset_page, "index.html");
EMBED(asset_script, "playground.js");
EMBED(asset_style, "playground.css");
EMBED(asset_openapi, "openapi.json");

/* The frames that show a guest's HTML are under this policy too. The editor adds styles of its own. */
#define PAGE_HEADERS                                                                                         \
    "Content-Type: text/html; charset=utf-8\r\nX-DNS-Prefetch-Control: off\r\n"                              \
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "     \
    "img-src data:; connect-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'\r\n"

static struct page {
    const char *path, *headers, *text;
    struct reply *reply; /* made when it is first asked for */
} pages[] = {
    {"/", PAGE_HEADERS, asset_page, NULL},
    {"/playground.js", "Content-Type: text/javascript; charset=utf-8\r\n", asset_script, NULL},
    {"/playground.css", "Content-Type: text/css; charset=utf-8\r\n", asset_style, NULL},
    {"/openapi.json", JSON_HEADERS, asset_openapi, NULL},
};

void page_send(struct exchange *exchange, const char *path)
{
    struct page *page = pages;
    while (strcmp(page->path, path) != 0)
        page++;
    if (!page->reply) {
        page->reply = reply_new();
        put_text(reply_text(page->reply), page->text);
        reply_seal(page->reply);
    }
    http_reply(exchange, STATUS_OK, page->headers, reply_share(page->reply));
}

/* ---- The offer ---- */

/* All that was declared of it, but not its command. */
static void put_tool(struct evbuffer *out, yyjson_val *tool)
{
    const char *separator = "{";
    yyjson_obj_iter members = yyjson_obj_iter_with(tool);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&members));) {
        if (yyjson_equals_str(key, "command"))
            continue;
        evbuffer_add_printf(out, "%s\"%s\":", separator, yyjson_get_str(key));
        json_put_parsed(sink_for(out), yyjson_obj_iter_get_val(key));
        separator = ",";
    }
    put_text(out, "}");
}

void page_put_commands(struct evbuffer *out, const struct policy *policy)
{
    const struct toolset *set = policy->settings.tools;
    yyjson_arr_iter tools = yyjson_arr_iter_with(set ? yyjson_doc_get_root(set->document) : NULL);
    put_text(out, "[");
    for (yyjson_val *tool; (tool = yyjson_arr_iter_next(&tools));) {
        put_text(out, tools.idx > 1 ? "," : "");
        put_tool(out, tool);
    }
    put_text(out, "]");
}

void page_put_offer(struct evbuffer *out, const struct policy *policy)
{
    const struct settings *settings = &policy->settings;
    const isolet_limits highest = highest_limits();
    put_text(out, "{\"image\":");
    json_put_string(sink_for(out), isolet_text(image_name_of(policy_image(policy, NULL)).text));
    for (size_t i = 0; i < settings->images.count; i++) {
        put_text(out, i ? "," : ",\"images\":[");
        json_put_string(sink_for(out), isolet_text(image_name_of(settings->images.items[i]).text));
    }
    put_text(out, "],\"tools\":");
    page_put_commands(out, policy);
    put_text(out, ",\"limits\":");
    limits_put_lowered(sink_for(out), &settings->limits, &highest);
    evbuffer_add_printf(out, ",\"network\":%s,\"max_body\":%" PRIu64,
                        settings->grants.network ? "true" : "false", config.body_max);
    evbuffer_add_printf(out, isinf(config.idle) ? ",\"idle\":null}\n" : ",\"idle\":%.15g}\n", config.idle);
}
