package capi

import "structs"

// These types mirror pjrt_c_api.h, field by field and under the same names, which a test has the C compiler check.
// The library's own objects are uintptrs.

// function is a position in the library's table.
type function int

const (
	errorDestroy               function = 0
	errorMessage               function = 1
	pluginInitialize           function = 3
	eventDestroy               function = 5
	eventAwait                 function = 8
	clientCreate               function = 10
	clientDestroy              function = 11
	clientPlatformName         function = 12
	clientAddressableDevices   function = 16
	clientCompile              function = 20
	clientBufferFromHostBuffer function = 22
	deviceDescriptionID        function = 23
	deviceDescriptionKind      function = 26
	deviceGetDescription       function = 29
	executableDestroy          function = 40
	loadedExecutableDestroy    function = 50
	loadedExecutableGet        function = 51
	loadedExecutableExecute    function = 55
	bufferDestroy              function = 58
	bufferCopyToDevice         function = 69
	bufferToHostBuffer         function = 70
	executableMemoryStats      function = 96
)

// Values of enums.
const (
	namedValueInt64         = 1
	immutableOnlyDuringCall = 0
	layoutTiled             = 0

	typePred = 1
	typeS32  = 4
	typeS64  = 5
	typeF16  = 10
	typeF32  = 11
	typeBF16 = 13
)

// header starts every struct. Its size tells the library which fields the caller knows.
type header struct {
	_              structs.HostLayout
	StructSize     uintptr
	ExtensionStart uintptr
}

type apiVersion struct {
	header
	MajorVersion, MinorVersion int32
}

// table is the start of PJRT_Api.
type table struct {
	header
	Version   apiVersion
	Functions [executableMemoryStats + 1]uintptr
}

// objectArgs serves the functions that take one object and return nothing else.
type objectArgs struct {
	header
	Object uintptr
}

// textArgs serves the functions that return a string, which the object owns.
type textArgs struct {
	header
	Object uintptr
	Text   *byte
	Size   int
}

type namedValue struct {
	header
	Name       *byte
	NameSize   int
	Type       int32
	Int64Value int64
	ValueSize  int
}

type createArgs struct {
	header
	CreateOptions                     *namedValue
	NumOptions                        int
	KvGetCallback, KvGetUserArg       uintptr
	KvPutCallback, KvPutUserArg       uintptr
	Client                            uintptr
	KvTryGetCallback, KvTryGetUserArg uintptr
}

type devicesArgs struct {
	header
	Client                uintptr
	AddressableDevices    *uintptr
	NumAddressableDevices int
}

type descriptionArgs struct {
	header
	Device, DeviceDescription uintptr
}

type idArgs struct {
	header
	DeviceDescription uintptr
	ID                int32
}

type program struct {
	header
	Code       *byte
	CodeSize   int
	Format     *byte
	FormatSize int
}

type compileArgs struct {
	header
	Client             uintptr
	Program            *program
	CompileOptions     *byte
	CompileOptionsSize int
	Executable         uintptr
}

type unloadedArgs struct {
	header
	LoadedExecutable, Executable uintptr
}

type memoryStatsArgs struct {
	header
	Executable uintptr

	GeneratedCodeSizeInBytes, ArgumentSizeInBytes, OutputSizeInBytes int64
	AliasSizeInBytes, TempSizeInBytes                                int64

	HostGeneratedCodeSizeInBytes, HostArgumentSizeInBytes, HostOutputSizeInBytes int64
	HostAliasSizeInBytes, HostTempSizeInBytes                                    int64

	PeakMemoryInBytes int64
}

type uploadArgs struct {
	header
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
	Buffer              Buffer
}

type tiledLayout struct {
	header
	MinorToMajor           *int
	MinorToMajorSize       int
	TileDims, TileDimSizes uintptr
	NumTiles               int
}

type memoryLayout struct {
	header
	Tiled tiledLayout
	Type  int32
}

type downloadArgs struct {
	header
	Src        Buffer
	HostLayout *memoryLayout
	Dst        *byte
	DstSize    int
	Event      uintptr
}

type copyArgs struct {
	header
	Buffer    Buffer
	DstDevice uintptr
	DstBuffer Buffer
}

type executeOptions struct {
	header
	SendCallbacks, RecvCallbacks uintptr
	NumSendOps, NumRecvOps       int
	LaunchID                     int32
	NonDonatableInputIndices     uintptr
	NumNonDonatableInputIndices  int
	Context, CallLocation        uintptr
	NumTasks                     int
	TaskIDs, IncarnationIDs      uintptr
}

type executeArgs struct {
	header
	Executable           uintptr
	Options              *executeOptions
	ArgumentLists        **Buffer
	NumDevices, NumArgs  int
	OutputLists          **Buffer
	DeviceCompleteEvents *uintptr
	ExecuteDevice        uintptr
}
