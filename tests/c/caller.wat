;; A Yuyan program that calls the primitive named by its first argument with its next three, and keeps a string that
;; comes back as /数据/out. An argument's first byte says what the rest stands for: i an integer, f a float,
;; c a string without its last byte, and s a string.
(module
  (type $bytes (array (mut i8)))
  (type $tuple (array (mut eqref)))
  (import "yuyan:gc-host/v1" "call" (func $call (param eqref eqref) (result eqref)))
  (data $args "豫言_获取命令行参数")
  (data $integer "豫言_字符串转整数")
  (data $float "豫言_字符串转小数")
  (data $write "豫言_同步写入文件")
  (data $path "/数据/out")

  (func $operand (param $args (ref $tuple)) (param $i i32) (result eqref)
    (local $arg (ref $bytes)) (local $rest (ref $bytes)) (local $kind i32)
    (local.set $arg (ref.cast (ref $bytes) (array.get $tuple (local.get $args) (local.get $i))))
    (local.set $kind (array.get_u $bytes (local.get $arg) (i32.const 0)))
    (local.set $rest (array.new_default $bytes
      (i32.sub (array.len (local.get $arg)) (i32.add (i32.const 1) (i32.eq (local.get $kind) (i32.const 0x63))))))
    (array.copy $bytes $bytes (local.get $rest) (i32.const 0) (local.get $arg) (i32.const 1) (array.len (local.get $rest)))
    (if (i32.eq (local.get $kind) (i32.const 0x69))
      (then (return_call $call (array.new_data $bytes $integer (i32.const 0) (i32.const 25))
                               (array.new_fixed $tuple 1 (local.get $rest)))))
    (if (i32.eq (local.get $kind) (i32.const 0x66))
      (then (return_call $call (array.new_data $bytes $float (i32.const 0) (i32.const 25))
                               (array.new_fixed $tuple 1 (local.get $rest)))))
    (local.get $rest))

  (func (export "_start") (local $args (ref $tuple)) (local $result eqref)
    (local.set $args (ref.cast (ref $tuple) (array.get $tuple
      (ref.cast (ref $tuple) (call $call (array.new_data $bytes $args (i32.const 0) (i32.const 28)) (ref.null eq)))
      (i32.const 0))))
    (local.set $result (call $call (array.get $tuple (local.get $args) (i32.const 0))
      (array.new_fixed $tuple 3 (call $operand (local.get $args) (i32.const 1))
                                (call $operand (local.get $args) (i32.const 2))
                                (call $operand (local.get $args) (i32.const 3)))))
    (if (ref.test (ref $bytes) (local.get $result))
      (then (drop (call $call (array.new_data $bytes $write (i32.const 0) (i32.const 25))
        (array.new_fixed $tuple 2 (array.new_data $bytes $path (i32.const 0) (i32.const 11)) (local.get $result))))))))
