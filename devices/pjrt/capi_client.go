package pjrt

import (
	"cmp"
	"errors"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"unsafe"

	"github.com/trainhost/trainhost/devices/internal/native"
	"github.com/trainhost/trainhost/internal/tensor"
)

// capiClient is a connection to a library's devices. Upload may run beside any other method but Close.
type capiClient struct {
	// Platform is the library's name for its hardware, such as "cpu", "cuda" or "tpu".
	Platform string
	Devices  []capiDevice

	library *capiLibrary
	handle  uintptr
	buffers atomic.Int64
}

// capiDevice is one core or card that this process can address.
type capiDevice struct {
	ID     int
	Kind   string
	handle uintptr
}

// capiBuffer is a tensor on a device. Zero stands for none.
type capiBuffer uintptr

// cpuDeviceCount is the one option of XLA's CPU library.
const cpuDeviceCount = "cpu_device_count"

// NewClient connects to the devices. A library refuses options that it does not know.
func (l *capiLibrary) NewClient(options map[string]any) (*capiClient, error) {
	initializedLibraries.Lock()
	defer initializedLibraries.Unlock()
	defer native.KeepSignals()()
	if count, _ := options[cpuDeviceCount].(int64); count > 1 {
		defer widenThreadPool(int(count))()
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	args := &createArgs{}
	args.CreateOptions, args.NumOptions = namedValues(&pinner, options)
	if err := callAPI(l, clientCreate, args); err != nil {
		return nil, err
	}
	c := &capiClient{library: l, handle: args.Client}
	if err := c.describe(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// widenThreadPool gives the next client spare threads. On XLA's CPU library, a replica that waits in a
// collective blocks a thread of the pool that the others compute on, so one for each core can deadlock.
func widenThreadPool(replicas int) (restore func()) {
	const variable, sparesPerReplica = "PJRT_NPROC", 3
	if os.Getenv(variable) != "" {
		return func() {}
	}
	_ = os.Setenv(variable, strconv.Itoa(runtime.NumCPU()+sparesPerReplica*replicas)) // only a bad name can fail
	return func() { _ = os.Unsetenv(variable) }
}

func (c *capiClient) describe() (err error) {
	if c.Platform, err = c.library.text(clientPlatformName, c.handle); err != nil {
		return err
	}
	list := &devicesArgs{Client: c.handle}
	if err := callAPI(c.library, clientAddressableDevices, list); err != nil {
		return err
	}
	for _, handle := range unsafe.Slice(list.AddressableDevices, list.NumAddressableDevices) {
		described := &descriptionArgs{Device: handle}
		if err := callAPI(c.library, deviceGetDescription, described); err != nil {
			return err
		}
		numbered := &idArgs{DeviceDescription: described.DeviceDescription}
		kind, err := c.library.text(deviceDescriptionKind, described.DeviceDescription)
		if err = cmp.Or(err, callAPI(c.library, deviceDescriptionID, numbered)); err != nil {
			return err
		}
		c.Devices = append(c.Devices, capiDevice{ID: int(numbered.ID), Kind: kind, handle: handle})
	}
	return nil
}

// Close ends the connection. Its buffers and executables must have been released.
func (c *capiClient) Close() error {
	return callAPI(c.library, clientDestroy, &objectArgs{Object: c.handle})
}

// Buffers counts the buffers that have not been released.
func (c *capiClient) Buffers() int { return int(c.buffers.Load()) }

var elementTypes = [...]int32{
	tensor.Float32: typeF32, tensor.Float16: typeF16, tensor.BFloat16: typeBF16,
	tensor.Int32: typeS32, tensor.Int64: typeS64, tensor.Bool: typePred,
}

// Upload copies a tensor to a device. It waits only until the library has read the tensor, and programs wait for the rest.
func (c *capiClient) Upload(t *tensor.Tensor, device int) (capiBuffer, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	args := &uploadArgs{
		Client: c.handle, Data: pinSlice(&pinner, t.Data), Type: elementTypes[t.DType],
		Dims: pinSlice(&pinner, t.Shape), NumDims: len(t.Shape),
		HostBufferSemantics: immutableOnlyDuringCall, Device: c.Devices[device].handle,
	}
	if err := callAPI(c.library, clientBufferFromHostBuffer, args); err != nil {
		return 0, err
	}
	c.buffers.Add(1)
	if err := c.library.await(args.DoneWithHostBuffer); err != nil {
		return 0, errors.Join(err, c.Release(args.Buffer))
	}
	return args.Buffer, nil
}

// transfer fills a tensor from a buffer of the same type.
type transfer struct {
	from capiBuffer
	to   *tensor.Tensor
}

// Download starts all transfers before it waits for any, so that they cost one round trip.
// Those from the results of a running program start when it ends, and fail if it does.
func (c *capiClient) Download(transfers ...transfer) (err error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	events := make([]uintptr, 0, len(transfers))
	for _, t := range transfers {
		var event uintptr
		if event, err = c.startDownload(&pinner, t.from, t.to); err != nil {
			break
		}
		events = append(events, event)
	}
	for _, event := range events { // even after an error, as the library writes to the tensors until then
		err = cmp.Or(err, c.library.await(event))
	}
	return err
}

func (c *capiClient) startDownload(pinner *runtime.Pinner, b capiBuffer, t *tensor.Tensor) (event uintptr, err error) {
	// Without a layout, the axes would come in whatever order the device keeps them. A TPU's tiles are undone either way.
	order := make([]int, len(t.Shape))
	for i := range order {
		order[i] = len(order) - 1 - i
	}
	tiled := tiledLayout{MinorToMajor: pinSlice(pinner, order), MinorToMajorSize: len(order)}
	rowMajor := memoryLayout{Type: layoutTiled, Tiled: *sized(&tiled)}
	args := &downloadArgs{Src: b, HostLayout: pin(pinner, sized(&rowMajor)), Dst: pinSlice(pinner, t.Data), DstSize: len(t.Data)}
	err = callAPI(c.library, bufferToHostBuffer, args)
	return args.Event, err
}

// Copy returns a copy of a buffer on another device.
func (c *capiClient) Copy(b capiBuffer, device int) (capiBuffer, error) {
	args := &copyArgs{Buffer: b, DstDevice: c.Devices[device].handle}
	if err := callAPI(c.library, bufferCopyToDevice, args); err != nil {
		return 0, err
	}
	c.buffers.Add(1)
	return args.DstBuffer, nil
}

// Release frees buffers. One that was donated must be released too.
func (c *capiClient) Release(buffers ...capiBuffer) (err error) {
	for _, b := range buffers {
		if b != 0 {
			c.buffers.Add(-1)
			err = cmp.Or(err, callAPI(c.library, bufferDestroy, &objectArgs{Object: uintptr(b)}))
		}
	}
	return err
}
