package wattest

import "strings"

const (
	opElse = 0x05
	opEnd  = 0x0b
	opMisc = 0xfc
)

// opcodes maps an instruction's name to its encoding, without immediates.
var opcodes = func() map[string][]byte {
	const (
		intCompare   = "eqz eq ne lt_s lt_u gt_s gt_u le_s le_u ge_s ge_u"
		floatCompare = "eq ne lt gt le ge"
		intMath      = "clz ctz popcnt add sub mul div_s div_u rem_s rem_u and or xor shl shr_s shr_u rotl rotr"
		floatMath    = "abs neg ceil floor trunc nearest sqrt add sub mul div min max copysign"
		truncate     = "trunc_f32_s trunc_f32_u trunc_f64_s trunc_f64_u"
		saturate     = "trunc_sat_f32_s trunc_sat_f32_u trunc_sat_f64_s trunc_sat_f64_u"
		convert      = "convert_i32_s convert_i32_u convert_i64_s convert_i64_u"
	)
	of := func(prefix, names string) string { return strings.ReplaceAll(" "+names, " ", " "+prefix+".") }
	table := map[string][]byte{}
	// Each run of names has consecutive opcodes.
	for first, names := range map[byte]string{
		0x00: "unreachable nop block loop if else",
		0x0b: "end br br_if br_table return call call_indirect return_call return_call_indirect",
		0x1a: "drop select",
		0x20: "local.get local.set local.tee global.get global.set table.get table.set",
		0x28: "i32.load i64.load f32.load f64.load" + of("i32", "load8_s load8_u load16_s load16_u") +
			of("i64", "load8_s load8_u load16_s load16_u load32_s load32_u"),
		0x36: "i32.store i64.store f32.store f64.store i32.store8 i32.store16 i64.store8 i64.store16 i64.store32",
		0x3f: "memory.size memory.grow i32.const i64.const f32.const f64.const",
		0x45: of("i32", intCompare) + of("i64", intCompare) + of("f32", floatCompare) + of("f64", floatCompare),
		0x67: of("i32", intMath) + of("i64", intMath) + of("f32", floatMath) + of("f64", floatMath),
		0xa7: of("i32", "wrap_i64 "+truncate) + of("i64", "extend_i32_s extend_i32_u "+truncate) +
			of("f32", convert+" demote_f64") + of("f64", convert+" promote_f32"),
		0xbc: "i32.reinterpret_f32 i64.reinterpret_f64 f32.reinterpret_i32 f64.reinterpret_i64",
		0xc0: "i32.extend8_s i32.extend16_s i64.extend8_s i64.extend16_s i64.extend32_s",
		0xd0: "ref.null ref.is_null ref.func",
	} {
		for i, name := range strings.Fields(names) {
			table[name] = []byte{first + byte(i)}
		}
	}
	misc := of("i32", saturate) + of("i64", saturate) +
		" memory.init data.drop memory.copy memory.fill table.init elem.drop table.copy table.grow table.size table.fill"
	for i, name := range strings.Fields(misc) {
		table[name] = []byte{opMisc, byte(i)}
	}
	return table
}()
