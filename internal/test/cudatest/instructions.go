package cudatest

import (
	"cmp"
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// Instruction is one of an optimized program.
type Instruction struct {
	// Op is the opcode, or the target of a custom call.
	Op string
	// Operands has the element type of each, such as "bf16".
	Operands []string
}

func (i Instruction) String() string { return i.Op + "(" + strings.Join(i.Operands, ", ") + ")" }

// The numbers of fields in XLA's hlo.proto and xla_data.proto.
const (
	moduleField       = 1 // HloModuleProtoWithConfig
	computationsField = 3 // HloModuleProto
	instructionsField = 2 // HloComputationProto
	elementTypeField  = 2 // ShapeProto

	opcodeField, shapeField, targetField, idField, operandsField = 2, 3, 28, 35, 36 // HloInstructionProto
)

var elementTypes = map[uint64]string{10: "f16", 11: "f32", 16: "bf16"}

// Instructions reads an HloModuleProtoWithConfig.
func Instructions(optimized []byte) ([]Instruction, error) {
	var d decoder
	var instructions []Instruction
	for _, computation := range d.fields(d.field(optimized, moduleField), computationsField) {
		// Operands name an instruction of their computation by the lower half of its id.
		types := map[uint32]string{}
		for _, message := range d.fields(computation, instructionsField) {
			elementType, _ := protowire.ConsumeVarint(d.field(d.field(message, shapeField), elementTypeField))
			id, _ := protowire.ConsumeVarint(d.field(message, idField))
			types[uint32(id)] = cmp.Or(elementTypes[elementType], "other")
			instruction := Instruction{Op: cmp.Or(string(d.field(message, targetField)), string(d.field(message, opcodeField)))}
			for packed := d.field(message, operandsField); len(packed) > 0; {
				operand, size := protowire.ConsumeVarint(packed)
				if size < 0 {
					return nil, protowire.ParseError(size)
				}
				instruction.Operands = append(instruction.Operands, types[uint32(operand)])
				packed = packed[size:]
			}
			instructions = append(instructions, instruction)
		}
	}
	if d.err == nil && len(instructions) == 0 {
		return nil, fmt.Errorf("an optimized program of %d bytes has no instruction", len(optimized))
	}
	return instructions, d.err
}

// decoder keeps the first error.
type decoder struct{ err error }

// fields returns the content of each field with that number. A number is left as its varint.
func (d *decoder) fields(message []byte, wanted protowire.Number) (found [][]byte) {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			d.err = cmp.Or(d.err, protowire.ParseError(size))
			return nil
		}
		content := message[protowire.SizeTag(number):size]
		if kind == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(content)
		}
		if number == wanted {
			found = append(found, content)
		}
		message = message[size:]
	}
	return found
}

func (d *decoder) field(message []byte, wanted protowire.Number) []byte {
	if found := d.fields(message, wanted); len(found) > 0 {
		return found[0]
	}
	return nil
}
