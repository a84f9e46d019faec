/* The primitives that the host gives a Yuyan program, in the ABI `yuyan:gc-host/v1`. Each is a function with
 * a row in the table at the end, and docs/yuyan-abi.md describes it. */
#include "base/base.h"
#include "program/execution.h"
#include "program/javascript.h"
#include "program/yuyan.h"

#include <inttypes.h>
#include <math.h>

#define PRIMITIVE(name)                                                                                      \
    static void name(struct yuyan *yuyan, struct primitive_argument *arguments __attribute__((unused)))
#define NOTHING LITERAL("")

/* ---- Process, streams and environment ---- */

PRIMITIVE(program_name)
{
    return_bytes(yuyan, LITERAL(YUYAN_PROGRAM_NAME));
}

PRIMITIVE(program_args)
{
    return_tuple(yuyan, 2);
    return_tuple(yuyan, yuyan->arg_count);
    for (struct reader args = {buffer_bytes(&yuyan->args), false}; args.rest.size;)
        return_bytes(yuyan, reader_field(&args));
    return_integer(yuyan, (int64_t)yuyan->arg_count);
}

PRIMITIVE(root)
{
    return_bytes(yuyan, LITERAL("/"));
}

PRIMITIVE(absent)
{
    return_tuple(yuyan, 2);
    return_integer(yuyan, false);
    return_bytes(yuyan, NOTHING);
}

PRIMITIVE(no)
{
    return_integer(yuyan, false);
}

PRIMITIVE(one)
{
    return_integer(yuyan, 1);
}

PRIMITIVE(exit_process)
{
    execution_exit(&yuyan->execution, arguments[0].integer);
}

/* Each write is decoded on its own, so a character that is split between two is lost. */
static void print(struct yuyan *yuyan, isolet_stream stream, isolet_bytes bytes, isolet_bytes end)
{
    struct buffer *out = &yuyan->execution.run.output.streams[stream - ISOLET_STDOUT];
    if (!yuyan_admit_output(yuyan, bytes.size + end.size))
        return;
    buffer_put_lossy(out, js_without_bom(bytes));
    buffer_put_bytes(out, end);
    yuyan_check(yuyan, out);
}

PRIMITIVE(print_line)
{
    print(yuyan, ISOLET_STDOUT, arguments[0].bytes, LITERAL("\n"));
}

PRIMITIVE(print_text)
{
    print(yuyan, ISOLET_STDOUT, arguments[0].bytes, NOTHING);
}

PRIMITIVE(print_error_line)
{
    print(yuyan, ISOLET_STDERR, arguments[0].bytes, LITERAL("\n"));
}

/* ---- Time and randomness ---- */

PRIMITIVE(nanoseconds)
{
    int64_t milliseconds = time_read(CLOCK_REALTIME) / MILLISECOND;
    return_float(yuyan, (double)milliseconds * 1e6);
}

/* The fields are formatted once, since a format may repeat them millions of times. */
PRIMITIVE(format_now)
{
    static const char letters[] = "YmdHMS%";
    char fields[sizeof letters - 1][16];
    struct tm now;
    gmtime_r(&(time_t){time_read(CLOCK_REALTIME) / SECOND}, &now);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        (void)strftime(fields[i], sizeof fields[i], (char[]){'%', letters[i], '\0'}, &now);
    isolet_bytes format = arguments[0].bytes;
    for (size_t i = 0; i < format.size; i++) {
        char letter = (char)(format.data[i] == '%' ? format.data[i + 1] : '\0');
        const char *known = letter ? strchr(letters, letter) : NULL;
        if (known) {
            buffer_put_bytes(&yuyan->scratch, bytes_from(fields[known - letters]));
            i++;
        } else if ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') {
            yuyan_fail(yuyan, "暂不支持日期格式：", (isolet_bytes){format.data + i, 2});
            return;
        } else {
            buffer_put(&yuyan->scratch, format.data + i, 1);
        }
    }
    return_scratch(yuyan);
}

static uint64_t random_bits(void)
{
    uint64_t bits = 0;
    execution_random(NULL, &bits, sizeof bits);
    return bits;
}

PRIMITIVE(random_integer)
{
    if (arguments[0].integer <= 0)
        yuyan_fail(yuyan, "随机整数上界须大于零", NOTHING);
    else
        return_integer(yuyan, (int64_t)(random_bits() % (uint64_t)arguments[0].integer));
}

