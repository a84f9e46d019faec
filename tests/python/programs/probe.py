"""The probe of the interface's conformance suite: one program, which acts on its first argument."""

from programs.yuyan import KEPT, Wat, call, do, filled, keep, module, numbered, repeat, value

_FUNCTIONS = f"""
(global $handler (mut eqref) (ref.null eq))

(func $starts_with (param $text eqref) (param $prefix (ref $bytes)) (result i32) (local $i i32)
  (if (i32.lt_u (array.len (ref.cast (ref $bytes) (local.get $text))) (array.len (local.get $prefix)))
    (then (return (i32.const 0))))
  {
    repeat(
        "(array.len (local.get $prefix))",
        '''
    (if (i32.ne (array.get_u $bytes (ref.cast (ref $bytes) (local.get $text)) (local.get $i))
                (array.get_u $bytes (local.get $prefix) (local.get $i)))
      (then (return (i32.const 0))))''',
    )
}
  (i32.const 1))

(func $first_argument (result eqref) (local $items (ref $tuple))
  (local.set $items (ref.cast (ref $tuple)
    (array.get $tuple (ref.cast (ref $tuple) {call("获取命令行参数", None)}) (i32.const 0))))
  (if (result eqref) (array.len (local.get $items))
    (then (array.get $tuple (local.get $items) (i32.const 0)))
    (else {value("")})))

(func $read_or_empty (param eqref) (result eqref)
  (if (result eqref) (i31.get_s (ref.cast (ref i31) {call("路径存在", Wat("(local.get 0)"))}))
    (then {call("同步读取文件", Wat("(local.get 0)"))})
    (else {value("")})))

(func $spin (return_call $spin))
"""


def _read(path):
    return Wat(f"(call $read_or_empty {value(path)})")


def _number_after(prefix):
    rest = call("字节串_截取", KEPT, len(prefix), call("整数加", call("字节串_长度", KEPT), -len(prefix)))
    return f"(i31.get_s (ref.cast (ref i31) {call('字符串转整数', rest)}))"


_ACTIONS = {
    "echo": [
        do("同步写入文件", "/数据/记录.txt", call("字节串_拼接", "见：", _read("/请求/路径.txt"))),
        do("同步写入文件", "/响应/正文.txt", call("字节串_拼接", "回显：", _read("/请求/路径.txt"))),
        do("同步写入文件", "/响应/状态.txt", _read("/请求/状态.txt")),
        do("同步写入文件", "/其他/密.txt", "密"),
        do("同步写入文件", "/请求/篡改.txt", "改"),
        do("打印行", "你好，隔离"),
    ],
    "fail": [do("退出进程", 3)],
    "trap": ["(drop (ref.cast (ref $tuple) (global.get $handler)))"],
    "stderr": [do("标准错误打印行", "警告：探针"), do("打印行", "照常")],
    "bigout": [do("打印字符串", filled(65537))],
    "many:": [repeat(_number_after("many:"), do("同步写入文件", numbered("/数据/多/", ".txt"), "甲"))],
    "big:": [
        do("同步写入文件", "/数据/大.txt", Wat(f"(array.new $bytes (i32.const 120) {_number_after('big:')})"))
    ],
    "badutf8": [do("同步写入文件字节串", "/数据/坏.txt", b"\xff")],
    "loop": ["(call $spin)"],
}

PROBE = module(
    keep(Wat("(call $first_argument)")),
    *(
        f"(if (call $starts_with {KEPT} {value(name)}) (then {' '.join(action)} (return)))"
        for name, action in _ACTIONS.items()
    ),
    do("打印行", call("字节串_拼接", "未知命令：", KEPT)),
    beside=_FUNCTIONS,
)
