;; A small Yuyan program: it reads the request's path, and writes it to the response and to stdout.
(module
  (type $bytes (array (mut i8)))
  (type $tuple (array (mut eqref)))
  (import "yuyan:gc-host/v1" "call" (func $call (param eqref eqref) (result eqref)))
  (data $read "豫言_同步读取文件")
  (data $write "豫言_同步写入文件")
  (data $print "豫言_打印行")
  (data $request "/请求/路径.txt")
  (data $response "/响应/正文.txt")
  (func (export "_start") (local $path eqref)
    (local.set $path
      (call $call (array.new_data $bytes $read (i32.const 0) (i32.const 25))
                  (array.new_fixed $tuple 1 (array.new_data $bytes $request (i32.const 0) (i32.const 18)))))
    (drop (call $call (array.new_data $bytes $write (i32.const 0) (i32.const 25))
                      (array.new_fixed $tuple 2 (array.new_data $bytes $response (i32.const 0) (i32.const 18))
                                                (local.get $path))))
    (drop (call $call (array.new_data $bytes $print (i32.const 0) (i32.const 16))
                      (array.new_fixed $tuple 1 (local.get $path))))))