PRIMITIVE(random_float)
{
    return_float(yuyan, (double)(random_bits() >> 11) * 0x1p-53);
}

/* ---- Files ---- */

/* The normal form of a path, in the scratch buffer. */
static isolet_bytes path_of(struct yuyan *yuyan, const struct primitive_argument *argument)
{
    flat_normalise(argument->bytes, &yuyan->scratch);
    return buffer_bytes(&yuyan->scratch);
}

static bool exists(const struct yuyan *yuyan, isolet_bytes path)
{
    return flat_find(&yuyan->files, path) || flat_has_folder(&yuyan->files, path);
}

PRIMITIVE(file_content)
{
    const struct flat_file *file = flat_find(&yuyan->files, path_of(yuyan, arguments));
    if (file)
        return_bytes(yuyan, file->content);
    else
        yuyan_fail(yuyan, "文件不存在：", arguments[0].bytes);
}

PRIMITIVE(set_file_content)
{
    enum flat_status status = flat_write(&yuyan->files, path_of(yuyan, arguments), &arguments[1].storage);
    if (status == FLAT_NOMEM)
        yuyan->status = fail_nomem();
    if (status != FLAT_OK)
        yuyan_fail(yuyan,
                   status == FLAT_PATHS_FULL ? "文件路径合计超过 64 MiB 上限" : "编译文件超过 128 MiB 上限",
                   NOTHING);
}

PRIMITIVE(delete_file)
{
    flat_delete(&yuyan->files, path_of(yuyan, arguments));
}

PRIMITIVE(list_folder)
{
    struct buffer list = BUFFER(FLAT_PATHS_MAX);
    buffer_put(&list, (isolet_bytes[]){LITERAL("."), LITERAL("..")}, 2 * sizeof(isolet_bytes));
    flat_list(&yuyan->files, path_of(yuyan, arguments), &list);
    size_t count = yuyan_check(yuyan, &list) ? list.size / sizeof(isolet_bytes) : 0;
    return_tuple(yuyan, 2);
    return_tuple(yuyan, count);
    for (size_t i = 0; i < count; i++)
        return_bytes(yuyan, ((const isolet_bytes *)list.data)[i]);
    return_integer(yuyan, (int64_t)count);
    buffer_clear(&list);
}

PRIMITIVE(path_exists)
{
    return_integer(yuyan, exists(yuyan, path_of(yuyan, arguments)));
}

PRIMITIVE(is_folder)
{
    return_integer(yuyan, flat_has_folder(&yuyan->files, path_of(yuyan, arguments)));
}

PRIMITIVE(is_file)
{
    return_integer(yuyan, flat_find(&yuyan->files, path_of(yuyan, arguments)) != NULL);
}

PRIMITIVE(real_path)
{
    if (exists(yuyan, path_of(yuyan, arguments)))
        return_scratch(yuyan);
    else
        yuyan_fail(yuyan, "文件不存在：", arguments[0].bytes);
}

PRIMITIVE(file_time)
{
    const struct flat_file *file = flat_find(&yuyan->files, path_of(yuyan, arguments));
    return_integer(yuyan, file ? file->time : 1);
}

/* ---- Numbers ---- */

PRIMITIVE(add_integers)
{
    return_integer(yuyan, (int64_t)((uint64_t)arguments[0].integer + (uint64_t)arguments[1].integer));
}

PRIMITIVE(multiply_integers)
{
    return_integer(yuyan, (int64_t)((uint64_t)arguments[0].integer * (uint64_t)arguments[1].integer));
}

PRIMITIVE(divide_integers)
{
    if (arguments[1].integer == 0)
        yuyan_fail(yuyan, "Division by zero", NOTHING);
    else if (arguments[1].integer == -1)
        return_integer(yuyan, (int64_t)-(uint64_t)arguments[0].integer);
    else
        return_integer(yuyan, arguments[0].integer / arguments[1].integer);
}

PRIMITIVE(add_floats)
{
    return_float(yuyan, arguments[0].real + arguments[1].real);
}

PRIMITIVE(subtract_floats)
{
    return_float(yuyan, arguments[0].real - arguments[1].real);
}

PRIMITIVE(multiply_floats)
{
    return_float(yuyan, arguments[0].real * arguments[1].real);
}

