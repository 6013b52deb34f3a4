;; A layer for another module to call.
(module
  (import "trainhost_v1" "describe" (func $describe (param i32 i32)))
  (import "trainhost_v1" "get_handle" (func $get (param i32 i32 i32 i32) (result i32)))
  (import "trainhost_v1" "put_handle" (func $put (param i32 i32 i32 i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "inputs")
  (data (i32.const 8) "outputs")
  (data (i32.const 16) "{\"components\":[{\"name\":\"identity\",\"kind\":\"layer\"}]}")
  (func (export "trainhost_describe") (call $describe (i32.const 16) (i32.const 51)))
  (func (export "trainhost_call") (param $call i32)
    (call $put (local.get $call) (i32.const 8) (i32.const 7) (call $get (local.get $call) (i32.const 0) (i32.const 6) (i32.const 0)))))
