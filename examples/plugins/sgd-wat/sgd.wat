;; Gradient descent, w -= rate * gradient, written against the ABI with no SDK. See docs/abi.md.
(module
  ;; A string or a list is two arguments: an address in this module's memory, and a length.
  (import "trainhost_v1" "describe" (func $describe (param i32 i32)))
  (import "trainhost_v1" "count" (func $count (param i32 i32 i32) (result i32)))
  (import "trainhost_v1" "get_handle" (func $get_handle (param i32 i32 i32 i32) (result i32)))
  (import "trainhost_v1" "op" (func $op (param i32 i32 i32 i32 i32) (result i32)))
  (import "trainhost_v1" "assign_sub" (func $assign_sub (param i32 i32 i32) (result i32)))
  (import "trainhost_v1" "merge_call" (func $merge_call (param i32 i32)))
  (import "trainhost_v1" "merge_return" (func $merge_return (param i32 i32)))
  (import "trainhost_v1" "reduce_gradients" (func $reduce_gradients))

  ;; Bytes 0 to 7 hold the two inputs of an op.
  (memory (export "memory") 1)
  (data (i32.const 16) "variables")
  (data (i32.const 32) "variable")
  (data (i32.const 48) "gradient")
  (data (i32.const 64) "learning_rate")
  (data (i32.const 80) "mul")
  (data (i32.const 96)
    "{\"components\":[{\"name\":\"plain_sgd\",\"kind\":\"optimizer\","
    "\"doc\":\"w -= rate * gradient.\",\"learning_rate\":0.01}]}")

  (func (export "trainhost_describe")
    (call $describe (i32.const 96) (i32.const 107)))

  ;; The first handle in a field of a record.
  (func $field (param $record i32) (param $key i32) (param $length i32) (result i32)
    (call $get_handle (local.get $record) (local.get $key) (local.get $length) (i32.const 0)))

  ;; Records the update of one variable. Nothing is computed here: the host replays these calls at every step.
  (func $update (param $target i32)
    (i32.store (i32.const 0) (call $field (local.get $target) (i32.const 48) (i32.const 8)))  ;; gradient
    (i32.store (i32.const 4) (call $field (local.get $target) (i32.const 64) (i32.const 13))) ;; learning_rate
    (drop (call $assign_sub
      (call $field (local.get $target) (i32.const 32) (i32.const 8))                      ;; variable
      (call $op (i32.const 80) (i32.const 3) (i32.const 0) (i32.const 2) (i32.const 0))   ;; mul, with no attributes
      (i32.const 0))))                                                                    ;; no need for the new value

  ;; With one component and no optional hook, every call is for the hook "update".
  (func (export "trainhost_call") (param $call i32)
    (local $index i32) (local $total i32)

    ;; Each replica has its own gradients. Enter the cross-replica context, and let the host sum and clip them.
    (call $merge_call (i32.const 0) (i32.const 0))
    (call $reduce_gradients)

    ;; The field "variables" has a record for each variable that has a gradient.
    (local.set $total (call $count (local.get $call) (i32.const 16) (i32.const 9)))
    (block $done
      (loop $next
        (br_if $done (i32.eq (local.get $index) (local.get $total)))
        (call $update (call $get_handle (local.get $call) (i32.const 16) (i32.const 9) (local.get $index)))
        (local.set $index (i32.add (local.get $index) (i32.const 1)))
        (br $next)))

    (call $merge_return (i32.const 0) (i32.const 0))))
