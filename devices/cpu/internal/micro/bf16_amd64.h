// clang-format off

// The instructions of AVX512-BF16 and AMX, which Go's assembler lacks. An argument is a register's number, in Go's order: the
// destination comes last. The prefixes hold the upper bits of the numbers, inverted.

#define NOT_BIT(r, bit, place) (((((r)>>(bit))&1)^1)<<(place))
#define MODRM(mode, reg, rm) BYTE $(((mode)<<6) | (((reg)&7)<<3) | ((rm)&7))

// An instruction of table 0F38 on three vectors of 512 bits.
#define EVEX(prefix, opcode, rm, v, reg) \
	BYTE $0x62; \
	BYTE $(NOT_BIT(reg, 3, 7) | NOT_BIT(rm, 4, 6) | NOT_BIT(rm, 3, 5) | NOT_BIT(reg, 4, 4) | 2); \
	BYTE $(((((v)&15)^15)<<3) | 4 | (prefix)); \
	BYTE $(0x40 | NOT_BIT(v, 4, 3)); \
	BYTE $(opcode); \
	MODRM(3, reg, rm)

// The start of an instruction of table 0F38 on tiles.
#define VEX(prefix, opcode, base, index, v) \
	BYTE $0xc4; \
	BYTE $(0x80 | NOT_BIT(index, 3, 6) | NOT_BIT(base, 3, 5) | 2); \
	BYTE $((((v)^15)<<3) | (prefix)); \
	BYTE $(opcode)

// A tile's rows start at offset+base, a stride apart. The offset is below 128.
#define TILE_MEMORY(prefix, tile, offset, base, stride) \
	VEX(prefix, 0x4b, base, stride, 0); MODRM(1, tile, 4); MODRM(0, stride, base); BYTE $(offset)

#define PREFIX_66 1
#define PREFIX_F3 2
#define PREFIX_F2 3

#define VDPBF16PS(a, b, sums) EVEX(PREFIX_F3, 0x52, a, b, sums)
#define VCVTNE2PS2BF16(low, high, dst) EVEX(PREFIX_F2, 0x72, low, high, dst)

#define LDTILECFG(base) VEX(0, 0x49, base, 0, 0); MODRM(1, 0, 4); MODRM(0, 4, base); BYTE $0
#define TILERELEASE VEX(0, 0x49, 0, 0, 0); MODRM(3, 0, 0)
#define TILEZERO(tile) VEX(PREFIX_F2, 0x49, 0, 0, 0); MODRM(3, tile, 0)
#define TILELOADD(offset, base, stride, tile) TILE_MEMORY(PREFIX_F2, tile, offset, base, stride)
#define TILELOADDT1(offset, base, stride, tile) TILE_MEMORY(PREFIX_66, tile, offset, base, stride)
#define TILESTORED(tile, offset, base, stride) TILE_MEMORY(PREFIX_F3, tile, offset, base, stride)
#define TDPBF16PS(b, a, sums) VEX(PREFIX_F3, 0x5c, 0, 0, b); MODRM(3, sums, a)
