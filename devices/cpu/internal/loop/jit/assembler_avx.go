package jit

// vectorReg is a vector register, or a mask register where an instruction takes one.
type vectorReg uint8

// Direct returns the register itself as an operand.
func (v vectorReg) Direct() x86Operand { return x86Operand{register: uint8(v)} }

// vectorWidth is the size of a vector.
type vectorWidth uint8

// The vectors of 16, 32 and 64 bytes.
const (
	XMM vectorWidth = iota
	YMM
	ZMM
)

// Bytes returns the size in bytes.
func (w vectorWidth) Bytes() int { return 16 << w }

// Registers returns how many registers the instruction set of that width has.
func (w vectorWidth) Registers() int {
	if w == ZMM {
		return 32
	}
	return 16
}

// avxOpcode is a vector instruction whose W bit is 0.
type avxOpcode struct {
	prefix, table, code byte
	immediate           bool // a byte follows the operands
	partial             bool // its memory operand is less than a vector
}

const (
	noPrefix = iota
	prefix66
	prefixF3
)

const (
	table0F = iota + 1
	table0F38
	table0F3A
)

func plain(prefix, table, code byte) avxOpcode {
	return avxOpcode{prefix: prefix, table: table, code: code}
}
func withByte(prefix, table, code byte) avxOpcode { return avxOpcode{prefix, table, code, true, false} }
func partial(prefix, table, code byte) avxOpcode  { return avxOpcode{prefix, table, code, false, true} }

// The instructions, by their names in the manuals. Those whose result goes to the operand, not to
// the register, end in Store.
var (
	VADDPS            = plain(noPrefix, table0F, 0x58)
	VANDNPS           = plain(noPrefix, table0F, 0x55)
	VANDPS            = plain(noPrefix, table0F, 0x54)
	VBLENDMPS         = plain(prefix66, table0F38, 0x65)
	VBLENDVPS         = withByte(prefix66, table0F3A, 0x4a) // the byte's upper half names the mask
	VBROADCASTSS      = partial(prefix66, table0F38, 0x18)
	VCMPPS            = withByte(noPrefix, table0F, 0xc2)
	VCVTDQ2PS         = plain(noPrefix, table0F, 0x5b)
	VCVTPH2PS         = partial(prefix66, table0F38, 0x13)
	VCVTPS2PHStore    = avxOpcode{prefix66, table0F3A, 0x1d, true, true}
	VDIVPS            = plain(noPrefix, table0F, 0x5e)
	VEXTRACTF128Store = avxOpcode{prefix66, table0F3A, 0x19, true, true}
	VFMADD213PS       = plain(prefix66, table0F38, 0xa8)
	VFMADD231PS       = plain(prefix66, table0F38, 0xb8)
	VFMSUB213PS       = plain(prefix66, table0F38, 0xaa)
	VFMSUB231PS       = plain(prefix66, table0F38, 0xba)
	VFNMADD213PS      = plain(prefix66, table0F38, 0xac)
	VFNMADD231PS      = plain(prefix66, table0F38, 0xbc)
	VMASKMOVPS        = plain(prefix66, table0F38, 0x2c)
	VMASKMOVPSStore   = plain(prefix66, table0F38, 0x2e)
	VMAXPS            = plain(noPrefix, table0F, 0x5f)
	VMINPS            = plain(noPrefix, table0F, 0x5d)
	VMOVD             = partial(prefix66, table0F, 0x6e)
	VMOVQStore        = partial(prefix66, table0F, 0xd6)
	VMOVSSStore       = partial(prefixF3, table0F, 0x11)
	VMOVUPS           = plain(noPrefix, table0F, 0x10)
	VMOVUPSStore      = plain(noPrefix, table0F, 0x11)
	VMULPS            = plain(noPrefix, table0F, 0x59)
	VORPS             = plain(noPrefix, table0F, 0x56)
	VPACKUSDW         = plain(prefix66, table0F38, 0x2b)
	VPACKUSWB         = plain(prefix66, table0F, 0x67)
	VPADDD            = plain(prefix66, table0F, 0xfe)
	VPERM2F128        = withByte(prefix66, table0F3A, 0x06)
	VPERMILPS         = withByte(prefix66, table0F3A, 0x04)
	VPMOVDBStore      = partial(prefixF3, table0F38, 0x31)
	VPMOVDWStore      = partial(prefixF3, table0F38, 0x33)
	VPMOVSXBD         = partial(prefix66, table0F38, 0x21)
	VPMOVZXBD         = partial(prefix66, table0F38, 0x31)
	VPMOVZXWD         = partial(prefix66, table0F38, 0x33)
	VPSUBD            = plain(prefix66, table0F, 0xfa)
	VROUNDPS          = withByte(prefix66, table0F3A, 0x08) // VRNDSCALEPS under EVEX
	VSHUFF32X4        = withByte(prefix66, table0F3A, 0x23)
	VSQRTPS           = plain(noPrefix, table0F, 0x51)
	VSUBPS            = plain(noPrefix, table0F, 0x5c)
	VXORPS            = plain(noPrefix, table0F, 0x57)
	KMOVW             = partial(noPrefix, table0F, 0x92)
)

// avxInstr is a vector instruction with its operands.
type avxInstr struct {
	Op    avxOpcode
	Width vectorWidth
	Reg   vectorReg  // usually the destination
	Left  vectorReg  // the first of two sources; 0 if there is only one
	Right x86Operand // the last source
	Byte  byte
	Mask  vectorReg // the mask register; 0 for none
	Zero  bool      // clears the lanes that Mask leaves out
}

// Vector emits in with a VEX prefix, or with EVEX if it needs AVX-512.
func (a *assembler) Vector(in avxInstr) {
	reg, left, unit := uint8(in.Reg), uint8(in.Left), int32(1)
	high, sources := extensions(reg, in.Right), ^left&15<<3|in.Op.prefix
	if in.Width == ZMM || in.Mask != 0 || reg|left|in.Right.register >= 16 {
		high |= in.Right.register >> 4 << 1
		last := byte(in.Width)<<5 | ^left>>4&1<<3 | byte(in.Mask)
		if in.Zero {
			last |= 0x80
		}
		a.emit(0x62, ^high<<5|^reg&16|in.Op.table, sources|4, last)
		if unit = int32(in.Width.Bytes()); in.Op.partial {
			unit = 0
		}
	} else {
		a.emit(0xc4, ^high<<5|in.Op.table, sources|byte(in.Width)<<2)
	}
	a.emit(in.Op.code)
	a.modRM(reg, in.Right, unit)
	if in.Op.immediate {
		a.emit(in.Byte)
	}
}

// avxShift is a shift of 32-bit lanes by a constant.
type avxShift vectorReg

// The shifts, by the number that stands in the register's field.
const (
	VPSRLD avxShift = 2
	VPSRAD avxShift = 4
	VPSLLD avxShift = 6
)

// VectorShift emits dst = src shifted by count.
func (a *assembler) VectorShift(op avxShift, width vectorWidth, dst, src vectorReg, count byte) {
	a.Vector(avxInstr{Op: withByte(prefix66, table0F, 0x72), Width: width, Reg: vectorReg(op), Left: dst, Right: src.Direct(), Byte: count})
}
