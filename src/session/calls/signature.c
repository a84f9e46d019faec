/* Reads a signature in Python's syntax into a tree, and checks a call's JSON against that. The signature may
 * come from a caller of the service, so its size and depth are bounded. */
#include "session/calls/signature.h"

#include "base/json.h"
#include "os/lacking.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define SHOWN(bytes) (int)size_min((bytes).size, 100), (bytes).data

enum { NODES_MAX = 4096, DEPTH_MAX = 32 };

/* What a value is. A type takes a set of these. */
enum {
    NONE = 1 << 0,
    BOOL = 1 << 1,
    INT = 1 << 2,
    FLOAT = 1 << 3,
    STR = 1 << 4,
    BYTES = 1 << 5,
    LIST = 1 << 6,
    TUPLE = 1 << 7,
    SET = 1 << 8,
    DICT = 1 << 9,
    DECIMAL = 1 << 10,
    DATE = 1 << 11,
    TIME = 1 << 12,
    DATETIME = 1 << 13,
    TIMEDELTA = 1 << 14,
    OTHER = 1 << 15,
    ANY = 0xffff,
};

/* What a node's children are. */
enum shape {
    PLAIN,     /* none; or for a collection its item's type, and for a dict its key's and its value's */
    PLACES,    /* the type of each item */
    CHOICES,   /* types, of which one must fit */
    FIELDS,    /* named types */
    CONSTANT,  /* none: `text` is a literal */
    OMISSIBLE, /* one type */
};

enum role { EITHER, BY_PLACE, BY_NAME, MORE_BY_PLACE, MORE_BY_NAME };

struct node {
    enum shape shape;
    unsigned kinds;
    isolet_bytes text, name; /* the second of a field or a parameter */
    enum role role;
    bool is_optional, takes_none; /* the second of a parameter whose default is None */
    struct node *first, *next;
};

struct signature {
    struct node *parameters;
    const char *at; /* while it is being read */
    size_t count, most;
    struct node nodes[]; /* and then the text */
};

static const struct {
    const char *names; /* each between spaces. The first row that has a kind names it */
    unsigned kinds;
    enum shape shape;
} types[] = {
    {" None ", NONE, PLAIN},
    {" bool ", BOOL, PLAIN},
    {" int ", INT, PLAIN},
    {" float ", INT | FLOAT, PLAIN},
    {" str ", STR, PLAIN},
    {" bytes bytearray ", BYTES, PLAIN},
    {" dict Dict Mapping ", DICT, PLAIN},
    {" list List Sequence ", LIST | TUPLE, PLAIN},
    {" set frozenset Set FrozenSet ", SET, PLAIN},
    {" Decimal ", DECIMAL, PLAIN},
    {" date ", DATE, PLAIN},
    {" time ", TIME, PLAIN},
    {" datetime ", DATETIME, PLAIN},
    {" timedelta ", TIMEDELTA, PLAIN},
    {" object Any ", ANY, PLAIN},
    {" tuple Tuple ", LIST | TUPLE, PLACES},
    {" Iterable Collection ", LIST | TUPLE | SET, PLAIN},
    {" Union Literal ", 0, CHOICES},
    {" Optional ", NONE, CHOICES},
    {" TypedDict ", DICT, FIELDS},
    {" NotRequired ", 0, OMISSIBLE},
};

static int find_type(isolet_bytes name)
{
    char word[32];
    if (snprintf(word, sizeof word, " %.*s ", (int)name.size, name.data) < (int)sizeof word)
        for (size_t i = 0; i < COUNT_OF(types); i++)
            if (strstr(types[i].names, word))
                return (int)i;
    return -1;
}

/* ---- Reading ---- */

static bool take(struct signature *self, const char *mark)
{
    self->at += strspn(self->at, " \t\r\n");
    bool is_there = strncmp(self->at, mark, strlen(mark)) == 0;
    self->at += is_there ? strlen(mark) : 0;
    return is_there;
}

static isolet_status unexpected(const struct signature *self)
{
    return *self->at ? fail(ISOLET_E_ARGUMENT, "it cannot be read at \"%.30s\"", self->at)
                     : fail(ISOLET_E_ARGUMENT, "it ends too soon");
}

