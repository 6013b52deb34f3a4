package pjrt

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unsafe"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// mirrors pairs C's structs with ours. A shared struct of ours also gives C's names for its fields.
var mirrors = map[string]struct {
	ours   any
	fields string
}{
	"Api_Version": {ours: apiVersion{}}, "NamedValue": {ours: namedValue{}}, "Program": {ours: capiProgram{}},
	"Plugin_Initialize_Args":                 {ours: argsHeader{}},
	"Error_GetCode_Args":                     {ours: errorCodeArgs{}},
	"Extension_Base":                         {ours: extensionBase{}},
	"Client_Create_Args":                     {ours: createArgs{}},
	"Client_AddressableDevices_Args":         {ours: devicesArgs{}},
	"Client_Compile_Args":                    {ours: compileArgs{}},
	"Client_BufferFromHostBuffer_Args":       {ours: uploadArgs{}},
	"Device_GetDescription_Args":             {ours: descriptionArgs{}},
	"DeviceDescription_Id_Args":              {ours: idArgs{}},
	"Buffer_MemoryLayout":                    {ours: memoryLayout{}},
	"Buffer_MemoryLayout_Tiled":              {ours: tiledLayout{}},
	"Buffer_ToHostBuffer_Args":               {ours: downloadArgs{}},
	"Buffer_CopyToDevice_Args":               {ours: copyArgs{}},
	"ExecuteOptions":                         {ours: executeOptions{}},
	"LoadedExecutable_Execute_Args":          {ours: executeArgs{}},
	"LoadedExecutable_GetExecutable_Args":    {ours: unloadedArgs{}},
	"Executable_GetCompiledMemoryStats_Args": {ours: memoryStatsArgs{}},
	"TopologyDescription_Create_Args":        {ours: topologyArgs{}},
	"Compile_Args":                           {ours: topologyCompileArgs{}},
	"Executable_OptimizedProgram_Args":       {ours: optimizedArgs{}},
	"TopologyDescription_Destroy_Args":       {objectArgs{}, "topology"},
	"Executable_Destroy_Args":                {objectArgs{}, "executable"},
	"Error_Destroy_Args":                     {objectArgs{}, "error"},
	"Event_Destroy_Args":                     {objectArgs{}, "event"},
	"Event_Await_Args":                       {objectArgs{}, "event"},
	"Client_Destroy_Args":                    {objectArgs{}, "client"},
	"Buffer_Destroy_Args":                    {objectArgs{}, "buffer"},
	"LoadedExecutable_Destroy_Args":          {objectArgs{}, "executable"},
	"Error_Message_Args":                     {textArgs{}, "error message message_size"},
	"Client_PlatformName_Args":               {textArgs{}, "client platform_name platform_name_size"},
	"DeviceDescription_Kind_Args":            {textArgs{}, "device_description device_kind device_kind_size"},
}

var functions = map[string]capiFunction{
	"Error_Destroy": errorDestroy, "Error_Message": errorMessage, "Plugin_Initialize": pluginInitialize,
	"Event_Destroy": eventDestroy, "Event_Await": eventAwait, "Client_Create": clientCreate, "Client_Destroy": clientDestroy,
	"Client_PlatformName": clientPlatformName, "Client_AddressableDevices": clientAddressableDevices, "Client_Compile": clientCompile,
	"Client_BufferFromHostBuffer": clientBufferFromHostBuffer, "DeviceDescription_Id": deviceDescriptionID,
	"DeviceDescription_Kind": deviceDescriptionKind, "Device_GetDescription": deviceGetDescription,
	"LoadedExecutable_Destroy": loadedExecutableDestroy, "LoadedExecutable_Execute": loadedExecutableExecute,
	"Buffer_Destroy": bufferDestroy, "Buffer_CopyToDevice": bufferCopyToDevice, "Buffer_ToHostBuffer": bufferToHostBuffer,
	"LoadedExecutable_GetExecutable": loadedExecutableGet, "Executable_Destroy": executableDestroy,
	"TopologyDescription_Create": topologyCreate, "TopologyDescription_Destroy": topologyDestroy, "Compile": topologyCompile,
	"Executable_OptimizedProgram":       executableOptimizedProgram,
	"Executable_GetCompiledMemoryStats": executableMemoryStats, "Error_GetCode": errorGetCode,
}

var enums = map[string]int{
	"API_MAJOR": majorVersion, "NamedValue_kInt64": namedValueInt64, "Buffer_MemoryLayout_Type_Tiled": layoutTiled,
	"HostBufferSemantics_kImmutableOnlyDuringCall": immutableOnlyDuringCall, "Buffer_Type_PRED": typePred, "Buffer_Type_S32": typeS32,
	"Buffer_Type_S64": typeS64, "Buffer_Type_F16": typeF16, "Buffer_Type_F32": typeF32, "Buffer_Type_BF16": typeBF16,
	"NamedValue_kString": namedValueString, "NamedValue_kInt64List": namedValueInt64List, "NamedValue_kFloat": namedValueFloat,
	"NamedValue_kBool": namedValueBool, "Extension_Type_Gpu_Custom_Call": extensionGPUCustomCall,
	"Error_Code_RESOURCE_EXHAUSTED": resourceExhausted,
}

// headerFolder has pjrt_c_api.h. TRAINHOST_TEST_PJRT_INCLUDE names that of another version.
func headerFolder(t *testing.T) string {
	t.Helper()
	return cmp.Or(os.Getenv("TRAINHOST_TEST_PJRT_INCLUDE"), filepath.Join(filepath.Dir(tooltest.PJRT(t)), "include"))
}

// A struct of ours may be newer than the header's, but never older.
func TestLayoutsMatchTheHeader(t *testing.T) {
	include := headerFolder(t)
	tooltest.Need(t, "gcc")
	var source strings.Builder
	source.WriteString("#include \"pjrt_c_api.h\"\n")
	require := func(format string, args ...any) {
		fmt.Fprintf(&source, "_Static_assert(%s, %[1]q);\n", fmt.Sprintf(format, args...))
	}
	wordStart := regexp.MustCompile(`([a-z0-9])([A-Z])`)
	for name, mirror := range mirrors {
		ours, renamed := reflect.TypeOf(mirror.ours), strings.Fields(mirror.fields)
		require("sizeof(PJRT_%s) <= %d", name, ours.Size())
		if name != "Extension_Base" {
			require("offsetof(PJRT_%s, extension_start) == %d", name, unsafe.Offsetof(argsHeader{}.ExtensionStart))
		}
		for i := 1; i < ours.NumField(); i++ {
			field := ours.Field(i)
			member := strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}_$2"))
			if len(renamed) > 0 {
				member = renamed[i-1]
			}
			fmt.Fprintf(&source, "#if PJRT_API_MINOR >= %s\n", cmp.Or(field.Tag.Get("api"), "0"))
			require("offsetof(PJRT_%s, %s) == %d && sizeof(((PJRT_%[1]s *)0)->%[2]s) == %[4]d",
				name, member, field.Offset, field.Type.Size())
			source.WriteString("#endif\n")
		}
	}
	first, _ := reflect.TypeFor[capiTable]().FieldByName("Functions")
	for name, position := range functions {
		require("offsetof(PJRT_Api, PJRT_%s) == %d + %d * sizeof(void *)", name, first.Offset, position)
	}
	for name, value := range enums {
		require("PJRT_%s == %d", name, value)
	}
	gcc := exec.CommandContext(t.Context(), "gcc", "-fsyntax-only", "-w", "-I", include, "-x", "c", "-")
	gcc.Stdin = strings.NewReader(source.String())
	if output, err := gcc.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