PRIMITIVE(divide_floats)
{
    return_float(yuyan, arguments[0].real / arguments[1].real);
}

PRIMITIVE(integer_to_float)
{
    return_float(yuyan, (double)arguments[0].integer);
}

PRIMITIVE(float_to_integer)
{
    double real = arguments[0].real;
    if (isfinite(real)) {
        uint64_t magnitude = (uint64_t)fmod(fabs(real), 0x1p64);
        return_integer(yuyan, (int64_t)(real < 0 ? -magnitude : magnitude));
        return;
    }
    buffer_printf(&yuyan->scratch, "%s%s cannot be converted to a BigInt because it is not an integer",
                  real < 0 ? "-" : "", isnan(real) ? "NaN" : "Infinity");
    yuyan_fail(yuyan, "The number ", buffer_bytes(&yuyan->scratch));
}

PRIMITIVE(integer_to_text)
{
    buffer_printf(&yuyan->scratch, "%" PRId64, arguments[0].integer);
    return_scratch(yuyan);
}

PRIMITIVE(parse_integer)
{
    return_integer(yuyan, js_to_integer(arguments[0].bytes));
}

PRIMITIVE(float_to_fixed)
{
    js_put_float(&yuyan->scratch, arguments[0].real, true);
    return_scratch(yuyan);
}

PRIMITIVE(float_to_exact)
{
    js_put_float(&yuyan->scratch, arguments[0].real, false);
    return_scratch(yuyan);
}

PRIMITIVE(parse_float)
{
    return_float(yuyan, js_to_float(arguments[0].bytes));
}

/* ---- Source text ---- */

static bool is_numeric(isolet_bytes name)
{
    return name.size && strspn(name.data, "0123456789-") == name.size;
}

PRIMITIVE(is_numeric_name)
{
    return_integer(yuyan, is_numeric(arguments[0].bytes));
}

PRIMITIVE(is_usable_name)
{
    isolet_bytes name = arguments[0].bytes;
    return_integer(yuyan, !is_numeric(name) && !has_prefix(name, LITERAL("《《")) &&
                              !has_prefix(name, LITERAL("：")) &&
                              !memmem(name.data, name.size, "」", strlen("」")));
}

PRIMITIVE(quote)
{
    struct buffer *out = &yuyan->scratch;
    buffer_put_bytes(out, LITERAL("『"));
    for (struct reader text = {arguments[0].bytes, false}; text.rest.size;) {
        if (has_prefix(text.rest, LITERAL("』"))) {
            buffer_put_bytes(out, LITERAL("「：』：」"));
            reader_take(&text, strlen("』"));
        } else if (has_prefix(text.rest, LITERAL("「："))) {
            buffer_put_bytes(out, LITERAL("「：「：：」"));
            reader_take(&text, strlen("「："));
        } else {
            /* Both start with this byte. */
            const char *next = memchr(text.rest.data + 1, 0xe3, text.rest.size - 1);
            buffer_put_bytes(out,
                             reader_take(&text, next ? (size_t)(next - text.rest.data) : text.rest.size));
        }
    }
    buffer_put_bytes(out, LITERAL("』"));
    return_scratch(yuyan);
}

/* ---- Bytes ---- */

static void return_byte(struct yuyan *yuyan, int64_t byte, int64_t lowest, const char *complaint)
{
    if (byte < lowest || byte > UINT8_MAX) {
        yuyan_fail(yuyan, complaint, NOTHING);
        return;
    }
    buffer_put(&yuyan->scratch, &(uint8_t){(uint8_t)byte}, 1);
    return_scratch(yuyan);
}

PRIMITIVE(byte_to_text)
{
    return_byte(yuyan, arguments[0].integer, 1, "字节转字符串只接受一至二百五十五之间的整数");
}

PRIMITIVE(single_byte)
{
    return_byte(yuyan, arguments[0].integer, 0, "构造单字节串：字节必须在零至二百五十五之间");
}

PRIMITIVE(no_bytes)
{
    return_bytes(yuyan, NOTHING);
}

PRIMITIVE(slice_bytes)
{
    isolet_bytes bytes = arguments[0].bytes;
    uint64_t start = (uint64_t)arguments[1].integer;
    uint64_t size = (uint64_t)arguments[2].integer;
    if (start > bytes.size || size > bytes.size - start)
        yuyan_fail(yuyan, "截取字节串：范围越界", NOTHING);
    else
        return_bytes(yuyan, (isolet_bytes){bytes.data + start, size});
}