/* A name, a number, or a string with its quotes. Empty if none comes next. */
static isolet_bytes take_word(struct signature *self)
{
    take(self, "");
    const char *start = self->at;
    if (*start != '\'' && *start != '"') {
        self->at += strcspn(start, " \t\r\n()[]{},:=|*/'\"");
        return (isolet_bytes){start, (size_t)(self->at - start)};
    }
    for (const char *end = start + 1; *end; end += *end == '\\' && end[1] ? 2 : 1)
        if (*end == *start) {
            self->at = end + 1;
            break;
        }
    return (isolet_bytes){start, (size_t)(self->at - start)};
}

static bool is_quoted(isolet_bytes word)
{
    return word.size && (*word.data == '\'' || *word.data == '"');
}

static isolet_status add_node(struct signature *self, struct node **link)
{
    if (self->count == self->most)
        return fail(ISOLET_E_ARGUMENT, "it has more than %d parts", NODES_MAX);
    *link = &self->nodes[self->count++];
    (*link)->kinds = ANY;
    return ISOLET_OK;
}

static bool is_plain_literal(isolet_bytes word)
{
    size_t sign = *word.data == '-';
    if (is_quoted(word))
        return !memchr(word.data, '\\', word.size);
    return (word.size <= 18 && word.size > sign &&
            strspn(word.data + sign, "0123456789") == word.size - sign) ||
           bytes_equal(word, LITERAL("None")) || bytes_equal(word, LITERAL("True")) ||
           bytes_equal(word, LITERAL("False"));
}

static isolet_status read_constant(struct signature *self, struct node **link)
{
    TRY(add_node(self, link));
    isolet_bytes word = take_word(self);
    if (!word.size)
        return unexpected(self);
    if (!is_plain_literal(word))
        return fail(ISOLET_E_ARGUMENT, "the literal %.*s cannot be checked: write a plain string or integer",
                    SHOWN(word));
    bool is_text = is_quoted(word);
    **link = (struct node){.shape = CONSTANT, .kinds = is_text ? STR : ANY & ~STR, .text = word};
    (*link)->name = is_text ? (isolet_bytes){word.data + 1, word.size - 2} : word;
    return ISOLET_OK;
}

static isolet_status read_type(struct signature *self, struct node **link, int depth);

static isolet_status read_field(struct signature *self, struct node **link, int depth)
{
    TRY(read_constant(self, link));
    isolet_bytes name = (*link)->name;
    TRY(take(self, ":") ? read_type(self, link, depth) : unexpected(self));
    (*link)->name = name;
    (*link)->is_optional = (*link)->shape == OMISSIBLE;
    return ISOLET_OK;
}

/* What stands in the brackets after a type's name. */
static isolet_status read_children(struct signature *self, struct node *node, bool are_constants, int depth)
{
    bool has_fields = node->shape == FIELDS;
    if (has_fields && !take(self, "{"))
        return unexpected(self);
    for (struct node **link = &node->first; !take(self, has_fields ? "}" : "]"); take(self, ",")) {
        if (node->shape == PLACES && take(self, "...")) {
            node->shape = PLAIN;
            continue;
        }
        TRY(are_constants ? read_constant(self, link)
            : has_fields  ? read_field(self, link, depth)
                          : read_type(self, link, depth));
        link = &(*link)->next;
    }
    return !has_fields || take(self, "]") ? ISOLET_OK : unexpected(self);
}

static isolet_status read_term(struct signature *self, struct node **link, int depth)
{
    TRY(depth < DEPTH_MAX ? add_node(self, link) : fail(ISOLET_E_ARGUMENT, "its types nest too deeply"));
    struct node *node = *link;
    isolet_bytes word = take_word(self);
    const char *dot = memrchr(word.data, '.', word.size);
    isolet_bytes name = dot ? (isolet_bytes){dot + 1, (size_t)(self->at - dot - 1)} : word;
    int row = find_type(name);
    if (row < 0)
        return word.size
                   ? fail(ISOLET_E_ARGUMENT,
                          "the type %.*s cannot be checked: write Any, or TypedDict[{...}]", SHOWN(word))
                   : unexpected(self);
    node->kinds = types[row].kinds;
    node->text = word;
    if (!take(self, "["))
        return types[row].shape <= PLACES ? ISOLET_OK : unexpected(self);
    node->shape = types[row].shape;
    TRY(read_children(self, node, bytes_equal(name, LITERAL("Literal")), depth + 1));
    node->text.size = (size_t)(self->at - word.data);
    return ISOLET_OK;
}

