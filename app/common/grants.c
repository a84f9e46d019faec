/* Turns the words of --mount, --allow and their kin into the library's mounts and network. */
#include "common/grants.h"

#include "common/support.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define HEADER_FILE_MAX (64 << 10)

/* Each word is NAME=PATH. */
static bool open_mounts(struct grants *grants)
{
    size_t count = grants->writable.count + grants->read_only.count;
    if (count == 0)
        return true;
    isolet_mount *list = allocate_zeroed(count, sizeof *list);
    for (size_t i = 0; i < count; i++) {
        bool read_only = i >= grants->writable.count;
        const char *word =
            read_only ? grants->read_only.items[i - grants->writable.count] : grants->writable.items[i];
        size_t length = strcspn(word, "=");
        list[i] = (isolet_mount){sizeof *list, must(strndup(word, length)), word + length + 1, read_only};
    }
    bool done =
        isolet_mounts_new(list, count, &grants->mounts) == ISOLET_OK || problem("%s", isolet_last_error());
    for (size_t i = 0; i < count; i++)
        free((char *)list[i].name);
    free(list);
    return done;
}

/* The word is "PREFIX NAME: VALUE", where @FILE stands for a file's text. No message repeats it, since it
 * holds a secret. The header lends from `text`. */
static bool read_header(const char *word, struct evbuffer *text, isolet_header *header)
{
    size_t prefix = strcspn(word, " ");
    size_t name = prefix + strspn(word + prefix, " ");
    size_t colon = name + strcspn(word + name, ":");
    if (!word[colon])
        return problem("--header needs 'PREFIX NAME: VALUE', or 'PREFIX NAME: @FILE'");
    size_t value = colon + 1 + strspn(word + colon + 1, " ");
    bool is_file = word[value] == '@';
    evbuffer_add(text, word, is_file ? value : strlen(word));
    if (is_file && !read_file(word + value + 1, HEADER_FILE_MAX, text))
        return false;
    evbuffer_add(text, "", 1);
    char *copy = (char *)evbuffer_pullup(text, -1);
    for (size_t end = strlen(copy); end > value && isspace((unsigned char)copy[end - 1]);)
        copy[--end] = '\0';
    copy[prefix] = copy[colon] = '\0';
    *header = (isolet_header){copy, copy + name, without_byte_order_mark(isolet_text(copy + value)).data};
    return true;
}

bool grants_name_network(const struct grants *grants)
{
    return grants->allow.count || grants->methods.count || grants->headers.count || grants->is_early ||
           grants->timeout || grants->ca_file;
}

static bool open_network(struct grants *grants)
{
    if (!grants->allow.count)
        return !grants_name_network(grants) || problem("the options for requests need --allow URL");
    size_t count = grants->headers.count;
    isolet_header *headers = allocate_zeroed(count, sizeof *headers);
    struct evbuffer **texts = (struct evbuffer **)allocate_zeroed(count, sizeof(struct evbuffer *));
    isolet_network_options options = ISOLET_NETWORK_OPTIONS_INIT;
    options.allow = grants->allow.items;
    options.allow_count = grants->allow.count;
    options.methods = grants->methods.items;
    options.method_count = grants->methods.count;
    options.headers = headers;
    options.header_count = count;
    options.early = grants->is_early;
    options.timeout = grants->timeout ?: options.timeout;
    options.ca_file = grants->ca_file;
    bool done = true;
    for (size_t i = 0; i < count; i++) {
        texts[i] = evbuffer_new();
        done = done && read_header(grants->headers.items[i], texts[i], &headers[i]);
    }
    done = done && (isolet_network_new(&options, &grants->network) == ISOLET_OK ||
                    problem("%s", isolet_last_error()));
    for (size_t i = 0; i < count; i++)
        evbuffer_free(texts[i]);
    free((void *)texts);
    free(headers);
    return done;
}

bool grants_open(struct grants *grants)
{
    return open_mounts(grants) && open_network(grants);
}

void grants_close(struct grants *grants)
{
    struct words *lists[] = {&grants->writable, &grants->read_only, &grants->allow, &grants->methods,
                             &grants->headers};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        free((void *)lists[i]->items);
    isolet_mounts_free(grants->mounts);
    isolet_network_free(grants->network);
}
