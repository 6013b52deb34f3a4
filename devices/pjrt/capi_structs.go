package pjrt

import "structs"

// These types mirror pjrt_c_api.h, field by field and under the same names, which a test has the C compiler check.
// The library's own objects are uintptrs. A field with an api tag is missing from some headers older than that minor
// version. Older libraries ignore what lies beyond the fields that they know.

// capiFunction is a position in the library's table.
type capiFunction int

const (
	errorDestroy               capiFunction = 0
	errorMessage               capiFunction = 1
	errorGetCode               capiFunction = 2
	pluginInitialize           capiFunction = 3
	eventDestroy               capiFunction = 5
	eventAwait                 capiFunction = 8
	clientCreate               capiFunction = 10
	clientDestroy              capiFunction = 11
	clientPlatformName         capiFunction = 12
	clientAddressableDevices   capiFunction = 16
	clientCompile              capiFunction = 20
	clientBufferFromHostBuffer capiFunction = 22
	deviceDescriptionID        capiFunction = 23
	deviceDescriptionKind      capiFunction = 26
	deviceGetDescription       capiFunction = 29
	executableDestroy          capiFunction = 40
	executableOptimizedProgram capiFunction = 48
	loadedExecutableDestroy    capiFunction = 50
	loadedExecutableGet        capiFunction = 51
	loadedExecutableExecute    capiFunction = 55
	bufferDestroy              capiFunction = 58
	bufferCopyToDevice         capiFunction = 69
	bufferToHostBuffer         capiFunction = 70
	topologyCreate             capiFunction = 82
	topologyDestroy            capiFunction = 83
	topologyCompile            capiFunction = 89
	executableMemoryStats      capiFunction = 96
)

// Values of enums.
const (
	namedValueString    = 0
	namedValueInt64     = 1
	namedValueInt64List = 2
	namedValueFloat     = 3
	namedValueBool      = 4

	extensionGPUCustomCall  = 0
	resourceExhausted       = 8
	immutableOnlyDuringCall = 0
	layoutTiled             = 0

	typePred = 1
	typeS32  = 4
	typeS64  = 5
	typeF16  = 10
	typeF32  = 11
	typeBF16 = 13
)

// argsHeader starts every struct. Its size tells the library which fields the caller knows.
type argsHeader struct {
	_              structs.HostLayout
	StructSize     uintptr
	ExtensionStart *extensionBase
}

type apiVersion struct {
	argsHeader
	MajorVersion, MinorVersion int32
}

// capiTable is the start of PJRT_Api.
type capiTable struct {
	argsHeader
	Version   apiVersion
	Functions [executableMemoryStats + 1]uintptr
}

// extensionBase starts each link in the chain of a library's extensions.
type extensionBase struct {
	_          structs.HostLayout
	StructSize uintptr
	Type       int32
	Next       *extensionBase
}

// objectArgs serves the functions that take one object and return nothing else.
type objectArgs struct {
	argsHeader
	Object uintptr
}

// textArgs serves the functions that return a string, which the object owns.
type textArgs struct {
	argsHeader
	Object uintptr
	Text   *byte
	Size   int
}

type errorCodeArgs struct {
	argsHeader
	Error uintptr
	Code  int32
}

// namedValue has a union, which Int64Value stands for.
type namedValue struct {
	argsHeader
	Name       *byte
	NameSize   int
	Type       int32
	Int64Value int64
	ValueSize  int
}

type createArgs struct {
	argsHeader
	CreateOptions                     *namedValue
	NumOptions                        int
	KvGetCallback, KvGetUserArg       uintptr
	KvPutCallback, KvPutUserArg       uintptr
	Client                            uintptr
	KvTryGetCallback, KvTryGetUserArg uintptr
}

type devicesArgs struct {
	argsHeader
	Client                uintptr
	AddressableDevices    *uintptr
	NumAddressableDevices int
}

type descriptionArgs struct {
	argsHeader
	Device, DeviceDescription uintptr
}

type idArgs struct {
	argsHeader
	DeviceDescription uintptr
	ID                int32
}

type capiProgram struct {
	argsHeader
	Code       *byte
	CodeSize   int
	Format     *byte
	FormatSize int
}

type compileArgs struct {
	argsHeader
	Client             uintptr
	Program            *capiProgram
	CompileOptions     *byte
	CompileOptionsSize int
	Executable         uintptr
}

type topologyArgs struct {
	argsHeader
	TopologyName     *byte
	TopologyNameSize int
	CreateOptions    *namedValue
	NumOptions       int
	Topology         uintptr
}

type topologyCompileArgs struct {
	argsHeader
	Topology           uintptr
	Program            *capiProgram
	CompileOptions     *byte
	CompileOptionsSize int
	Client, Executable uintptr
}

type optimizedArgs struct {
	argsHeader
	Executable uintptr
	Program    *capiProgram
}

type unloadedArgs struct {
	argsHeader
	LoadedExecutable, Executable uintptr
}

type memoryStatsArgs struct {
	argsHeader
	Executable uintptr

	GeneratedCodeSizeInBytes, ArgumentSizeInBytes, OutputSizeInBytes int64
	AliasSizeInBytes, TempSizeInBytes                                int64

	HostGeneratedCodeSizeInBytes, HostArgumentSizeInBytes, HostOutputSizeInBytes int64
	HostAliasSizeInBytes, HostTempSizeInBytes                                    int64

	PeakMemoryInBytes int64
	TotalSizeInBytes  int64 `api:"90"`

	TotalAllocationBytes, IndefiniteAllocations, PeakUnpaddedHeapBytes int64 `api:"104"`
}

type uploadArgs struct {
	argsHeader
	Client              uintptr
	Data                *byte
	Type                int32
	Dims                *int
	NumDims             int
	ByteStrides         uintptr
	NumByteStrides      int
	HostBufferSemantics int32
	Device, Memory      uintptr
	DeviceLayout        uintptr
	DoneWithHostBuffer  uintptr
	Buffer              capiBuffer
}

type tiledLayout struct {
	argsHeader
	MinorToMajor           *int
	MinorToMajorSize       int
	TileDims, TileDimSizes uintptr
	NumTiles               int
}

type memoryLayout struct {
	argsHeader
	Tiled tiledLayout
	Type  int32
}

type downloadArgs struct {
	argsHeader
	Src        capiBuffer
	HostLayout *memoryLayout
	Dst        *byte
	DstSize    int
	Event      uintptr
}

type copyArgs struct {
	argsHeader
	Buffer    capiBuffer
	DstDevice uintptr
	DstBuffer capiBuffer
}

type executeOptions struct {
	argsHeader
	SendCallbacks, RecvCallbacks uintptr
	NumSendOps, NumRecvOps       int
	LaunchID                     int32
	NonDonatableInputIndices     uintptr
	NumNonDonatableInputIndices  int
	Context, CallLocation        uintptr
	NumTasks                     int
	TaskIDs, IncarnationIDs      uintptr

	MultiSliceConfig                      uintptr `api:"97"`
	UseMajorToMinorDataLayoutForCallbacks bool    `api:"112"`
	HloOutputCallbacks                    uintptr `api:"112"`
	NumHloOutputCallbacks                 int     `api:"112"`
	CustomOptions                         uintptr `api:"118"`
	NumCustomOptions                      int     `api:"118"`
}

type executeArgs struct {
	argsHeader
	Executable           uintptr
	Options              *executeOptions
	ArgumentLists        **capiBuffer
	NumDevices, NumArgs  int
	OutputLists          **capiBuffer
	DeviceCompleteEvents *uintptr
	ExecuteDevice        uintptr
}