static isolet_status read_type(struct signature *self, struct node **link, int depth)
{
    TRY(read_term(self, link, depth));
    struct node *first = *link;
    if (!take(self, "|"))
        return ISOLET_OK;
    TRY(add_node(self, link));
    **link = (struct node){.shape = CHOICES, .text = first->text, .first = first};
    for (struct node *last = first; last == first || take(self, "|"); last = last->next) {
        TRY(read_term(self, &last->next, depth));
        (*link)->text.size = (size_t)(last->next->text.data + last->next->text.size - first->text.data);
    }
    return ISOLET_OK;
}

static isolet_status skip_default(struct signature *self)
{
    for (int depth = 0; take(self, ""), depth || !strchr(",)", *self->at);) {
        if (!*self->at)
            return unexpected(self);
        depth += (strchr("([{", *self->at) != NULL) - (strchr(")]}", *self->at) != NULL);
        if (take_word(self).size == 0)
            self->at++;
    }
    return ISOLET_OK;
}

static isolet_status read_parameters(struct signature *self)
{
    bool is_past_star = false;
    if (!take(self, "("))
        return unexpected(self);
    for (struct node **link = &self->parameters; !take(self, ")"); take(self, ",")) {
        if (take(self, "/")) {
            for (struct node *each = self->parameters; each; each = each->next)
                each->role = BY_PLACE;
            continue;
        }
        enum role role = take(self, "**")  ? MORE_BY_NAME
                         : take(self, "*") ? MORE_BY_PLACE
                         : is_past_star    ? BY_NAME
                                           : EITHER;
        is_past_star |= role == MORE_BY_PLACE;
        isolet_bytes name = take_word(self);
        if (!name.size && role == MORE_BY_PLACE)
            continue;
        TRY(!name.size        ? unexpected(self)
            : take(self, ":") ? read_type(self, link, 0)
                              : add_node(self, link));
        bool has_default = take(self, "=");
        (*link)->takes_none = has_default && take(self, "None");
        TRY(has_default ? skip_default(self) : ISOLET_OK);
        (*link)->name = name;
        (*link)->role = role;
        (*link)->is_optional = has_default || role >= MORE_BY_PLACE;
        link = &(*link)->next;
    }
    return ISOLET_OK;
}

isolet_status signature_new(const char *text, struct signature **out)
{
    size_t size = strlen(text) + 1;
    size_t most = size_min(size, NODES_MAX);
    struct signature *self = calloc(1, sizeof *self + most * sizeof *self->nodes + size);
    if (!self)
        return fail_nomem();
    self->most = most;
    self->at = memcpy(self->nodes + most, text, size);
    isolet_status status = read_parameters(self);
    if (status == ISOLET_OK)
        *out = self;
    else
        free(self);
    return status;
}

void signature_free(struct signature *signature)
{
    free(signature);
}

/* ---- Checking. A message starts with the way down to the value, which each level adds to ---- */

/* The kind of a value of docs/values.md. `*content` is what holds its items. */
static unsigned kind_of(yyjson_val *value, yyjson_val **content)
{
    static const struct {
        const char *name;
        unsigned kind;
    } tags[] = {{"tuple", TUPLE},       {"set", SET},
                {"frozenset", SET},     {"dict", DICT},
                {"bytes", BYTES},       {"bytearray", BYTES},
                {"str", STR},           {"int", INT},
                {"float", FLOAT},       {"decimal", DECIMAL},
                {"date", DATE},         {"time", TIME},
                {"datetime", DATETIME}, {"timedelta", TIMEDELTA}};
    yyjson_obj_iter members = yyjson_obj_iter_with(value);
    yyjson_val *key = yyjson_obj_size(value) == 1 ? yyjson_obj_iter_next(&members) : NULL;
    *content = value;
    if (key && strncmp(yyjson_get_str(key), "$py:", 4) == 0) {
        *content = yyjson_obj_iter_get_val(key);
        for (size_t i = 0; i < COUNT_OF(tags); i++)
            if (strcmp(yyjson_get_str(key) + 4, tags[i].name) == 0)
                return tags[i].kind & (TUPLE | SET | DICT) && !yyjson_is_arr(*content) ? OTHER : tags[i].kind;
        return OTHER;
    }
    if (yyjson_is_raw(value))
        return strpbrk(yyjson_get_raw(value), ".eE") ? FLOAT : INT;
    if (yyjson_is_num(value))
        return yyjson_is_real(value) ? FLOAT : INT;
    if (yyjson_is_ctn(value))
        return yyjson_is_arr(value) ? LIST : DICT;
    return yyjson_is_null(value) ? NONE : yyjson_is_bool(value) ? BOOL : STR;
}