PRIMITIVE(length)
{
    return_integer(yuyan, (int64_t)arguments[0].bytes.size);
}

PRIMITIVE(byte_at)
{
    if ((uint64_t)arguments[1].integer >= arguments[0].bytes.size)
        yuyan_fail(yuyan, "字节串取字节：序数越界", NOTHING);
    else
        return_integer(yuyan, (uint8_t)arguments[0].bytes.data[arguments[1].integer]);
}

PRIMITIVE(same_bytes)
{
    return_bytes(yuyan, arguments[0].bytes);
}

PRIMITIVE(concatenate)
{
    buffer_put_bytes(&yuyan->scratch, arguments[0].bytes);
    buffer_put_bytes(&yuyan->scratch, arguments[1].bytes);
    return_scratch(yuyan);
}

#define ROW(name, parameters, function) {{"豫言_" name, sizeof("豫言_" name) - 1}, parameters, function}

static const struct primitive primitives[] = {
    ROW("获取命令行程序名", "", program_name),
    ROW("获取命令行参数", "", program_args),
    ROW("获取当前工作目录", "", root),
    ROW("获取环境变量", "", absent),
    ROW("退出进程", "I", exit_process),
    ROW("打印行", "B", print_line),
    ROW("打印字符串", "B", print_text),
    ROW("标准错误打印行", "B", print_error_line),
    ROW("尝试读取标准输入行", "", absent),
    ROW("标准输出是终端", "", no),
    ROW("标准输入是终端", "", no),
    ROW("可绘监视面板", "", no),
    ROW("运行于Windows", "", no),
    ROW("运行于MacOS", "", no),
    ROW("运行于Linux", "", no),
    ROW("在线处理器数量", "", one),
    ROW("查找可执行程序", "", absent),

    ROW("获取当前纳秒时间", "", nanoseconds),
    ROW("格式化当前本地日期时间", "T", format_now),
    ROW("获取随机整数", "I", random_integer),
    ROW("获取随机小数", "", random_float),

    ROW("同步读取文件", "T", file_content),
    ROW("同步读取文件字节串", "T", file_content),
    ROW("同步写入文件", "TB", set_file_content),
    ROW("同步写入文件字节串", "TB", set_file_content),
    ROW("同步删除文件", "T", delete_file),
    ROW("同步列出文件夹", "T", list_folder),
    ROW("路径存在", "T", path_exists),
    ROW("路径是文件夹", "T", is_folder),
    ROW("路径是普通文件", "T", is_file),
    ROW("路径为符号链接", "", no),
    ROW("路径可执行", "", no),
    ROW("取得真实路径", "T", real_path),
    ROW("获取文件修改时间", "T", file_time),

    ROW("整数加", "II", add_integers),
    ROW("整数乘", "II", multiply_integers),
    ROW("整数除", "II", divide_integers),
    ROW("小数加", "FF", add_floats),
    ROW("小数减", "FF", subtract_floats),
    ROW("小数乘", "FF", multiply_floats),
    ROW("小数除", "FF", divide_floats),
    ROW("整数转小数", "I", integer_to_float),
    ROW("小数转整数", "F", float_to_integer),
    ROW("整数转字符串", "I", integer_to_text),
    ROW("字符串转整数", "T", parse_integer),
    ROW("小数转字符串", "F", float_to_fixed),
    ROW("小数精确表示", "F", float_to_exact),
    ROW("字符串转小数", "T", parse_float),
    ROW("字节转字符串", "I", byte_to_text),
    ROW("源码数字名", "T", is_numeric_name),
    ROW("源码可用名", "T", is_usable_name),
    ROW("源码字符串表示", "T", quote),

    ROW("字节串_空", "", no_bytes),
    ROW("字节串_单字节", "I", single_byte),
    ROW("字节串_截取", "BII", slice_bytes),
    ROW("字节串_长度", "B", length),
    ROW("字节串_取字节", "BI", byte_at),
    ROW("字节串_从字符串", "B", same_bytes),
    ROW("字节串_拼接", "BB", concatenate),
};

const struct primitive *primitive_find(isolet_bytes name)
{
    for (size_t i = 0; i < COUNT_OF(primitives); i++)
        if (bytes_equal(primitives[i].name, name))
            return &primitives[i];
    return NULL;
}