static isolet_bytes text_of(yyjson_val *string)
{
    return (isolet_bytes){yyjson_get_str(string), yyjson_get_len(string)};
}

static bool is_constant(const struct node *node, yyjson_val *value)
{
    char number[32] = "";
    if (yyjson_is_str(value))
        return bytes_equal(node->name, text_of(value));
    if (yyjson_is_int(value) && (yyjson_is_sint(value) || yyjson_get_sint(value) >= 0))
        (void)snprintf(number, sizeof number, "%" PRId64, yyjson_get_sint(value));
    const char *word = yyjson_is_null(value)    ? "None"
                       : yyjson_is_true(value)  ? "True"
                       : yyjson_is_false(value) ? "False"
                                                : number;
    return node->kinds != STR && bytes_equal(node->name, bytes_from(word));
}

/* Choices can multiply the work, and no limit can interrupt it, so a call gets only so many steps. */
struct checking {
    int64_t steps;
    int trials; /* of choices that are open. Their failures need no words */
};

#define refuse(self, ...) ((self)->trials ? ISOLET_E_ARGUMENT : fail(ISOLET_E_ARGUMENT, __VA_ARGS__))

static isolet_status mismatch(struct checking *self, const struct node *node, unsigned kind,
                              yyjson_val *value)
{
    size_t row = 0;
    while (!(types[row].kinds & kind))
        row++;
    const char *found = kind == TUPLE ? "tuple" : types[row].names + 1;
    if (yyjson_is_str(value))
        return refuse(self, " must be %.*s, not '%.*s'", SHOWN(node->text), SHOWN(text_of(value)));
    return refuse(self, " must be %.*s, not this %.*s", SHOWN(node->text), (int)strcspn(found, " "), found);
}

static isolet_status check(struct checking *self, const struct node *node, yyjson_val *value);

static const struct node *find_named(struct checking *self, const struct node *node, isolet_bytes name)
{
    while (node && !(bytes_equal(node->name, name) && (node->role == EITHER || node->role == BY_NAME))) {
        self->steps--;
        node = node->next;
    }
    return node;
}

static isolet_status check_items(struct checking *self, const struct node *node, unsigned kind,
                                 yyjson_val *items)
{
    const struct node *type = node->first;
    yyjson_arr_iter each = yyjson_arr_iter_with(items);
    for (yyjson_val *item; (item = yyjson_arr_iter_next(&each));) {
        if (!type)
            return refuse(self, " has too many items for %.*s", SHOWN(node->text));
        bool fits = kind == DICT ? check(self, type, yyjson_arr_get(item, 0)) == ISOLET_OK &&
                                       check(self, type->next, yyjson_arr_get(item, 1)) == ISOLET_OK
                                 : check(self, type, item) == ISOLET_OK;
        if (!fits)
            return refuse(self, "[%zu]%s", each.idx - 1, error_last());
        type = node->shape == PLACES ? type->next : type;
    }
    return node->shape == PLACES && type ? refuse(self, " has too few items for %.*s", SHOWN(node->text))
                                         : ISOLET_OK;
}

static isolet_status check_members(struct checking *self, const struct node *node, yyjson_val *object)
{
    yyjson_obj_iter each = yyjson_obj_iter_with(object);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&each));) {
        const struct node *type =
            node->shape == FIELDS ? find_named(self, node->first, text_of(key)) : node->first->next;
        if (node->shape == FIELDS ? !type : check(self, node->first, key) != ISOLET_OK)
            return refuse(self, " cannot have the key '%.*s'", SHOWN(text_of(key)));
        if (check(self, type, yyjson_obj_iter_get_val(key)) != ISOLET_OK)
            return refuse(self, "['%.*s']%s", SHOWN(text_of(key)), error_last());
    }
    for (const struct node *field = node->shape == FIELDS ? node->first : NULL; field; field = field->next) {
        self->steps -= 1 + (int64_t)yyjson_obj_size(object);
        if (!field->is_optional && !yyjson_obj_getn(object, field->name.data, field->name.size))
            return refuse(self, " lacks the key '%.*s'", SHOWN(field->name));
    }
    return ISOLET_OK;
}

static isolet_status check_choices(struct checking *self, const struct node *node, unsigned kind,
                                   yyjson_val *value)
{
    const struct node *alike = NULL;
    bool fits = node->kinds & kind;
    self->trials++;
    for (const struct node *choice = node->first; choice && !fits; choice = choice->next) {
        fits = check(self, choice, value) == ISOLET_OK;
        alike = choice->first && choice->shape != CHOICES && (choice->kinds & kind) ? choice : alike;
    }
    self->trials--;
    if (fits)
        return ISOLET_OK;
    return alike && !self->trials ? check(self, alike, value) : mismatch(self, node, kind, value);
}

/* It goes only as deep as the type does. */
static isolet_status check(struct checking *self, const struct node *node, yyjson_val *value)
{
    if (--self->steps < 0)
        return refuse(self, " is too large to check");
    if (!node || node->shape == OMISSIBLE)
        return node ? check(self, node->first, value) : ISOLET_OK;
    yyjson_val *content = NULL;
    unsigned kind = value ? kind_of(value, &content) : OTHER;
    if (node->shape == CHOICES)
        return check_choices(self, node, kind, value);
    if (!(node->kinds & kind) || (node->shape == CONSTANT && !is_constant(node, value)) ||
        (node->shape == FIELDS && content != value))
        return mismatch(self, node, kind, value);
    if (node->shape != FIELDS && !node->first)
        return ISOLET_OK;
    return yyjson_is_obj(content) ? check_members(self, node, content)
                                  : check_items(self, node, kind, content);
}

static isolet_status check_argument(struct checking *self, const struct node *parameter, yyjson_val *value)
{
    return (parameter->takes_none && yyjson_is_null(value)) || check(self, parameter, value) == ISOLET_OK
               ? ISOLET_OK
               : refuse(self, "%.*s%s", SHOWN(parameter->name), error_last());
}

static isolet_status check_call(struct checking *self, const struct node *parameters, yyjson_val *args,
                                yyjson_val *kwargs)
{
    const struct node *unfilled = parameters;
    const struct node *more = parameters;
    while (more && more->role != MORE_BY_NAME)
        more = more->next;
    yyjson_arr_iter places = yyjson_arr_iter_with(args);
    for (yyjson_val *value; (value = yyjson_arr_iter_next(&places));) {
        if (!unfilled || unfilled->role == BY_NAME || unfilled->role == MORE_BY_NAME)
            return refuse(self, "it takes %zu positional arguments, not %zu", places.idx - 1, places.max);
        TRY(check_argument(self, unfilled, value));
        unfilled = unfilled->role == MORE_BY_PLACE ? unfilled : unfilled->next;
    }
    yyjson_val *content = NULL;
    if (kind_of(kwargs, &content) != DICT || content != kwargs)
        return refuse(self, "its keywords are not plain names");
    yyjson_obj_iter names = yyjson_obj_iter_with(kwargs);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&names));) {
        const struct node *parameter = find_named(self, unfilled, text_of(key));
        if (!parameter && find_named(self, parameters, text_of(key)))
            return refuse(self, "%.*s is given twice", SHOWN(text_of(key)));
        if (!parameter && !more)
            return refuse(self, "it has no argument '%.*s'", SHOWN(text_of(key)));
        TRY(check_argument(self, parameter ?: more, yyjson_obj_iter_get_val(key)));
    }
    for (; unfilled; unfilled = unfilled->next) {
        self->steps -= (int64_t)yyjson_obj_size(kwargs);
        if (!unfilled->is_optional && (self->steps < 0 || unfilled->role == BY_PLACE ||
                                       !yyjson_obj_getn(kwargs, unfilled->name.data, unfilled->name.size)))
            return refuse(self, "%.*s is missing", SHOWN(unfilled->name));
    }
    return ISOLET_OK;
}

isolet_status signature_check(const struct signature *signature, const isolet_call *call)
{
    enum { FREE_STEPS = 1 << 20, STEPS_PER_BYTE = 4 };
    struct checking checking = {.steps = FREE_STEPS +
                                         STEPS_PER_BYTE * (int64_t)(call->args.size + call->kwargs.size)};
    yyjson_doc *args = yyjson_read(call->args.data, call->args.size, YYJSON_READ_BIGNUM_AS_RAW);
    yyjson_doc *kwargs = yyjson_read(call->kwargs.data, call->kwargs.size, YYJSON_READ_BIGNUM_AS_RAW);
    isolet_status status = args && kwargs ? check_call(&checking, signature->parameters,
                                                       yyjson_doc_get_root(args), yyjson_doc_get_root(kwargs))
                                          : fail(ISOLET_E_ARGUMENT, "its arguments cannot be read");
    yyjson_doc_free(args);
    yyjson_doc_free(kwargs);
    return status == ISOLET_OK ? status : fail(status, "%s(): %s", call->name, error_last());
}
